import json

import pytest

import agent_reach
from agent_reach.plain import from_plain, to_plain
from agent_reach.v1 import report_service_pb2 as pb
from agent_reach.v1.catalog_service_pb2 import EnableToolRequest, GetToolRequest
from agent_reach.v1.dispatch_service_pb2 import GetDispatchRequest
from tests.insight.traffic import call, definition, dispatch, feedback, play
from tests.support import wait_until

TRACK = definition("order_track", description="Use when the user asks where a parcel is.")
INVOICE = definition("invoice_send", description="Use when the user wants an invoice by mail.", domain="billing")


def doctor(reach, **request):
    return to_plain(reach.rpc(from_plain(pb.DoctorRequest, request)))


def suggested(reach, kind):
    return [suggestion for suggestion in doctor(reach)["suggestions"] if suggestion["kind"] == kind]


def taught(query, count, offered="invoice_send", needed="order_track"):
    return [feedback(dispatch(f"{query} {number}", offered), tool=needed) for number in range(count)]


def test_register_warns_of_what_doctor_finds(server, reach):
    assert server.cli("doctor").output == "Examined 0 tools. Nothing is wrong.\n"
    (registered,) = reach.register([{"name": "poor", "description": "Gets it"}])
    findings = doctor(reach)["findings"]
    assert [finding["check"] for finding in findings] == ["no_level", "short_description", "no_owner", "no_domain"]
    assert {warning.message for warning in registered.warnings} == {finding["message"] for finding in findings}


def test_findings_are_ranked_by_gravity_then_traffic_and_keep_to_a_viewers_domains(serve):
    with serve({"reach_policy": {"rules": [{"tool": "gone", "keywords": "x"}]}}) as server:
        reach = server.client()
        copy = TRACK | {"name": "parcel_locate", "domain": "billing", "owner": None, "preconditions": ["vip"]}
        reach.register([TRACK, INVOICE | {"owner": None}, copy])
        play(server, [*taught("waybill", 3), call("parcel_locate")])
        assert [(finding["check"], finding["tools"]) for finding in doctor(reach)["findings"]] == [
            ("broken_reference", ["parcel_locate"]),
            ("broken_reference", []),
            ("confused_in_traffic", ["order_track", "invoice_send"]),
            ("duplicate", ["order_track", "parcel_locate"]),
            ("no_owner", ["parcel_locate", "invoice_send"]),
        ]
        about_one = doctor(reach, tool="order_track")["findings"]
        assert [finding["check"] for finding in about_one] == ["confused_in_traffic", "duplicate"]
        seen = json.dumps(doctor(server.client(server.key("v", "viewer", domains=["billing"]))))
        assert "parcel_locate" in seen
        assert "order_track" not in seen
        assert "gone" not in seen
        assert server.cli("doctor").exit_code == 1


def test_a_rule_mined_from_real_feedback_decides_the_next_request_once_accepted(server, reach):
    reach.register([TRACK, INVOICE])
    for number in range(8):
        for query, name in ((f"zorblat {number}", "order_track"), (f"{number}", "invoice_send")):
            reach.feedback(reach.dispatch(query, user=f"u{number}").dispatch_id, tool=name)
    (rule,) = suggested(reach, "rule")
    assert (rule["tool"], rule["phrase"], rule["support"], rule["precision"]) == ("order_track", "zorblat", 8, 1)
    assert rule["id"] in server.cli("doctor").output
    with pytest.raises(agent_reach.AccessDenied):
        server.client(server.key("op", "operator")).rpc(pb.AcceptSuggestionsRequest(ids=[rule["id"]]))

    assert server.cli("doctor", "accept", rule["id"]).exit_code == 0
    found = reach.dispatch("any news of the zorblat?")
    assert (found.selected_tool, found.layer) == ("order_track", "rule")
    assert not suggested(reach, "rule")
    assert "in force already" in server.cli("doctor", "accept", rule["id"]).output


def test_an_operator_accepts_an_alias_and_a_timeout_in_their_own_domain_only(server, reach):
    reach.register([TRACK | {"aliases": ["my parcel"]}, INVOICE])
    quick = [call("order_track", tool_duration_ms=20, ago=-1) for _ in range(100)]
    play(server, [*taught("waybill", 3), *taught("", 5, needed="invoice_send"), *quick])
    request = pb.AcceptSuggestionsRequest(ids=[suggestion["id"] for suggestion in doctor(reach)["suggestions"]])
    with pytest.raises(agent_reach.NotFound):
        server.client(server.key("other", "operator", domains=["billing"])).rpc(request)
    server.client(server.key("own", "operator", domains=["shop"])).rpc(request)
    in_force = to_plain(reach.rpc(GetToolRequest(name="order_track")).tool.definition)
    assert (in_force["aliases"], in_force["timeout_ms"]) == (["my parcel", "waybill"], 1000)


def test_a_read_shows_the_right_tool_but_an_unconfirmed_write_or_a_failed_task_does_not(server, reach):
    reach.register([TRACK])
    asked = [dispatch("q", "order_track") for _ in range(5)]
    ways = [{}, {"write": True, "confirmation_id": "c"}, {"write": True}, {"caller": "stranger"}, {}]
    calls = [call("order_track", dispatch_id=about.id, **way) for about, way in zip(asked, ways, strict=True)]
    play(server, [*asked, *calls, feedback(asked[-1], outcome="failed")])
    assert doctor(reach)["samples"] == 2


def test_a_zombie_is_listed_disabled_watched_and_deleted(serve, monkeypatch):
    with serve() as server:
        reach, now, days_on = server.client(), server.parts.store.now, [0]
        monkeypatch.setattr(server.parts.store, "now", lambda: now() + days_on[0] * 86400)
        owned = {"argument": "id", "lookup_tool": "lookup", "owner_field": "user"}
        used = definition("used", ownership=[owned], parameters={"type": "object", "properties": {"id": {}}})
        reach.register([TRACK, INVOICE, definition("asked_by_name"), used, definition("lookup")])

        def stages():
            return {zombie["tool"]: zombie["stage"] for zombie in doctor(reach)["zombies"]}

        assert stages() == {}
        days_on[0] = 31
        play(server, [call("used", ago=-31 * 86400), call("invoice_send")])
        assert stages() == dict.fromkeys(["asked_by_name", "invoice_send", "order_track"], "idle")
        assert "invoice_send ann" in " ".join(server.cli("doctor", "zombies").output.split())
        assert "used is not a zombie" in server.cli("doctor", "disable", "order_track", "used").output
        assert "disabled and watched first" in server.cli("doctor", "delete", "order_track").output

        server.cli("doctor", "disable", "--all")
        assert set(stages().values()) == {"watched"}
        assert "watch is not over" in server.cli("doctor", "delete", "invoice_send").output
        assert reach.execute("asked_by_name", {}).status == "not_found"
        play(server, [dispatch("my parcel", ago=-31 * 86400 - 60, disabled_matches=["order_track"])])
        days_on[0] = 39
        assert stages() == {"asked_by_name": "wanted", "order_track": "wanted", "invoice_send": "deletable"}
        with pytest.raises(agent_reach.AccessDenied):
            server.client(server.key("op", "operator")).rpc(pb.DeleteZombiesRequest(all=True))
        assert server.cli("doctor", "delete", "--all").output == "Deleted: invoice_send\n"
        reach.rpc(EnableToolRequest(name="order_track"))
        assert stages() == {"asked_by_name": "wanted"}


def test_a_real_request_for_a_disabled_zombie_is_noticed(serve):
    with serve({"insight": {"zombie_idle_days": 1e-6}}) as server:
        reach = server.client()
        reach.register([TRACK])
        wait_until(lambda: reach.rpc(pb.DisableZombiesRequest(all=True)).tools)
        assert not reach.dispatch("where is my parcel?").candidates
        assert [zombie["stage"] for zombie in doctor(reach)["zombies"]] == ["wanted"]


def test_a_safeguard_that_covers_no_tool_is_a_broken_reference(serve):
    rules = [{"name": "a", "tools": ["order_*", "ordr_cancel"]}, {"name": "b", "domains": "finanse"}]
    with serve({"reach_policy": {"policies": rules}}) as server:
        server.client().register([TRACK])
        said = server.cli("doctor", "--check", "broken_reference").stdout
        assert "'ordr_cancel'" in said and "'finanse'" in said and "order_*" not in said


def test_no_rule_is_mined_from_replies_that_lean_on_an_earlier_turn(server, reach):
    reach.register([TRACK, INVOICE])
    asked = [dispatch(f"yep {number}", "invoice_send", follow_up=True) for number in range(9)]
    play(server, [*(feedback(one, tool="order_track") for one in asked), *taught("", 9, needed="invoice_send")])
    assert "yep" not in [suggestion["phrase"] for suggestion in suggested(reach, "rule")]


def test_a_rule_asks_for_a_disabled_tool_too(serve):
    with serve({"reach_policy": {"rules": [{"tool": "order_track", "keywords": "zorblat"}]}}) as server:
        (reach := server.client()).register([TRACK | {"enabled": False}])
        request = GetDispatchRequest(dispatch_id=reach.dispatch("zorblat").dispatch_id)
        assert reach.rpc(request).dispatch.disabled_matches == ["order_track"]
