"""The counts of all replicas, in Redis: a hash for each period, with a packed row for each tool."""

import asyncio
import secrets
from collections import Counter, defaultdict, deque
from collections.abc import Collection, Iterator, Sequence
from typing import TypeVar

from reach_server.insight import counts
from reach_server.insight.periods import DAY, Period, Retention
from reach_server.insight.tally import MOST_ASKERS, NO_TOOL, Row, Tally, asker_mark
from reach_server.store.store import Arg, Script, Store

T = TypeVar("T")
Entry = tuple[Arg, ...]

TOTAL = "*"
"""The row that holds the sum of a period. No tool can have this name."""
# Execute shares the connection, so no command may keep Redis for more than about a millisecond.
_WRITTEN_AT_ONCE, READ_AT_ONCE = 50, 500
_UNMET_KEPT = 200

# KEYS: the writer, then three periods. ARGV: the write's number, three expiries, then pairs.
# A write whose reply was lost is sent again, and its number keeps it from counting twice.
_ONCE = f"""
if tonumber(redis.call('GET', KEYS[1]) or 0) >= tonumber(ARGV[1]) then return end
redis.call('SET', KEYS[1], ARGV[1], 'EX', {DAY})
"""
_ADD_ROWS = Script(
    _ONCE
    + """
local function layout(entries) return '<' .. string.rep('I4d', entries) end
local function read(row)
  local flat = {struct.unpack(layout(#row / 12), row)}
  flat[#flat] = nil
  return flat
end
for i = 5, #ARGV, 2 do
  local added = read(ARGV[i + 1])
  for k = 2, 4 do
    local row = redis.call('HGET', KEYS[k], ARGV[i])
    if row then
      local flat, place = read(row), {}
      for j = 1, #flat, 2 do place[flat[j]] = j + 1 end
      for j = 1, #added, 2 do
        local at = place[added[j]]
        if at then flat[at] = flat[at] + added[j + 1]
        else flat[#flat + 1] = added[j]; flat[#flat + 1] = added[j + 1] end
      end
      row = struct.pack(layout(#flat / 2), unpack(flat))
    end
    redis.call('HSET', KEYS[k], ARGV[i], row or ARGV[i + 1])
  end
end
for k = 2, 4 do redis.call('EXPIREAT', KEYS[k], ARGV[k]) end
"""
)
# A score's fraction is the time, so that among equally rare requests the oldest gives way.
# Three more KEYS hold who made each request, and ARGV has triples.
_ADD_UNMET = Script(
    _ONCE
    + f"""
for k = 2, 4 do
  for i = 5, #ARGV, 3 do
    local count = math.floor(tonumber(redis.call('ZSCORE', KEYS[k], ARGV[i]) or 0)) + ARGV[i + 1]
    redis.call('ZADD', KEYS[k], count + now / 1e13, ARGV[i])
    local askers = redis.call('HGET', KEYS[k + 3], ARGV[i]) or ''
    for mark in string.gmatch(ARGV[i + 2], '[^,]+,') do
      if #askers < {MOST_ASKERS} * #mark and not string.find(askers, mark, 1, true) then
        askers = askers .. mark
        redis.call('HSET', KEYS[k + 3], ARGV[i], askers)
      end
    end
  end
  for _, rare in ipairs(redis.call('ZRANGE', KEYS[k], 0, {-_UNMET_KEPT - 1})) do
    redis.call('ZREM', KEYS[k], rare)
    redis.call('HDEL', KEYS[k + 3], rare)
  end
  redis.call('EXPIREAT', KEYS[k], ARGV[k])
  redis.call('EXPIREAT', KEYS[k + 3], ARGV[k])
end
"""
)
# KEYS: a period's requests and their askers. ARGV: one asker.
_ERASE_UNMET = Script("""
local flat = redis.call('HGETALL', KEYS[2])
for i = 1, #flat, 2 do
  if string.find(flat[i + 1], ARGV[1], 1, true) then
    redis.call('ZREM', KEYS[1], flat[i])
    redis.call('HDEL', KEYS[2], flat[i])
  end
end
""")


def chunks(items: Sequence[T], size: int) -> Iterator[Sequence[T]]:
    return (items[at : at + size] for at in range(0, len(items), size))


class Aggregates:
    def __init__(self, store: Store, retention: Retention) -> None:
        self._store, self._retention = store, retention
        self._writer, self._writes = store.key("report", "writer", secrets.token_hex(8)), 0
        self._reasons = store.key("report", "reasons")
        self._outbox: deque[tuple[Script, list[str], list[Arg]]] = deque()
        self._unnamed: set[tuple[int, str]] = set()

    def queue(self, tally: Tally) -> None:
        self._unnamed |= tally.reasons
        totals: defaultdict[int, Row] = defaultdict(lambda: defaultdict(float))
        rows: defaultdict[int, list[Entry]] = defaultdict(list)
        for (minute, tool), row in tally.rows.items():
            total = totals[minute]
            for column, count in row.items():
                total[column] += count
            if tool != NO_TOOL and row:
                rows[minute].append((tool, counts.pack(row)))
        for minute, total in totals.items():
            self._queue(_ADD_ROWS, ["rows"], minute, [(TOTAL, counts.pack(total)), *rows[minute]])
        unmet: defaultdict[int, list[Entry]] = defaultdict(list)
        for (minute, request), count in tally.unmet.most_common(_UNMET_KEPT):
            unmet[minute].append((request, count, "".join(tally.askers[minute, request])))
        for minute, entries in unmet.items():
            self._queue(_ADD_UNMET, ["unmet", "askers"], minute, entries)

    def _queue(self, script: Script, kinds: list[str], minute: int, entries: list[Entry]) -> None:
        periods = self._retention.holding(minute)
        keys = [self._writer, *(self._key(kind, period) for kind in kinds for period in periods)]
        for chunk in chunks(entries, _WRITTEN_AT_ONCE):
            flat = [part for entry in chunk for part in entry]
            self._writes += 1
            self._outbox.append((script, keys, [self._writes, *map(self._retention.expiry, periods), *flat]))

    async def send(self) -> None:
        """One at a time. After a StoreUnavailable, the next call goes on where this one stopped."""
        if self._unnamed:
            names = [f"{status}:{reason}" for status, reason in self._unnamed]
            await asyncio.gather(
                self._store.call("SADD", self._reasons, *names),
                self._store.call("EXPIRE", self._reasons, self._retention.seconds + 2 * DAY),
            )
            self._unnamed.clear()
        while self._outbox:
            await self._store.run(*self._outbox[0])
            self._outbox.popleft()

    async def reasons(self) -> list[tuple[int, str]]:
        """Each status and reason that has a column, in the order of the columns."""
        names = [name.decode().split(":", 1) for name in await self._store.call("SMEMBERS", self._reasons)]
        return sorted(((int(status), reason) for status, reason in names), key=lambda r: counts.reason_column(*r))

    async def rows(self, periods: Sequence[Period], names: Collection[bytes]) -> list[dict[bytes, bytes]]:
        """For each period, the rows that it has of these names."""
        keys = [self._key("rows", period) for period in periods]
        if len(names) > READ_AT_ONCE:
            return [await self._scan(key, names) for key in keys]
        if not names:
            return [{} for _ in keys]
        found: list[dict[bytes, bytes]] = []
        for chunk in chunks(keys, READ_AT_ONCE // len(names)):
            replies = await asyncio.gather(*(self._store.call("HMGET", key, *names) for key in chunk))
            found += ({name: row for name, row in zip(names, reply, strict=True) if row} for reply in replies)
        return found

    async def _scan(self, key: str, names: Collection[bytes]) -> dict[bytes, bytes]:
        rows: dict[bytes, bytes] = {}
        cursor = b"0"
        while True:
            cursor, flat = await self._store.call("HSCAN", key, cursor, "COUNT", READ_AT_ONCE)
            rows |= {name: row for name, row in zip(flat[::2], flat[1::2], strict=True) if name in names}
            if cursor == b"0":
                return rows

    async def unmet(self, periods: Sequence[Period]) -> Counter[str]:
        """Requests that nothing fitted."""
        requests: Counter[str] = Counter()
        for chunk in chunks(periods, 8):
            replies = [self._store.call("ZRANGE", self._key("unmet", p), 0, -1, "WITHSCORES") for p in chunk]
            for flat in await asyncio.gather(*replies):
                for request, score in zip(flat[::2], flat[1::2], strict=True):
                    requests[request.decode()] += int(float(score))
        return requests

    async def erase_unmet(self, user_id: str) -> None:
        for chunk in chunks(self._retention.kept(self._store.now()), 8):
            keys = ([self._key("unmet", period), self._key("askers", period)] for period in chunk)
            await asyncio.gather(*(self._store.run(_ERASE_UNMET, pair, [asker_mark(user_id)]) for pair in keys))

    def _key(self, kind: str, period: Period) -> str:
        return self._store.key("report", kind, str(period))
