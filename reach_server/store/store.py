"""The one way to Redis. Commands of concurrent requests share a round trip, in order, and none is ever resent."""

import asyncio
import contextlib
import hashlib
import logging
import time
from collections.abc import Awaitable, Callable, Sequence
from typing import Any

import hiredis
from redis.asyncio import Redis
from redis.asyncio.connection import AbstractConnection
from redis.exceptions import RedisError, ResponseError

from reach_server.background import Tasks
from reach_server.errors import StoreUnavailable
from reach_server.settings.redis import RedisSettings
from reach_server.store.connection import check_usable, connect

log = logging.getLogger(__name__)

Arg = str | bytes | int | float
_Batch = list[tuple[Any, asyncio.Future[Any] | None]]
_TIMEOUT = 5.0
_GATHER = 0.002
_SLOW = 1.0
_RECONNECT = 0.1
# Telemetry gives way first and new writes next, which leaves room to record the writes in flight.
_SHED_AT, _FULL_AT = 0.8, 0.9
_MOVED_ON = ("MovedError", "ReadOnlyError", "NoScriptError", "ClusterDownError", "MasterDownError")


class Script:
    """Lua, with `now` set to Redis's clock in milliseconds."""

    def __init__(self, source: str) -> None:
        self.source = "local t = redis.call('TIME')\nlocal now = t[1] * 1000 + math.floor(t[2] / 1000)\n" + source
        self.sha = hashlib.sha1(self.source.encode(), usedforsecurity=False).hexdigest()


class Store:
    """Every failure is a StoreUnavailable, after which the command may or may not have run."""

    def __init__(self, url: str, settings: RedisSettings) -> None:
        self._url, self._settings = url, settings
        self._prefix = settings.key_prefix
        self._link: AbstractConnection | None = None
        self._loaded: set[str] = set()
        self._batch: _Batch = []
        self._wake = asyncio.Event()
        self._busy_since: float | None = None
        self._subscribers: dict[bytes, Callable[[bytes], None]] = {}
        self._tasks = Tasks()
        self._outage = "not connected yet"
        self._clock_offset = self._memory_used = 0.0
        self.crowded: Callable[[], bool] = lambda: False
        """While it is true, a round trip waits a moment for more commands, which costs far less CPU for each."""
        self.connection = 0
        """Counts connections. Under a new one, Redis may hold an older history."""

    def key(self, *parts: str) -> str:
        """Parts are ours, or tool names. Callers' text goes through `jsontext.digest` first."""
        return self._prefix + ":".join(parts)

    @property
    def up(self) -> bool:
        return self._link is not None

    @property
    def responsive(self) -> bool:
        """Up, and not sitting on a round trip."""
        return self._link is not None and (not self._busy_since or time.monotonic() - self._busy_since < _SLOW)

    @property
    def shedding(self) -> bool:
        """Redis is short of memory: drop what is only telemetry."""
        return self._memory_used > _SHED_AT

    @property
    def full(self) -> bool:
        return self._memory_used > _FULL_AT

    def now(self) -> float:
        """Redis's clock in seconds since the epoch, on which all replicas agree."""
        return time.monotonic() + self._clock_offset

    def call(self, *command: Arg) -> Awaitable[Any]:
        """Queue a command now; await its raw RESP2 reply. Never a blocking command."""
        reply = asyncio.get_running_loop().create_future()
        if self._link is None:
            reply.set_exception(StoreUnavailable(f"Redis is unavailable: {self._outage}"))
        else:
            self._batch.append((command, reply))
            self._wake.set()
        return reply

    def post(self, *command: Arg) -> None:
        """Queue a command whose reply, or loss, does not matter."""
        if self._link is not None:
            self._batch.append((command, None))
            self._wake.set()

    def run(self, script: Script, keys: Sequence[str], args: Sequence[Arg] = ()) -> Awaitable[Any]:
        return self.call("EVALSHA", self._load(script), len(keys), *keys, *args)

    def post_script(self, script: Script, keys: Sequence[str], args: Sequence[Arg] = ()) -> None:
        self.post("EVALSHA", self._load(script), len(keys), *keys, *args)

    def _load(self, script: Script) -> str:
        if script.sha not in self._loaded and self._link is not None:
            self._loaded.add(script.sha)
            self.post("SCRIPT", "LOAD", script.source)
        return script.sha

    def subscribe(self, channel: str, receive: Callable[[bytes], None]) -> None:
        """Call before `open`. Messages sent while the connection is down are lost."""
        self._subscribers[channel.encode()] = receive

    async def open(self) -> None:
        connected = asyncio.get_running_loop().create_future()
        self._tasks.start(self._stay_connected(connected))
        await connected

    async def close(self) -> None:
        with contextlib.suppress(StoreUnavailable):
            await self.call("PING")  # What was posted goes out first.
        await self._tasks.stop()

    async def _stay_connected(self, first: asyncio.Future[None]) -> None:
        while True:
            try:
                await self._serve(first)
            except Exception as error:
                cause = error.exceptions[0] if isinstance(error, ExceptionGroup) else error
                outage = str(cause) or f"no answer in {_TIMEOUT:g} s"
                if not first.done():
                    known = isinstance(cause, RedisError | OSError)
                    first.set_exception(StoreUnavailable(f"cannot use Redis: {outage}") if known else cause)
                    return
                if not self._outage:
                    log.error("Redis is unavailable, so nothing is executed until it is back: %s", outage)
                self._outage = outage
            await asyncio.sleep(_RECONNECT)

    async def _serve(self, first: asyncio.Future[None]) -> None:
        """One connection's life."""
        async with contextlib.AsyncExitStack() as stack:
            async with asyncio.timeout(_TIMEOUT):
                client = await stack.enter_async_context(await connect(self._url, self._settings))
                await check_usable(client)
                link, listener = [await client.connection_pool.get_connection() for _ in range(2)]  # type: ignore[no-untyped-call]
                await listener.send_command("SUBSCRIBE", self._prefix, *self._subscribers)
                await listener.read_response(push_request=True)
                await self._measure(client)
            self._link, self._loaded, self._busy_since = link, set(), None
            self.connection += 1
            stack.callback(self._fail_waiting)
            if first.done():
                log.warning("Redis is back")
            else:
                first.set_result(None)
            self._outage = ""
            async with asyncio.TaskGroup() as group:
                group.create_task(self._exchange(link))
                group.create_task(self._listen(listener))
                group.create_task(self._watch(client))

    def _fail_waiting(self) -> None:
        self._link = None
        batch, self._batch = self._batch, []
        _fail(batch)

    async def _exchange(self, link: AbstractConnection) -> None:
        while True:
            await self._wake.wait()
            if self.crowded():
                await asyncio.sleep(_GATHER)
            self._wake.clear()
            batch, self._batch = self._batch, []
            try:
                self._busy_since = time.monotonic()
                packed = b"".join([hiredis.pack_command(command) for command, _ in batch])
                await link.send_packed_command(packed, check_health=False)
                for command, reply in batch:
                    try:
                        value = await link.read_response()
                    except ResponseError as error:
                        if type(error).__name__ in _MOVED_ON or str(error).startswith("MOVED"):
                            raise
                        log.error("Redis refused %s: %s", command[0], error)
                        _fail([(command, reply)], f"Redis refused to store: {error}")
                    else:
                        if reply is not None and not reply.done():
                            reply.set_result(value)
            except BaseException:
                _fail(batch)
                raise
            self._busy_since = None

    async def _listen(self, listener: AbstractConnection) -> None:
        while True:
            kind, channel, data = await listener.read_response(push_request=True)
            if kind == b"message" and channel in self._subscribers:
                try:
                    self._subscribers[channel](data)
                except Exception:
                    log.exception("a message between replicas could not be handled")

    async def _watch(self, client: Redis) -> None:
        """One watchdog in place of a timer for each round trip."""
        while True:
            await asyncio.sleep(1)
            if self._busy_since and time.monotonic() - self._busy_since > _TIMEOUT:
                raise TimeoutError
            async with asyncio.timeout(_TIMEOUT):
                await self._measure(client)
            # Keeps an idle subscription alive through firewalls.
            self.post("PUBLISH", self._prefix, "")

    async def _measure(self, client: Redis) -> None:
        info = await client.info()
        if info.get("role") == "slave":
            raise RedisError("it is a read-only replica")
        seconds, micros = await client.time()
        self._clock_offset = seconds + micros / 1e6 - time.monotonic()
        self._memory_used = info["used_memory"] / info["maxmemory"] if info.get("maxmemory") else 0.0


def _fail(batch: _Batch, cause: str = "the connection to Redis was lost") -> None:
    for _, reply in batch:
        if reply is not None and not reply.done():
            reply.set_exception(StoreUnavailable(cause))
