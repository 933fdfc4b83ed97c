"""Keeps an operator's overlay with its operation when an import renames the tool, or drops it and brings it back."""

from collections.abc import Mapping, Sequence

import msgspec

from agent_reach.v1.tool_pb2 import SecurityLevel
from reach_server import jsontext
from reach_server.catalog import versions
from reach_server.catalog.catalog import Catalog, Submission
from reach_server.catalog.tool import Tool
from reach_server.store.mirror import Mirror, Rows


class _Gone(msgspec.Struct):
    operation: str
    claimed: int


class Succession:
    def __init__(self, state: Mirror, catalog: Catalog) -> None:
        self._catalog = catalog
        self._table = state.table("dropped", self._apply)
        self._gone: dict[str, _Gone] = {}

    async def remember(self, dropped: Sequence[Tool]) -> None:
        """Note what each overlay was set for."""
        await self._table.put(
            {
                tool.name: msgspec.json.encode(
                    _Gone(_operation(tool.upstream, tool.binding), versions.claim_of(tool.record.versions[0]))
                )
                for tool in dropped
                if tool.record.overlay_json
            }
        )

    async def hand_on(self, upstream: str, submissions: Sequence[Submission], actor: str) -> list[str]:
        """Have the overlays wait under their new names. Returns the old names, for `forget`."""
        new = [each for each in submissions if each.definition.name not in self._catalog.tools]
        if not (new and self._gone):
            return []
        overlays, by_operation = self._catalog.overlays, {gone.operation: name for name, gone in self._gone.items()}
        waiting, settled = {}, []
        for each in new:
            name = each.definition.name
            old = name if name in overlays else by_operation.get(_operation(upstream, each.binding), "")
            if old in self._gone and old in overlays:
                was = SecurityLevel.ValueType(self._gone[old].claimed)
                claimed = versions.claimed_level(each.definition, each.binding)
                waiting[name] = versions.kept_up(overlays[old], was, claimed)
                settled.append(old)
        await self._catalog.set_overlays(waiting, actor, replace=True)
        return settled

    async def forget(self, names: Sequence[str]) -> None:
        await self._table.put({name: None for name in names if name in self._gone})

    def _apply(self, rows: Rows) -> None:
        for name, row in rows.items():
            if row:
                self._gone[name] = msgspec.json.decode(row, type=_Gone)
            else:
                del self._gone[name]


def _operation(upstream: str, binding: Mapping[str, str]) -> str:
    """A method and path, or an MCP server's own name for the tool."""
    return jsontext.digest(upstream, [binding.get(part) for part in ("method", "path", "name")])
