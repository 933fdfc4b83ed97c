"""Finds the invalid calls that a later call made right, whichever replicas took the two."""

import asyncio
import time

from agent_reach.v1 import call_pb2
from agent_reach.v1.call_pb2 import CallRecord
from reach_server import jsontext
from reach_server.insight.aggregates import READ_AT_ONCE
from reach_server.insight.periods import micros
from reach_server.store.store import Store

_WITHIN = 600
# A valid call waits this long for word of an invalid one that another replica has yet to flush.
_VALID_KEPT = 15
_MOST_INVALID, _MOST_VALID = 5_000, 50_000

_Attempt = tuple[str, ...]
"""Tool, caller, user and session."""


class Repairs:
    """Invalid calls go to a stream that every replica reads. Valid ones, the many, never leave memory."""

    def __init__(self, store: Store) -> None:
        self._store, self._key = store, store.key("report", "invalid")
        self._read_to = b"0"
        self._invalid: dict[bytes, tuple[float, _Attempt]] = {}
        self._valid: dict[_Attempt, float] = {}
        self._valid_before: dict[_Attempt, float] = {}
        self._turned = time.monotonic()

    def call(self, call: CallRecord) -> None:
        if call.status == call_pb2.STATUS_NOT_FOUND or call.replay_of or call.resolved_by:
            return
        at, attempt = micros(call.start_time) / 1e6, (call.tool, call.caller, call.user_id, call.session_id)
        if call.status == call_pb2.STATUS_INVALID_ARGUMENTS:
            entry = jsontext.dumps([at, attempt])
            self._store.post("XADD", self._key, "MAXLEN", "~", _MOST_INVALID, "*", "call", entry)
            self._store.post("EXPIRE", self._key, _WITHIN + _VALID_KEPT)
        elif len(self._valid) < _MOST_VALID:
            self._valid[attempt] = at

    async def made_right(self) -> list[tuple[int, str]]:
        """The time and tool of each invalid call that is newly made right. Only one replica gets each."""
        if time.monotonic() - self._turned > _VALID_KEPT:
            self._valid_before, self._valid, self._turned = self._valid, {}, time.monotonic()
        if not (self._valid or self._valid_before):
            return []
        await self._read()
        followed = {}
        for entry, (at, attempt) in list(self._invalid.items()):
            later = self._valid.get(attempt) or self._valid_before.get(attempt, 0)
            if at < later <= at + _WITHIN:
                followed[entry] = int(at), attempt[0]
            if entry in followed or at < time.time() - _WITHIN - _VALID_KEPT or len(self._invalid) > _MOST_INVALID:
                del self._invalid[entry]
        claims = await asyncio.gather(*(self._store.call("XDEL", self._key, entry) for entry in followed))
        return [call for call, claimed in zip(followed.values(), claims, strict=True) if claimed]

    async def _read(self) -> None:
        while entries := await self._store.call("XRANGE", self._key, b"(" + self._read_to, "+", "COUNT", READ_AT_ONCE):
            for self._read_to, (_, text) in entries:
                at, attempt = jsontext.loads(text)
                self._invalid[self._read_to] = at, tuple(attempt)
            if len(entries) < READ_AT_ONCE:
                return
