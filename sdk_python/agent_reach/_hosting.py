"""The tools that a client has declared, and the host that runs them once it is started."""

import asyncio
import atexit
import contextlib
import signal
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from agent_reach._endpoints import Endpoints
from agent_reach._errors import InvalidRequest, ToolRefused

if TYPE_CHECKING:
    from agent_reach._host.function import Function
    from agent_reach._host.host import Host


class Hosting:
    """Loads the host, and Pydantic with it, only for a client that declares a tool."""

    def __init__(self, endpoints: Endpoints, concurrency: int, most_queued: int, drain_timeout: float) -> None:
        if concurrency < 1 or most_queued < 0:
            raise InvalidRequest("max_concurrency must be at least 1, and max_queued at least 0")
        self._endpoints, self._concurrency, self._most_queued = endpoints, concurrency, most_queued
        self._drain_timeout = drain_timeout
        self._lock = threading.Lock()
        self._host: Host | None = None
        self.functions: dict[str, Function] = {}

    def declare(self, run: Callable[..., Any], fields: Mapping[str, Any]) -> None:
        from agent_reach._host.function import Function

        function = Function(run, fields)
        with self._lock:
            if other := self.functions.get(function.name):
                first = getattr(other.run, "__qualname__", other.run)
                raise ToolRefused(f"tool {function.name!r} is already declared, by {first}; give one another name=")
            if self._host:
                self._host.add([function], wait=5.0)
            self.functions[function.name] = function

    def start(self, wait: float, loop: asyncio.AbstractEventLoop | None, signals: Sequence[int] = ()) -> None:
        from agent_reach._host.host import Host

        with self._lock:
            if self._host:
                return
            self._host = host = Host(self._endpoints, self._concurrency, self._most_queued, loop)
            try:
                if self.functions:
                    host.add(list(self.functions.values()), wait, signals)
            except BaseException:
                self.stop()
                raise
            atexit.register(self.stop)

    def stop(self) -> None:
        host, self._host = self._host, None
        if host:
            atexit.unregister(self.stop)
            host.stop(self._drain_timeout)

    def is_serving(self) -> bool:
        """Raises if the server has turned the host away for good."""
        host = self._host
        if host and host.failure:
            raise host.failure
        return host is not None


@contextlib.contextmanager
def stop_signals() -> Iterator[list[int]]:
    """Notes the first SIGTERM or SIGINT. After it they act as before, so a second one cuts a drain short."""
    received: list[int] = []
    numbers = (signal.SIGTERM, signal.SIGINT) if threading.current_thread() is threading.main_thread() else ()
    before = {number: signal.getsignal(number) for number in numbers}

    def restore() -> None:
        for number, handler in before.items():
            signal.signal(number, handler)

    def note(number: int, _: object) -> None:
        received.append(number)
        restore()

    try:
        for number in numbers:
            signal.signal(number, note)
        yield received
    finally:
        restore()
