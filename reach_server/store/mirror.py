"""Tables in Redis of which every replica keeps a copy in memory, synchronised by one revision number."""

import asyncio
from collections.abc import Callable, Mapping

from reach_server.background import Tasks, every
from reach_server.errors import StoreUnavailable
from reach_server.store.store import Arg, Script, Store

Rows = Mapping[str, bytes | None]
"""Name to value. None is a deleted row."""

_PAGE = 200
_TOMBSTONES = 10_000

# The head is "<revision> <floor>". Deletions up to the floor are forgotten, so a copy older than that starts again.
_WRITE = Script(f"""
local rows, changed, head, deleted = KEYS[1], KEYS[2], KEYS[3], KEYS[4]
for i = 2, #ARGV, 3 do
  local known = tonumber(ARGV[i + 1])
  if known >= 0 and tonumber(redis.call('ZSCORE', changed, ARGV[i]) or 0) > known then return 0 end
end
local revision, floor = string.match(redis.call('GET', head) or '0 0', '(%d+) (%d+)')
for i = 2, #ARGV, 3 do
  revision = revision + 1
  redis.call('ZADD', changed, revision, ARGV[i])
  if ARGV[i + 2] == '' then
    redis.call('HDEL', rows, ARGV[i])
    redis.call('ZADD', deleted, revision, ARGV[i])
  else
    redis.call('HSET', rows, ARGV[i], ARGV[i + 2])
    redis.call('ZREM', deleted, ARGV[i])
  end
end
while redis.call('ZCARD', deleted) > {_TOMBSTONES} do
  local oldest = redis.call('ZPOPMIN', deleted)
  redis.call('ZREM', changed, oldest[1])
  floor = oldest[2]
end
redis.call('SET', head, string.format('%d %d', revision, floor))
redis.call('PUBLISH', ARGV[1], '')
return 1
""")

_READ = Script("""
local changed = redis.call('ZRANGEBYSCORE', KEYS[2], '(' .. ARGV[1], '+inf', 'WITHSCORES', 'LIMIT', 0, ARGV[2])
local page, size = {redis.call('GET', KEYS[3])}, 0
for i = 1, #changed, 2 do
  local value = redis.call('HGET', KEYS[1], changed[i])
  page[#page + 1] = {changed[i], tonumber(changed[i + 1]), value}
  size = size + (value and #value or 0)
  if size > 4000000 then break end
end
return page
""")


class Mirror:
    """Several tables under one revision, so that one GET tells whether any of them changed."""

    def __init__(self, store: Store, name: str) -> None:
        self._store = store
        self._keys = [store.key(name, part) for part in ("rows", "changed", "head", "deleted")]
        self._channel = store.key(name)
        self._tables: dict[str, Callable[[Rows], None]] = {}
        self._known: dict[bytes, int] = {}
        self._revision = 0
        self._head: bytes | None = None
        self._connection = 0
        self._pulling = asyncio.Lock()
        self._tasks = Tasks()
        store.subscribe(self._channel, self._hinted)

    def table(self, name: str, apply: Callable[[Rows], None]) -> "Table":
        """`apply` is given each batch of changed rows, ours included, on the loop. It must be quick."""
        self._tables[name] = apply
        return Table(self, name)

    async def catch_up(self) -> None:
        """Return once every change made before this call is applied."""
        head = await self._store.call("GET", self._keys[2])
        if head != self._head or self._connection != self._store.connection:
            # Shielded, so that a caller who leaves cannot stop a pull half way.
            await asyncio.shield(self._tasks.start(self._pull()))

    async def try_catch_up(self) -> None:
        """The same, but with Redis down or silent the copy serves as it is."""
        if self._store.responsive:
            try:
                await self.catch_up()
            except StoreUnavailable:
                return

    async def run(self) -> None:
        try:
            await every(1, self.catch_up)
        finally:
            await self._tasks.stop()

    async def write(self, table: str, rows: Rows, unchanged_since: int = -1) -> bool:
        args: list[Arg] = [self._channel]
        for name, value in rows.items():
            args += [f"{table}:{name}", unchanged_since, value or b""]
        written = bool(await self._store.run(_WRITE, self._keys, args))
        await self.catch_up()
        return written

    @property
    def revision(self) -> int:
        return self._revision

    def _hinted(self, _: bytes) -> None:
        if len(self._tasks) < 3:
            self._tasks.start(self.catch_up())

    async def _pull(self) -> None:
        async with self._pulling:
            connection = self._store.connection
            # After a reconnection Redis may hold an older history, from a failover or a restore: compare every row.
            whole = connection != self._connection
            after, unseen = (0, set(self._known)) if whole else (self._revision, set())
            while True:
                head, *page = await self._store.run(_READ, self._keys, [after, _PAGE])
                if connection != self._store.connection:
                    raise StoreUnavailable("the connection to Redis was lost")
                revision, floor = map(int, (head or b"0 0").split())
                if not whole and not floor <= self._revision <= revision:
                    whole, after, unseen = True, 0, set(self._known)
                    continue
                unseen.difference_update(row for row, _, _ in page)
                self._apply({row: value for row, _, value in page})
                after = page[-1][1] if page else revision
                if after >= revision:
                    break
            self._apply(dict.fromkeys(unseen))
            self._revision, self._head, self._connection = revision, head, connection

    def _apply(self, rows: Mapping[bytes, bytes | None]) -> None:
        tables: dict[str, dict[str, bytes | None]] = {}
        for row, value in rows.items():
            if self._known.get(row) == (None if value is None else hash(value)):
                continue
            if value is None:
                del self._known[row]
            else:
                self._known[row] = hash(value)
            table, _, name = row.decode().partition(":")
            tables.setdefault(table, {})[name] = value
        for table, changed in tables.items():
            if table in self._tables:
                self._tables[table](changed)


class Table:
    """Writes return once this replica has applied them. A value is never empty."""

    def __init__(self, mirror: Mirror, name: str) -> None:
        self._mirror, self._name = mirror, name

    async def put(self, rows: Rows) -> None:
        if rows:
            await self._mirror.write(self._name, rows)

    async def change(self, decide: Callable[[], Rows]) -> None:
        """Read, modify and write atomically: `decide` reads the copy, and runs again if another writer came first."""
        await self._mirror.catch_up()
        while (rows := decide()) and not await self._mirror.write(self._name, rows, self._mirror.revision):
            pass
