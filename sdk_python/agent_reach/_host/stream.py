"""One Host stream."""

import os
import queue
import socket
import threading
from collections.abc import Callable, Mapping
from typing import Any

import grpc

from agent_reach._errors import ReachError, Unavailable
from agent_reach._transport import Line
from agent_reach.v1 import host_service_pb2 as pb


class Stream:
    """Passes each message to `receive` on a thread of its own, then None when the stream has ended."""

    def __init__(
        self, line: Line, versions: Mapping[str, str], receive: Callable[["Stream", pb.HostResponse | None], None]
    ) -> None:
        self.line = line
        self.welcomed = False
        #: No Invoke follows: the server said GoAway or Drained, or the stream ended.
        self.retired = False
        self.closed = False
        self.unanswered = 0
        self.error: ReachError = Unavailable(f"the server at {line.address} ended the host stream")
        self._outbox: queue.SimpleQueue[pb.HostRequest | None] = queue.SimpleQueue()
        self.send(hello=pb.Hello(tools=versions, label=f"{socket.gethostname()[:200]}:{os.getpid()}"))
        host: Any = line.channel.stream_stream(
            "/agent_reach.v1.HostService/Host", pb.HostRequest.SerializeToString, pb.HostResponse.FromString
        )
        self._responses = host(iter(self._outbox.get, None), metadata=line.metadata)
        threading.Thread(target=self._read, args=(receive,), name="reach-host-stream", daemon=True).start()

    def send(self, **message: Any) -> None:
        self._outbox.put(pb.HostRequest(**message))

    def close(self) -> None:
        """End the stream after what has been sent."""
        self.closed = True
        self._outbox.put(None)

    def cancel(self) -> None:
        self.close()
        self._responses.cancel()

    def _read(self, receive: Callable[["Stream", pb.HostResponse | None], None]) -> None:
        try:
            for response in self._responses:
                receive(self, response)
        except grpc.RpcError as failure:
            self.error = self.line.translate(failure)
        finally:
            self.cancel()
            receive(self, None)
