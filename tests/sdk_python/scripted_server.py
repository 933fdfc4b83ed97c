"""A gRPC server whose answers a test chooses, for faults that a real server shows only by chance."""

import queue
import threading
from concurrent.futures import ThreadPoolExecutor

import grpc
from google.rpc import error_details_pb2, status_pb2

from agent_reach.v1 import catalog_service_pb2 as catalog
from agent_reach.v1 import dispatch_service_pb2, gateway_service_pb2
from agent_reach.v1 import host_service_pb2 as host

WAIT = 30


def fails(code, reason=""):
    def answer(request, context):
        if reason:
            status = status_pb2.Status()
            status.details.add().Pack(error_details_pb2.ErrorInfo(domain="agent-reach", reason=reason))
            context.set_trailing_metadata([("grpc-status-details-bin", status.SerializeToString())])
        context.abort(grpc.StatusCode[code], "scripted failure")

    return answer


class HostStream:
    """The server's end of one Host stream."""

    def __init__(self, hello):
        self.hello = hello
        self.inbox = queue.Queue()
        self.outbox = queue.Queue()
        self.closed = threading.Event()
        self.drains_itself = True

    def send(self, **message):
        self.outbox.put(host.HostResponse(**message))

    def invoke(self, invoke_id, tool, arguments="{}", seconds=60.0, write=False, **fields):
        timeout = {"seconds": int(seconds), "nanos": int(seconds % 1 * 1e9)}
        fields |= {"receipt": f"receipt-{invoke_id}"} if write else {}
        self.send(
            invoke=host.Invoke(invoke_id=invoke_id, tool=tool, arguments_json=arguments, timeout=timeout, **fields)
        )

    def next(self):
        return self.inbox.get(timeout=WAIT)

    def result(self, ack=True):
        while not (message := self.next()).HasField("result"):
            pass
        if ack and message.result.receipt:
            self.send(ack=host.Ack(invoke_id=message.result.invoke_id))
        return message.result

    def end(self, failure=None):
        self.outbox.put(failure)


class ScriptedServer:
    """`script` holds the next answers to Execute and Dispatch, each a message or a function. The last one repeats."""

    def __init__(self, credentials=None):
        self.script, self.requests, self.metadata, self.registered = [], [], [], []
        self._streams = queue.Queue()
        self._server = grpc.server(ThreadPoolExecutor(16), options=[("grpc.max_receive_message_length", 2**24)])
        unary = {
            "GatewayService/Execute": (self._answer, gateway_service_pb2.ExecuteRequest),
            "DispatchService/Dispatch": (self._answer, dispatch_service_pb2.DispatchRequest),
            "CatalogService/Register": (self._register, catalog.RegisterRequest),
            "HostService/Host": (self._host, host.HostRequest),
        }
        for path, (function, kind) in unary.items():
            service, method = path.split("/")
            make = grpc.stream_stream_rpc_method_handler if method == "Host" else grpc.unary_unary_rpc_method_handler
            handler = make(function, kind.FromString, lambda message: message.SerializeToString())
            self._server.add_generic_rpc_handlers(
                [grpc.method_handlers_generic_handler(f"agent_reach.v1.{service}", {method: handler})]
            )
        listen = "127.0.0.1:0"
        port = (
            self._server.add_secure_port(listen, credentials) if credentials else self._server.add_insecure_port(listen)
        )
        self.address = f"127.0.0.1:{port}"
        self._server.start()

    def stream(self):
        return self._streams.get(timeout=WAIT)

    def stop(self):
        self._server.stop(None).wait()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.stop()

    def _answer(self, request, context):
        self.requests.append(request)
        self.metadata.append(dict(context.invocation_metadata()))
        answer = self.script.pop(0) if len(self.script) > 1 else self.script[0]
        return answer(request, context) if callable(answer) else answer

    def _register(self, request, context):
        self.registered.append(request)
        created = catalog.REGISTRATION_OUTCOME_CREATED
        return catalog.RegisterResponse(
            registrations=[
                {"name": tool.name, "version": f"v-{tool.name}", "outcome": created} for tool in request.tools
            ]
        )

    def _host(self, requests, context):
        stream = HostStream(next(requests).hello)

        def read():
            try:
                for request in requests:
                    stream.inbox.put(request)
                    if request.HasField("drain") and stream.drains_itself:
                        stream.send(drained=host.Drained())
            except grpc.RpcError:
                pass
            stream.closed.set()
            stream.end()

        threading.Thread(target=read, daemon=True).start()
        stream.send(welcome=host.Welcome())
        self._streams.put(stream)
        for item in iter(stream.outbox.get, None):
            yield item(None, context) if callable(item) else item
