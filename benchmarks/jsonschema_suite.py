"""Run the JSON Schema Test Suite through a real server's Register and Execute.

    python benchmarks/jsonschema_suite.py SUITE

SUITE holds the folders draft2020-12 and draft7 of json-schema-org/JSON-Schema-Test-Suite. A tool's arguments are an
object, so each schema becomes that of one required parameter. The exit code is 1 if a difference has no known cause.
"""

import json
import sys
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import click

import reach_server
from agent_reach import Reach
from agent_reach.v1.call_pb2 import STATUS_INVALID_ARGUMENTS, STATUS_UNAVAILABLE
from agent_reach.v1.catalog_service_pb2 import RegisterRequest
from agent_reach.v1.gateway_service_pb2 import ExecuteRequest
from agent_reach.v1.tool_pb2 import SECURITY_LEVEL_READONLY, ToolDefinition

DRAFTS = {
    "draft2020-12": "https://json-schema.org/draft/2020-12/schema",
    "draft7": "http://json-schema.org/draft-07/schema#",
}
AGREES, UNEXPLAINED = "agrees", "UNEXPLAINED"


def as_parameters(schema: Any, dialect: str) -> dict[str, Any]:
    """With an `$id` of its own, the schema's references mean what they did at the root."""
    if isinstance(schema, dict) and "$ref" in schema and dialect == DRAFTS["draft7"]:
        # Draft 7 ignores whatever stands beside a reference, an `$id` too.
        schema = {"allOf": [{"$ref": schema["$ref"]}], "definitions": schema.get("definitions", {})}
    if isinstance(schema, dict):
        schema = {"$id": "https://suite.invalid/case"} | schema
    return {"$schema": dialect, "type": "object", "properties": {"value": schema}, "required": ["value"]}


def verdicts(reach: Reach, name: str, group: dict[str, Any], dialect: str) -> Iterator[tuple[str, str]]:
    parameters = json.dumps(as_parameters(group["schema"], dialect))
    tool = ToolDefinition(name=name, parameters_json=parameters, security_level=SECURITY_LEVEL_READONLY)
    [registration] = reach.rpc(RegisterRequest(tools=[tool])).registrations
    for case in group["tests"]:
        if registration.error:
            yield "refused: remote reference" if "is remote" in registration.error else UNEXPLAINED, registration.error
            continue
        done = reach.rpc(ExecuteRequest(tool=name, arguments_json=json.dumps({"value": case["data"]})))
        # Nobody hosts the tool, so a call that passes validation ends as unavailable.
        passed = done.status == STATUS_UNAVAILABLE
        if done.status not in (STATUS_UNAVAILABLE, STATUS_INVALID_ARGUMENTS):
            verdict = UNEXPLAINED
        elif passed and done.repaired:
            verdict = UNEXPLAINED if case["valid"] else "invalid, then repaired"
        elif passed == case["valid"]:
            verdict = AGREES
        else:
            custom = isinstance(group["schema"], dict) and group["schema"].get("$schema", dialect) != dialect
            verdict = "remote metaschema not read" if custom else UNEXPLAINED
        yield verdict, f"{case['description']}: {json.dumps(case['data']):.60}"


@click.command(help=__doc__)
@click.argument("suite", type=click.Path(exists=True, file_okay=False, path_type=Path))
def main(suite: Path) -> None:
    totals: Counter[tuple[str, str]] = Counter()
    with reach_server.embedded() as reach:
        for draft, dialect in DRAFTS.items():
            for file in sorted((suite / draft).glob("*.json")):
                for number, group in enumerate(json.loads(file.read_bytes())):
                    found = list(verdicts(reach, f"{draft}.{file.stem}.{number}", group, dialect))
                    totals.update((draft, verdict) for verdict, _ in found)
                    for verdict, detail in dict.fromkeys(found):
                        if verdict != AGREES:
                            print(f"{verdict} | {draft}/{file.name} | {group['description']} | {detail}")
    if not totals:
        raise click.ClickException(f"{suite} has no tests under {' or '.join(DRAFTS)}")
    for (draft, verdict), count in sorted(totals.items()):
        print(f"{draft:14}{count:6}  {verdict}")
    sys.exit(any(verdict == UNEXPLAINED for _, verdict in totals))


if __name__ == "__main__":
    main()
