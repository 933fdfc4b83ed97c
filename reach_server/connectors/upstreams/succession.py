"""Keeps an operator's overlay with its operation when an import renames the tool, or drops it and brings it back."""

from collections.abc import Mapping, Sequence

import msgspec

from agent_reach.v1.tool_pb2 import SecurityLevel
from reach_server import jsontext
from reach_server.catalog import versions
from reach_server.catalog.catalog import Catalog, Submission
from reach_server.catalog.tool import Tool
from reach_server.store.mirror import Mirror, Rows


class _Past(msgspec.Struct):
    """What an overlay was set for."""

    operation: str
    claimed: int

    @classmethod
    def of(cls, tool: Tool) -> "_Past":
        return cls(_operation(tool.upstream, tool.binding), versions.claim_of(tool.record.versions[0]))


class Succession:
    def __init__(self, state: Mirror, catalog: Catalog) -> None:
        self._catalog = catalog
        self._table = state.table("dropped", self._apply)
        self._dropped: dict[str, _Past] = {}

    async def hand_on(
        self, upstream: str, tools: Sequence[Tool], submissions: Sequence[Submission], actor: str
    ) -> None:
        """Before the submissions are registered: have each overlay wait under the name that its operation will have."""
        was = {tool.name: _Past.of(tool) for tool in tools}
        now = {each.definition.name: _operation(upstream, each.binding) for each in submissions}
        past = {name: old for name, old in self._dropped.items() if name not in self._catalog.tools}
        past |= {name: old for name, old in was.items() if old.operation != now.get(name)}
        if not past:
            return
        overlays, names = self._catalog.overlays, {old.operation: name for name, old in past.items()}
        changed = [name for name in now if name in past or name not in was]
        heirs = {name: names[now[name]] for name in changed if now[name] in names}
        taken = set(heirs.values())
        returning = past.keys() - was.keys() - heirs.keys() - taken
        heirs |= {name: name for name in changed if name in returning}
        waiting: dict[str, object] = {name: {} for name in {*heirs, *taken} if name in overlays}
        for each in submissions:
            if (old := heirs.get(each.definition.name, "")) in overlays:
                claimed = versions.claimed_level(each.definition, each.binding)
                raised = versions.kept_up(overlays[old], SecurityLevel.ValueType(past[old].claimed), claimed)
                waiting[each.definition.name] = raised
        # A name that passes to or from another operation starts afresh.
        await self._catalog.delete([name for name in was if name in heirs or name in taken], actor)
        await self._catalog.set_overlays(waiting, actor, replace=True)
        await self._table.put({name: None for name in {*now, *taken} if name in self._dropped})

    async def remember(self, dropped: Sequence[Tool]) -> None:
        await self._table.put({t.name: msgspec.json.encode(_Past.of(t)) for t in dropped if t.record.overlay_json})

    def _apply(self, rows: Rows) -> None:
        for name, row in rows.items():
            if row:
                self._dropped[name] = msgspec.json.decode(row, type=_Past)
            else:
                del self._dropped[name]


def _operation(upstream: str, binding: Mapping[str, str]) -> str:
    """A method and path, or an MCP server's own name for the tool."""
    return jsontext.digest(upstream, [binding.get(part) for part in ("method", "path", "name")])
