"""Runs calls, a bounded number at once: plain functions on threads, async ones on an event loop."""

import asyncio
import queue
import threading
import time
from collections.abc import Callable

from agent_reach._host.call import Call


class Runner:
    """Its threads are daemons, unlike a ThreadPoolExecutor's, so that a stuck tool cannot hold up the exit."""

    def __init__(
        self, concurrency: int, most_queued: int, loop: asyncio.AbstractEventLoop | None, done: Callable[[Call], None]
    ) -> None:
        self._concurrency, self._most_queued, self._done = concurrency, most_queued, done
        self._lock = threading.Lock()
        self._running: dict[str, Call] = {}
        self._queued: dict[str, Call] = {}
        self._work: queue.SimpleQueue[Call | None] = queue.SimpleQueue()
        self._threads = 0
        self._tasks: set[asyncio.Task[None]] = set()
        self._own_loop = loop is None
        self._loop = loop or asyncio.new_event_loop()
        if self._own_loop:
            threading.Thread(target=self._run_loop, name="reach-async-tools", daemon=True).start()

    def submit(self, call: Call) -> None:
        with self._lock:
            if len(self._running) < self._concurrency:
                if self._start(call):
                    return
            elif len(self._queued) < self._most_queued:
                self._queued[call.invoke.invoke_id] = call
                return
            else:
                call.result.message = "the host is full"
        self._done(call)

    def cancel(self, invoke_id: str) -> None:
        if call := self._running.get(invoke_id) or self._queued.get(invoke_id):
            call.abandon()

    def sweep(self, *, closing: bool = False) -> None:
        """Give up on calls that have waited too long, and on reads that have run too long."""
        now = float("inf") if closing else time.monotonic()
        with self._lock:
            late = [self._queued.pop(key) for key, call in list(self._queued.items()) if call.start_by <= now]
            overdue = [call for call in self._running.values() if call.deadline <= now]
        for call in overdue:
            call.abandon()
        for call in late:
            call.result.message = "the host was too busy to start the call in time"
            self._done(call)

    def close(self) -> None:
        self.sweep(closing=True)
        for _ in range(self._threads):
            self._work.put(None)
        if self._own_loop:
            self._loop.call_soon_threadsafe(self._loop.stop)

    def _start(self, call: Call) -> bool:
        if call.function.is_async:
            try:
                self._loop.call_soon_threadsafe(self._spawn, call)
            except RuntimeError:
                call.result.message = "the event loop that runs this tool has closed"
                return False
        else:
            if self._threads <= len(self._running):
                self._threads += 1
                threading.Thread(target=self._run_thread, name="reach-tool", daemon=True).start()
            self._work.put(call)
        self._running[call.invoke.invoke_id] = call
        return True

    def _finish(self, call: Call) -> None:
        ended = [call]
        with self._lock:
            del self._running[call.invoke.invoke_id]
            while self._queued and len(self._running) < self._concurrency:
                waiting = self._queued.pop(next(iter(self._queued)))
                if not self._start(waiting):
                    ended.append(waiting)
        for item in ended:
            self._done(item)

    def _run_thread(self) -> None:
        while call := self._work.get():
            call.run(self._loop)
            self._finish(call)

    def _spawn(self, call: Call) -> None:
        task = self._loop.create_task(call.run_async())
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        task.add_done_callback(lambda _: self._finish(call))

    def _run_loop(self) -> None:
        self._loop.run_forever()
        # Writes that outlast the drain still get to finish, for as long as the process lives.
        if self._tasks:
            self._loop.run_until_complete(asyncio.wait(self._tasks))
        self._loop.close()
