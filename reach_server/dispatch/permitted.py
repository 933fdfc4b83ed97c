"""The tools that each caller may be offered."""

import asyncio
from collections import OrderedDict
from collections.abc import Callable, Collection, Hashable, Iterable, Mapping

from reach_server.access.caller import Caller
from reach_server.catalog.catalog import Catalog
from reach_server.catalog.tool import Tool
from reach_server.dispatch.recall import Recall

Runnable = Callable[[Tool], Tool]
"""The version that a call would reach now."""

_MOST_SETS = 256


class Permitted:
    """Shared by all callers of one scope that ask for the same domains."""

    def __init__(
        self, catalog: Catalog, recall: Recall, runnable: Runnable, caller: Caller, domains: frozenset[str]
    ) -> None:
        def allows(tool: Tool) -> bool:
            return (not domains or tool.domain in domains) and caller.may_use(tool)

        self._catalog, self._runnable, self._allows = catalog, runnable, allows
        self.enabled = recall.subset(lambda tool: tool.enabled and allows(tool))
        self.disabled = recall.subset(lambda tool: not tool.enabled and allows(tool))
        self.change_in_bytes = 0
        self.first_bytes = asyncio.get_running_loop().run_in_executor(None, self.size, list(catalog.tools.values()))

    def get(self, name: str) -> Tool | None:
        """By its own or its exported name. It asks the catalogue, which the index can trail by a moment."""
        tool = self._catalog.find(name)
        if not (tool and tool.enabled and self._allows(tool)):
            return None
        # A model must be shown the schema that its call will be checked against.
        hosted = self._runnable(tool)
        return tool if hosted is tool or hosted.parameters_json == tool.parameters_json else hosted

    def is_disabled(self, name: str) -> bool:
        return name in self._catalog.tools and self.disabled.admits(self._catalog.tools[name])

    def size(self, tools: Iterable[Tool | None]) -> int:
        return sum(tool.prompt_bytes for tool in tools if tool and tool.enabled and self._allows(tool))

    async def prompt_bytes(self) -> int:
        """What a prompt with every one of these tools would take."""
        if not self.first_bytes.done():
            await asyncio.shield(self.first_bytes)
        return self.first_bytes.result() + self.change_in_bytes


class PermittedSets:
    """Only a scope's first request reads the whole catalogue. After that a change costs its own size."""

    def __init__(self, catalog: Catalog, recall: Recall, runnable: Runnable) -> None:
        self._catalog, self._recall, self._runnable = catalog, recall, runnable
        self._sets: OrderedDict[Hashable, Permitted] = OrderedDict()

    def of(self, caller: Caller, domains: Collection[str] = ()) -> Permitted:
        key = (caller.scope, wanted := frozenset(domains))
        if key not in self._sets:
            self._sets[key] = Permitted(self._catalog, self._recall, self._runnable, caller, wanted)
            if len(self._sets) > _MOST_SETS:
                self._sets.popitem(last=False)
        self._sets.move_to_end(key)
        return self._sets[key]

    def changed(self, before: Mapping[str, Tool | None], after: Mapping[str, Tool | None]) -> None:
        for permitted in self._sets.values():
            permitted.change_in_bytes += permitted.size(after.values()) - permitted.size(before.values())
