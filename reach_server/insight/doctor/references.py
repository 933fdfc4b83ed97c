"""Names in definitions and in the policy that lead nowhere."""

from collections.abc import Iterator, Mapping, Sequence

from reach_server.catalog.tool import Tool
from reach_server.insight.doctor.checks import Case
from reach_server.settings.policy import Policy


def of_tools(tools: Sequence[Tool], catalog: Mapping[str, Tool], policy: Policy) -> Iterator[Case]:
    for tool in tools:
        for rule in tool.definition.ownership:
            if not (lookup := catalog.get(rule.lookup_tool)) or lookup.writes or not lookup.enabled:
                fault = f"its ownership lookup {rule.lookup_tool!r:.130} is not an enabled, read-only tool"
                yield Case("broken_reference", [tool.name], f"Every call of {tool.name} is refused: {fault}.")
        for name in tool.definition.preconditions:
            if name != "signed_in" and name not in policy.preconditions:
                fault = f"the policy does not define its precondition {name!r:.130}"
                yield Case("broken_reference", [tool.name], f"Every call of {tool.name} is refused: {fault}.")


def of_policy(catalog: Mapping[str, Tool], policy: Policy) -> Iterator[Case]:
    named = {rule.tool: "A rule" for rule in policy.rules} | {policy.human_queue or "": "The human queue"}
    for name, what in named.items():
        if name and name not in catalog:
            yield Case("broken_reference", [], f"{what} names {name!r}, which is not in the catalogue.")
    for sentence in policy.dead_ends(catalog.values()):
        yield Case("broken_reference", [], sentence)
