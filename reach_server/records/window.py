"""The latest records of one kind in Redis, by id and in order of arrival."""

from collections.abc import AsyncIterator, Sequence
from typing import Generic, TypeVar

from agent_reach.v1.call_pb2 import CallRecord
from agent_reach.v1.catalog_service_pb2 import Change
from agent_reach.v1.dispatch_pb2 import DispatchRecord
from reach_server.store.store import Arg, Script, Store

R = TypeVar("R", CallRecord, DispatchRecord, Change)

_BATCH = 250

# Shared with the script that settles a write, so that its record is stored in the same step.
APPEND = """
local function append(rows, order, most, pairs)
  local seq = tonumber(redis.call('ZRANGE', order, -1, -1, 'WITHSCORES')[2] or 0)
  local scores = {}
  for i = 1, #pairs, 2 do
    seq = seq + 1
    scores[i], scores[i + 1] = seq, pairs[i]
  end
  redis.call('HSET', rows, unpack(pairs))
  redis.call('ZADD', order, unpack(scores))
  local extra = math.min(redis.call('ZCARD', order) - most, 1000)
  if extra > 0 then
    redis.call('HDEL', rows, unpack(redis.call('ZRANGE', order, 0, extra - 1)))
    redis.call('ZREMRANGEBYRANK', order, 0, extra - 1)
  end
end
"""
_APPEND = Script(APPEND + "append(KEYS[1], KEYS[2], ARGV[1], {unpack(ARGV, 2)})")


class Window(Generic[R]):
    def __init__(self, store: Store, name: str, kind: type[R], most: int) -> None:
        self._store = store
        self._kind: type[R] = kind
        self.keys = [store.key(name, "rows"), store.key(name, "order")]
        self.most = most

    async def append(self, records: Sequence[R]) -> None:
        for start in range(0, len(records), _BATCH):
            pairs: list[Arg] = []
            for record in records[start : start + _BATCH]:
                pairs += [record.id, record.SerializeToString()]
            await self._store.run(_APPEND, self.keys, [self.most, *pairs])

    async def get(self, ids: Sequence[str]) -> list[R | None]:
        rows = await self._store.call("HMGET", self.keys[0], *ids) if ids else []
        return [self._kind.FromString(row) if row else None for row in rows]

    async def latest(self) -> int:
        """The sequence number of the newest record."""
        last = await self._store.call("ZRANGE", self.keys[1], -1, -1, "WITHSCORES")
        return int(last[1]) if last else 0

    async def scan(
        self, before: int | None = None, *, after: int | None = None, containing: Sequence[str] = ()
    ) -> AsyncIterator[tuple[int, R]]:
        """Newest first, or from `after` oldest first. Rows that lack any of `containing` are not even parsed."""
        wanted = [text.encode() for text in containing if text]
        command, end = ("ZREVRANGEBYSCORE", "-inf") if after is None else ("ZRANGEBYSCORE", "+inf")
        position = after if after is not None else before or "+inf"
        while page := await self._store.call(
            command, self.keys[1], f"({position}", end, "WITHSCORES", "LIMIT", 0, _BATCH
        ):
            rows = await self._store.call("HMGET", self.keys[0], *page[::2])
            for seq, row in zip(page[1::2], rows, strict=True):
                if row and all(text in row for text in wanted):
                    yield int(seq), self._kind.FromString(row)
            position = int(page[-1])
