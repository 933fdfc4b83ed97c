"""An HTTP API on loopback that records what it is sent and answers as a test says."""

import json
import threading
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

HANG_UP = object()


@dataclass
class Seen:
    method: str
    target: str
    headers: object
    body: bytes
    client: tuple

    @property
    def path(self):
        return self.target.partition("?")[0]

    @property
    def json(self):
        return json.loads(self.body)


@dataclass
class Answer:
    """A body that is not bytes is sent as JSON."""

    status: int = 200
    body: object = b"{}"
    headers: dict = field(default_factory=dict)


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def answer(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        seen = Seen(self.command, self.requestline.split()[1], self.headers, body, self.client_address)
        self.server.seen.append(seen)
        answer = self.server.answer(seen) if callable(self.server.answer) else self.server.answer
        if answer is HANG_UP:
            self.close_connection = True
            return
        data = answer.body if isinstance(answer.body, bytes) else json.dumps(answer.body, ensure_ascii=False).encode()
        self.send_response(answer.status)
        for name, value in ({"Content-Type": "application/json", "Content-Length": len(data)} | answer.headers).items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(b"" if self.command == "HEAD" else data)

    do_GET = do_HEAD = do_POST = do_PUT = do_PATCH = do_DELETE = answer

    def log_message(self, *_):
        pass


class Api(ThreadingHTTPServer):
    """Set `answer` to an Answer, HANG_UP, or a function of the request that returns one."""

    def __init__(self, tls=None):
        super().__init__(("127.0.0.1", 0), _Handler)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True, do_handshake_on_connect=False)
        self.seen, self.answer = [], Answer()
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.server_port}"

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.005,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def at(self, path):
        return [seen for seen in self.seen if seen.path == path]

    def handle_error(self, *_):
        """Clients hang up on purpose here."""


@pytest.fixture
def api():
    with Api() as running:
        yield running
