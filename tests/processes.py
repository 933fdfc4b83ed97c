"""Real processes on loopback, for tests that kill them."""

import asyncio
import contextlib
import os
import signal
import subprocess
import sys
from pathlib import Path

import redis

from agent_reach import Reach, ReachError
from reach_server.store.embedded import find_redis
from tests.support import free_port, wait_until

ROOT = Path(__file__).resolve().parent.parent
ADMIN_KEY = "a-key-for-tests-0123456789"


class Process:
    def __init__(self, folder, command, env=None):
        self.folder, self.command = Path(folder), [str(part) for part in command]
        self.folder.mkdir(parents=True, exist_ok=True)
        self.env = {name: value for name, value in os.environ.items() if not name.startswith("REACH_")}
        self.env |= {"PYTHONPATH": str(ROOT), **(env or {})}
        self.process = None

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()

    def start(self):
        with open(self.folder / "output.log", "a") as log:
            self.process = subprocess.Popen(self.command, cwd=self.folder, env=self.env, stdout=log, stderr=log)

    def stop(self, how=signal.SIGKILL):
        self.process.send_signal(how)
        return self.process.wait(120)

    def wait_ready(self):
        wait_until(lambda: self.process.poll() is not None or self.ready(), 180)
        assert self.process.poll() is None, self.output
        return self

    @property
    def output(self):
        return (self.folder / "output.log").read_text()


class RedisProcess(Process):
    def __init__(self, folder, *options, config=None):
        self.port = free_port()
        self.url = f"redis://127.0.0.1:{self.port}"
        durable = [] if config else ["--appendonly", "yes", "--appendfsync", "always", "--save", ""]
        listen = ["--port", self.port, "--bind", "127.0.0.1"]
        super().__init__(
            folder, [asyncio.run(find_redis()), *([config] if config else []), *listen, *durable, *options]
        )

    def ask(self, *command):
        with redis.Redis(port=self.port, host="127.0.0.1", protocol=2, retry=None) as client:
            return client.execute_command(*command)

    def ready(self):
        with contextlib.suppress(redis.RedisError):
            return self.ask("PING")


class Replica(Process):
    def __init__(self, folder, redis_url=None, *, module="reach_server.cli", env=None):
        self.address = f"127.0.0.1:{free_port()}"
        variables = {"REACH_ADMIN_KEY": ADMIN_KEY, "REACH_HTTP__LISTEN": "null", "REACH_REDIS_URL": redis_url or ""}
        command = [sys.executable, "-m", module, "serve", "--listen", self.address, "--data-dir", Path(folder) / "data"]
        super().__init__(folder, command, variables | (env or {}))

    def ready(self):
        with Reach(self.address, api_key=ADMIN_KEY, timeout=1) as client, contextlib.suppress(ReachError):
            return client.list_tools(service="nobody") == []
