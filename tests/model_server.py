"""A scripted OpenAI-compatible chat server on loopback.

with ModelServer() as model:
    model.play(calls("order_track", {"order_id": "SO-1"}), says("It is on its way."))
    ...  # point a client at model.url
    assert model.requests[0]["tools"]
"""

import json
import threading
from collections import deque
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import count

_call_ids = count(1)


@dataclass
class Reply:
    body: str = ""
    status: int = 200
    headers: dict = field(default_factory=dict)
    hangs: bool = False


def completion(**message):
    """An assistant message with any fields, such as `reasoning_content`."""
    choice = {
        "index": 0,
        "finish_reason": "tool_calls" if message.get("tool_calls") else "stop",
        "message": {"role": "assistant", "content": None, **message},
    }
    body = {"id": "chatcmpl-1", "object": "chat.completion", "created": 0, "model": "scripted", "choices": [choice]}
    return Reply(json.dumps(body))


def says(text, **extra):
    return completion(content=text, **extra)


def tool_call(name, arguments):
    """Text is sent as it is, so that it can be malformed."""
    text = arguments if isinstance(arguments, str) else json.dumps(arguments)
    return {"id": f"call_{next(_call_ids)}", "type": "function", "function": {"name": name, "arguments": text}}


def calls(name, arguments, **extra):
    return completion(tool_calls=[tool_call(name, arguments)], **extra)


def fails(status, text="scripted failure", headers=None):
    return Reply(json.dumps({"error": {"message": text}}), status, headers or {})


def hangs():
    """No answer until the server closes."""
    return Reply(hangs=True)


class ModelServer:
    def __init__(self):
        self.requests = []
        self.headers = []
        self._script = deque()
        self._closing = threading.Event()
        model = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
                reply = model._answer(request, self.headers)
                if reply.hangs:
                    model._closing.wait()
                    return
                body = reply.body.encode()
                self.send_response(reply.status)
                for name, value in {"Content-Type": "application/json", **reply.headers}.items():
                    self.send_header(name, value)
                self.send_header("Content-Length", str(len(body)))
                self.end_headers()
                self.wfile.write(body)

            def log_message(self, *_):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self._server.server_port}/v1"

    def play(self, *replies):
        """Start afresh with these replies, in order. Each is a Reply, or a function from the request to one."""
        self.requests, self.headers, self._script = [], [], deque(replies)

    def _answer(self, request, headers):
        self.requests.append(request)
        self.headers.append(headers)
        if request.get("tools") == []:
            return fails(400, "'tools' must not be empty")  # As OpenAI answers.
        if not self._script:
            return fails(400, "the script has no reply left")
        reply = self._script.popleft()
        return reply(request) if callable(reply) else reply

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._closing.set()
        self._server.shutdown()
        self._server.server_close()
