import pytest

import reach_server
from agent_reach import AccessDenied, Conflict, InvalidRequest, NotFound
from agent_reach.plain import from_plain
from agent_reach.v1 import catalog_service_pb2 as pb
from agent_reach.v1.tool_pb2 import ToolDefinition
from reach_server import errors
from reach_server.catalog.definition import check_definition

SCHEMA = {"type": "object", "properties": {"order_id": {"type": "string"}}}
LINES = {
    "type": "object",
    "properties": {"lines": {"type": "array", "items": {"$ref": "#/$defs/line"}}},
    "$defs": {"line": {"properties": {"id": {}}}},
}
TRACK = {"name": "track", "description": "Track a parcel", "parameters": SCHEMA, "security_level": "readonly"}


def overlay(reach, name, **fields):
    reach.rpc(from_plain(pb.SetOverlayRequest, {"name": name, "fields": fields}))


def outcomes(reach, *tools):
    return [one.outcome for one in reach.register(tools)]


def level(reach):
    return reach.get_tool("track").definition.security_level


def test_register_reports_on_each_tool_and_is_repeatable(reach):
    bad = {"name": "bad", "parameters": {"type": "object", "properties": {"city": {"type": "strng"}}}}
    first = reach.register([TRACK, bad, {"name": "has space"}, TRACK])
    assert [one.outcome for one in first] == ["created", "refused", "refused", "refused"]
    assert "city" in first[1].error
    assert "twice" in first[3].error
    assert outcomes(reach, TRACK) == ["unchanged"]
    assert outcomes(reach, TRACK | {"owner": "logistics"}) == ["updated"]
    assert [kept.definition.owner for kept in reach.get_tool("track").versions] == ["logistics", ""]


@pytest.mark.parametrize(
    ("fields", "named"),
    [
        ({"dedupe_on": ["orderid"]}, "dedupe_on"),
        ({"dedupe_on": ["lines.number"], "parameters": LINES}, "has no field 'number'; it has: id"),
        ({"bound_parameters": {"user": "user.id"}}, "bound_parameters"),
        ({"bound_parameters": {"order_id": "id"}}, "user.id"),
        ({"ownership": [{"argument": "order_id"}]}, "lookup_tool"),
        ({"probe": {"arguments": {"order_id": 1}}}, "probe"),
        ({"timeout_ms": -1}, "timeout_ms"),
        ({"description": "x" * 40_000}, "32,768"),
        ({"agent": {"not_for": ["x"]}}, "agent"),
        ({"kind": "agent", "agent": {"trust_level": "write"}}, "cannot be readonly"),
    ],
)
def test_a_field_that_cannot_work_is_refused_by_name(fields, named):
    with pytest.raises(errors.InvalidRequest, match=named):
        check_definition(from_plain(ToolDefinition, TRACK | fields))


def test_each_change_shows_in_the_next_dispatch(reach):
    def best(query):
        return [candidate.name for candidate in reach.dispatch(query).candidates][:1]

    weather = {"name": "sky", "description": "Weather forecast for a city", "security_level": "readonly"}
    reach.register([TRACK, weather])
    assert best("will it rain in Oslo") == ["sky"]
    reach.register([weather | {"description": "Exchange rates of currencies"}])
    assert best("convert dollars to another currency") == ["sky"]
    overlay(reach, "track", description="Book a meeting room")
    assert best("reserve a room for our meeting") == ["track"]
    reach.disable_tool("track")
    assert best("reserve a room for our meeting") != ["track"]
    reach.enable_tool("track")
    assert best("reserve a room for our meeting") == ["track"]
    reach.delete_tool("track")
    assert best("reserve a room for our meeting") != ["track"]


def test_a_tool_belongs_to_its_service_whichever_key_that_service_holds(server):
    old, new, rival = (server.client(server.key(name, "service")) for name in ("depot", "depot", "rival"))
    assert outcomes(old, TRACK) == ["created"]
    assert outcomes(new, TRACK | {"owner": "x"}) == ["updated"]
    (refusal,) = rival.register([TRACK])
    assert "'depot'" in refusal.error
    assert "'rival'" in refusal.error
    assert rival.list_tools() == []
    limited = server.client(server.key("hr", "service", domains=["hr"]))
    assert outcomes(limited, {"name": "a", "domain": "hr"}, {"name": "b", "domain": "money"}) == ["created", "refused"]


def test_an_overlay_survives_registration_and_cannot_change_the_shape(reach):
    reach.register([TRACK])
    overlay(reach, "track", description="Where is it?", timeout_ms=800, parameter_descriptions={"order_id": "SO-…"})
    reach.register([TRACK | {"description": "v2", "owner": "depot"}])
    shown = reach.get_tool("track").definition
    assert (shown.description, shown.timeout_ms, shown.owner) == ("Where is it?", 800, "depot")
    assert shown.parameters["properties"]["order_id"] == {"type": "string", "description": "SO-…"}
    overlay(reach, "track", description=None)
    assert reach.get_tool("track").definition.description == "v2"
    for fields, cause in [({"parameters": {}}, "cannot set"), ({"descripton": "x"}, "did you mean 'description'")]:
        with pytest.raises(InvalidRequest, match=cause):
            overlay(reach, "track", **fields)


def test_a_new_version_cannot_slip_out_from_under_an_operators_safeguard(reach):
    reach.register([TRACK])
    overlay(reach, "track", bound_parameters={"order_id": "user.id"})
    (refusal,) = reach.register([TRACK | {"parameters": {"type": "object", "properties": {"id": {}}}}])
    assert "overlay" in refusal.error


def test_an_overlay_can_wait_for_its_tool(server, reach):
    server.run(server.parts.catalog.set_overlays({"track": {"security_level": "sensitive"}}, "test", replace=True))
    reach.register([TRACK])
    assert level(reach) == "sensitive"


def test_a_lowered_level_waits_for_an_admin_and_is_audited(server, reach):
    reach.register([TRACK | {"security_level": "sensitive"}])
    reach.register([TRACK | {"security_level": None}])
    (lowered,) = reach.register([TRACK])
    assert (lowered.warnings[0].check, level(reach)) == ("level_held", "sensitive")
    assert reach.rpc(pb.ListChangesRequest(subject="track")).changes[0].action == "level_held"
    with pytest.raises(AccessDenied):
        server.client(server.key("olga", "operator")).rpc(pb.AcceptLevelRequest(name="track"))
    assert server.cli("tools", "accept-level", "track").exit_code == 0
    assert level(reach) == "readonly"
    with pytest.raises(Conflict):
        reach.rpc(pb.AcceptLevelRequest(name="track"))
    reach.register([TRACK | {"security_level": "write"}])
    assert level(reach) == "write"


def test_a_raised_level_overtakes_a_lower_one_in_an_overlay(reach):
    reach.register([TRACK | {"security_level": "write"}])
    overlay(reach, "track", security_level="readonly", owner="ops")
    reach.register([TRACK | {"security_level": "write", "description": "Reworded"}])
    assert level(reach) == "readonly"
    reach.register([TRACK | {"security_level": "sensitive"}])
    assert (level(reach), reach.get_tool("track").definition.owner) == ("sensitive", "ops")
    assert "rose to sensitive" in reach.rpc(pb.ListChangesRequest(subject="track")).changes[0].detail


def test_a_level_that_was_left_out_can_be_declared(reach):
    reach.register([TRACK | {"security_level": None}])
    reach.register([TRACK])
    assert level(reach) == "readonly"


def test_an_owner_and_a_domain_can_be_required(serve):
    with serve({"catalog": {"require_owner": True, "require_domain": True}}) as server:
        tools = [{"name": "a", "domain": "d"}, {"name": "b", "owner": "o"}, {"name": "c", "owner": "o", "domain": "d"}]
        assert [one.error.partition(":")[0] for one in server.client().register(tools)] == ["owner", "domain", ""]


def test_listing_is_paged_filtered_and_limited_to_a_viewers_domains(server, reach):
    reach.register([{"name": f"t{n}", "description": f"Tool {n}", "domain": "ab"[n % 2]} for n in range(7)])
    request, pages = pb.ListToolsRequest(page_size=3), []
    while not pages or request.page_token:
        page = reach.rpc(request)
        pages.append([tool.definition.name for tool in page.tools])
        assert page.total == 7
        request.page_token = page.next_page_token
    assert pages == [["t0", "t1", "t2"], ["t3", "t4", "t5"], ["t6"]]
    assert [tool.name for tool in reach.list_tools(search="TOOL 4")] == ["t4"]
    operator = server.client(server.key("olga", "operator", domains=["b"]))
    assert [tool.name for tool in operator.list_tools()] == ["t1", "t3", "t5"]
    with pytest.raises(NotFound):
        operator.disable_tool("t0")
    with pytest.raises(AccessDenied):
        overlay(operator, "t1", domain="a")


def test_the_catalogue_outlasts_a_restart(tmp_path):
    folder = tmp_path / ("deep" * 30)  # Too long for a Unix socket's path.
    with reach_server.embedded(folder) as reach:
        reach.register([TRACK, {"name": "gone"}])
        overlay(reach, "track", aliases=["包裹到哪了"])
        reach.delete_tool("gone")
    with reach_server.embedded(folder) as reach:
        assert [tool.name for tool in reach.list_tools()] == ["track"]
        assert reach.dispatch("包裹到哪了").selected_tool == "track"
