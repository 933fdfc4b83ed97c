"""What many tests share."""

import asyncio
import socket
import time
from dataclasses import dataclass

from click.testing import CliRunner

from agent_reach import Reach
from agent_reach.plain import from_plain
from agent_reach.v1.key_service_pb2 import CreateKeyRequest
from reach_server.cli.main import reach


def wait_until(condition, seconds=60):
    """Return the condition's first true value."""
    give_up = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < give_up, f"{condition} never came true"
        time.sleep(0.02)
    return value


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


@dataclass
class RunningServer:
    server: object
    loop: asyncio.AbstractEventLoop
    stack: object

    def __getattr__(self, name):
        return getattr(self.server, name)

    @property
    def http_url(self):
        return self.server.http.url

    def run(self, coroutine):
        return asyncio.run_coroutine_threadsafe(coroutine, self.loop).result()

    def client(self, api_key=None, **options):
        """Closed before the server stops."""
        return self.stack.enter_context(Reach(self.address, api_key=api_key or self.admin_key, **options))

    def key(self, principal, *roles, domains=(), **fields):
        key = {"principal": principal, "grants": [{"role": role, "domains": domains} for role in roles], **fields}
        with Reach(self.address, api_key=self.admin_key) as admin:
            return admin.rpc(from_plain(CreateKeyRequest, {"key": key})).secret

    def cli(self, *args, **options):
        arguments = ["--address", self.address, "--api-key", self.admin_key, *map(str, args)]
        return CliRunner().invoke(reach, arguments, catch_exceptions=False, **options)
