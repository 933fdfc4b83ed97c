"""Work that goes on beside requests."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable, Coroutine
from typing import Any, TypeVar

from reach_server.errors import StoreUnavailable

T = TypeVar("T")
log = logging.getLogger(__name__)


async def every(seconds: float, work: Callable[[], Awaitable[object]]) -> None:
    """Repeat until cancelled. A failed round does not stop the next."""
    while True:
        try:
            await work()
        except StoreUnavailable:
            pass  # The store reports its own outage, once.
        except Exception:
            log.exception("background work failed")
        await asyncio.sleep(seconds)


class Tasks:
    """Tasks that outlive whoever started them. The loop itself keeps only weak references."""

    def __init__(self) -> None:
        self._running: set[asyncio.Task[Any]] = set()

    def __len__(self) -> int:
        return len(self._running)

    def start(self, work: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
        task = asyncio.create_task(work)
        self._running.add(task)
        task.add_done_callback(self._done)
        return task

    async def wait(self, seconds: float) -> None:
        """Until none is left, those started meanwhile included."""
        give_up = time.monotonic() + seconds
        while self._running and (left := give_up - time.monotonic()) > 0:
            await asyncio.wait(self._running, timeout=left)

    async def stop(self, grace: float = 0) -> None:
        await self.wait(grace)
        # A cancellation can be swallowed by a library's own timeout, so it is repeated.
        while self._running:
            for task in self._running:
                task.cancel()
            await asyncio.wait(self._running, timeout=0.5)

    def _done(self, task: asyncio.Task[Any]) -> None:
        self._running.discard(task)
        if not task.cancelled() and (error := task.exception()) and not isinstance(error, StoreUnavailable):
            log.error("background task failed", exc_info=error)
