"""How a tool's record changes. Nothing here touches Redis."""

import functools
from typing import Any

from google.protobuf.json_format import MessageToDict
from google.protobuf.timestamp_pb2 import Timestamp

from agent_reach.plain import enum_name, from_plain
from agent_reach.v1 import tool_pb2
from agent_reach.v1.tool_pb2 import SecurityLevel, ToolDefinition, ToolVersion
from reach_server import jsontext
from reach_server.catalog import overlay
from reach_server.catalog.definition import check_definition
from reach_server.catalog.tool import Tool, strictness
from reach_server.errors import InvalidRequest

_KEPT = 10


def version_of(definition: ToolDefinition, binding: Any = None) -> ToolVersion:
    """Check a definition and name it by its content."""
    checked = check_definition(definition)
    return ToolVersion(
        version=jsontext.digest(MessageToDict(checked), binding)[:16],
        definition=checked,
        binding_json="" if binding is None else jsontext.dumps(binding),
    )


def draft(definition: ToolDefinition, service: str = "") -> Tool:
    """A tool that is in no catalogue."""
    return created(version_of(definition), service, Timestamp())


def created(version: ToolVersion, service: str, now: Timestamp, overlay_json: str = "") -> Tool:
    record = tool_pb2.Tool(service=service, versions=[version], create_time=now, overlay_json=overlay_json)
    record.versions[0].register_time.CopyFrom(now)
    return _finished(record, now)


def updated(tool: Tool, version: ToolVersion, now: Timestamp, reviewed: bool = False) -> Tool:
    """`reviewed`: an admin has seen this version, with its overlay."""
    record = _with_version(tool, version, 0, now)
    if reviewed:
        return released(Tool(record), now)
    before, after = declared_level(tool), version.definition.security_level
    # A service may declare a level that it left out, as it could have at first. An upstream is not trusted so far.
    first_declaration = not before and not tool.upstream
    if before and not after:
        # Else sensitive, undeclared, readonly would be a way round in two steps.
        record.held_level = tool_pb2.SECURITY_LEVEL_SENSITIVE
    elif strictness(after) < strictness(before) and not first_declaration:
        record.held_level = before
    else:
        record.ClearField("held_level")
    if fields := overlay_of(tool):
        record.overlay_json = jsontext.dumps(kept_up(fields, claim_of(tool.record.versions[0]), claim_of(version)))
    return _finished(record, now)


def remembering(tool: Tool, version: ToolVersion, now: Timestamp) -> Tool:
    """The same tool, knowing one more old version that a host still runs."""
    return Tool(_with_version(tool, version, 1, now))


def overlaid(tool: Tool, fields: Any, now: Timestamp, *, replace: bool = False) -> Tool:
    record = _copy(tool)
    fields = overlay.patched({} if replace else overlay_of(tool), fields, record.versions[0].definition)
    record.overlay_json = jsontext.dumps(fields) if fields else ""
    return _finished(record, now)


def released(tool: Tool, now: Timestamp) -> Tool:
    record = _copy(tool)
    record.ClearField("held_level")
    return _finished(record, now)


@functools.lru_cache(maxsize=1024)
def as_of(tool: Tool, version: str) -> Tool | None:
    """The tool as an older host runs it, at no lower a level than today's. None if its overlay does not fit that."""
    if version == tool.version:
        return tool
    record = _with_version(tool, next(v for v in tool.record.versions if v.version == version), 0, Timestamp())
    record.held_level = max(tool.level, record.versions[0].definition.security_level, key=strictness)
    try:
        record = _finished(record, tool.record.update_time).record
    except InvalidRequest:
        return None
    record.definition.enabled, record.definition.domain = tool.enabled, tool.domain
    return Tool(record)


def overlay_of(tool: Tool) -> overlay.Overlay:
    fields: overlay.Overlay = jsontext.loads(tool.record.overlay_json or "{}")
    return fields


def declared_level(tool: Tool) -> SecurityLevel.ValueType:
    """The level in force before the overlay."""
    record = tool.record
    return record.held_level if record.HasField("held_level") else record.versions[0].definition.security_level


def suggested_level(binding: Any) -> SecurityLevel.ValueType:
    """What a tool's importer made of it, if anything."""
    name = (binding or {}).get("suggested_level") or "unspecified"
    return SecurityLevel.Value(f"SECURITY_LEVEL_{name.upper()}")


def claimed_level(definition: ToolDefinition, binding: Any) -> SecurityLevel.ValueType:
    """What a tool says of itself, whatever an operator has made of that."""
    return suggested_level(binding) or definition.security_level


def kept_up(fields: overlay.Overlay, was: SecurityLevel.ValueType, claimed: SecurityLevel.ValueType) -> overlay.Overlay:
    """An operator chose its level for what the tool did before. A read that has become a write must not be retried."""
    if claimed == was or "security_level" not in fields:
        return fields
    chosen = from_plain(ToolDefinition, {"security_level": fields["security_level"]}).security_level
    if strictness(claimed) <= strictness(chosen):
        return fields
    return fields | {"security_level": enum_name(SecurityLevel, strictness(claimed))}


def claim_of(version: ToolVersion) -> SecurityLevel.ValueType:
    return claimed_level(version.definition, jsontext.loads(version.binding_json or "null"))


def changed_fields(before: ToolVersion, after: ToolVersion) -> list[str]:
    old, new = (MessageToDict(v.definition, preserving_proto_field_name=True) for v in (before, after))
    old["binding"], new["binding"] = before.binding_json, after.binding_json
    return sorted(name.removesuffix("_json") for name in old | new if old.get(name) != new.get(name))


def _copy(tool: Tool) -> tool_pb2.Tool:
    record = tool_pb2.Tool()
    record.CopyFrom(tool.record)
    return record


def _with_version(tool: Tool, version: ToolVersion, place: int, now: Timestamp) -> tool_pb2.Tool:
    versions = [kept for kept in tool.record.versions if kept.version != version.version]
    versions.insert(place, version)
    record = _copy(tool)
    del record.versions[:]
    record.versions.extend(versions[:_KEPT])
    record.versions[place].register_time.CopyFrom(now)
    return record


def _finished(record: tool_pb2.Tool, now: Timestamp) -> Tool:
    """Work out the definition in force."""
    record.version = record.versions[0].version
    record.definition.CopyFrom(record.versions[0].definition)
    if record.HasField("held_level"):
        record.definition.security_level = record.held_level
    if record.overlay_json:
        record.definition.CopyFrom(overlay.applied(record.definition, jsontext.loads(record.overlay_json)))
    record.update_time.CopyFrom(now)
    tool = Tool(record)
    if tool.enabled:
        record.ClearField("disable_time")
    elif not record.HasField("disable_time"):
        record.disable_time.CopyFrom(now)
    return tool
