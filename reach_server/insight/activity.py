"""The last time that something happened to each tool. It outlives the aggregates, and is never shed."""

import asyncio
from collections.abc import Sequence

from reach_server.insight.aggregates import READ_AT_ONCE, chunks
from reach_server.insight.periods import DAY
from reach_server.store.store import Store

_KEPT = 800 * DAY


class LastTimes:
    def __init__(self, store: Store, what: str) -> None:
        self._store, self._key = store, store.key("report", what)
        self._unsent: dict[str, float] = {}

    def note(self, tool: str, time: float) -> None:
        if time > self._unsent.get(tool, 0):
            self._unsent[tool] = time

    async def send(self) -> None:
        for chunk in chunks(list(self._unsent.items()), READ_AT_ONCE):
            await asyncio.gather(
                self._store.call("ZADD", self._key, "GT", *(part for tool, time in chunk for part in (time, tool))),
                self._store.call("ZREMRANGEBYSCORE", self._key, 0, self._store.now() - _KEPT),
                self._store.call("EXPIRE", self._key, _KEPT),
            )
            for tool, time in chunk:
                if self._unsent[tool] == time:
                    del self._unsent[tool]

    async def of(self, tools: Sequence[str]) -> list[float]:
        """Seconds since the epoch; 0 for never."""
        times: list[float] = []
        for chunk in chunks(tools, READ_AT_ONCE):
            times += (float(time or 0) for time in await self._store.call("ZMSCORE", self._key, *chunk))
        return times
