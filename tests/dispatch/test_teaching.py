import json
import uuid

import pytest

from agent_reach import AccessDenied, InvalidRequest, NotFound
from agent_reach.v1 import learning_service_pb2 as pb
from agent_reach.v1.report_service_pb2 import ReportRequest
from tests.dispatch.shop import SHOP, candidate, names, turn
from tests.support import wait_until

SLANG = "any goodies for a loyal shopper?"


def teach(reach, query, name, users=("ann", "bob", "cyd"), **options):
    for user in users:
        assert reach.feedback(reach.dispatch(query, user=user, **options).dispatch_id, tool=name)


def lessons(reach, name):
    return [(x.request or x.previous_tool, x.strong) for x in reach.rpc(pb.GetLearningRequest(tool=name)).lessons]


def test_feedback_teaches_until_learning_is_switched_off(shop):
    reach = shop.reach
    before = names(reach.dispatch(SLANG))
    assert before[:1] != ["weather_forecast"]
    teach(reach, SLANG, "weather_forecast")
    found = reach.dispatch("any goodies for a regular?")
    assert names(found)[0] == "weather_forecast" and "loyal" not in str(found.raw)
    shop.policy(learning=False)
    teach(reach, SLANG, "order_track")
    assert names(reach.dispatch(SLANG)) == before and lessons(reach, "order_track") == []


def test_feedback_counts_once_from_its_own_caller_for_a_permitted_tool(shop):
    agent = shop.client(shop.key("bot", "agent", domains=["orders"]))
    dispatch_id = agent.dispatch(SLANG, user="ann").dispatch_id
    another_user = shop.client(shop.key("bot", "agent", user="bob"))
    for client, name in [(shop.reach, "order_track"), (another_user, "order_track"), (agent, "coupon_list")]:
        with pytest.raises(NotFound):
            client.feedback(dispatch_id, tool=name)
    for fields in ({}, {"satisfaction": 5}):
        with pytest.raises(InvalidRequest):
            agent.feedback(dispatch_id, **fields)
    assert [agent.feedback(dispatch_id, tool=name) for name in ("order_track", "order_query")] == [True, False]
    assert (lessons(shop.reach, "order_track"), lessons(shop.reach, "order_query")) == ([(SLANG, True)], [])


def test_learning_does_not_weaken_the_guard(shop):
    teach(shop.reach, "退款规则是什么", "refund_submit")
    found = shop.reach.dispatch("退款规则是什么")
    assert names(found)[0] == "refund_policy" and candidate(found, "refund_submit").needs_confirmation


def test_a_follow_up_teaches_the_sequence_but_not_its_words(shop):
    teach(shop.reach, "那另一个呢", "order_track", ["ann"], history=turn("订单状态", "order_query"))
    assert lessons(shop.reach, "order_track") == [("order_query", False)]


def test_a_read_teaches_weakly_and_a_write_only_once_confirmed(shop):
    reach = shop.reach
    with shop.client() as host:

        @host.tool(security_level="readonly")
        def stock_level() -> int:
            """How many are in stock."""
            return 3

        @host.tool(security_level="write")
        def stock_reserve(count: int) -> str:
            """Reserve stock."""
            return "done"

        host.start()

        def run(query, name, arguments):
            call = {"user": "ann", "dispatch_id": reach.dispatch(query, user="ann").dispatch_id}
            if (done := reach.execute(name, arguments, **call)).status == "needs_confirmation":
                reach.confirm(done.confirmation_id, user="ann")
                done = reach.execute(name, arguments, confirmation_id=done.confirmation_id, **call)
            assert done.status == "ok"

        run("Reserve the stock", "stock_reserve", {"count": 1})
        run("Dibs on two kettles", "stock_reserve", {"count": 2})
        run("Got any kettles left?", "stock_level", {})
    assert wait_until(lambda: lessons(reach, "stock_level")) == [("Got any kettles left?", False)]
    assert wait_until(lambda: lessons(reach, "stock_reserve")) == [("Dibs on two kettles", True)]


def test_lessons_can_be_listed_erased_and_reset(shop):
    teach(shop.reach, SLANG, "coupon_list")
    teach(shop.reach, "where is my stuff", "order_track", ["ann"])

    def listed():
        return {t["name"]: t["users"] for t in json.loads(shop.cli("learning", "--json").stdout)["tools"]}

    assert listed() == {"coupon_list": 3, "order_track": 1}
    first = shop.reach.rpc(pb.ListLearningRequest(page_size=1))
    assert shop.reach.rpc(pb.ListLearningRequest(page_token=first.next_page_token)).tools[0].name == "order_track"
    assert SLANG in shop.cli("learning", "show", "coupon_list").stdout
    assert shop.cli("learning", "erase", "ann").stdout == "Lessons forgotten: 2.\n"
    assert listed() == {"coupon_list": 2}
    assert shop.cli("learning", "reset").exit_code == 2
    assert shop.cli("learning", "reset", "coupon_list").exit_code == 0 and listed() == {}


def test_erasing_a_user_takes_their_words_out_of_the_report_and_the_kept_feedback(server, reach):
    reach.register(SHOP)
    words = {"ann": "Who painted the ceiling of my chapel?", "bob": "How far away is Neptune?"}
    for user, query in words.items():
        reach.feedback(reach.dispatch(query, user=user, min_score=1).dispatch_id, tool="coupon_list")

    def kept():
        missing = {text for group in reach.rpc(ReportRequest()).missing for text in group.examples}
        return missing, {sample.query for sample in server.run(server.parts.insight.ledger.traffic.read()).samples}

    assert kept() == (set(words.values()), set(words.values()))
    reach.rpc(pb.EraseLearningRequest(user_id="ann"))
    assert kept() == ({words["bob"]}, {words["bob"]})


def test_an_operator_of_one_domain_reaches_no_other(shop):
    teach(shop.reach, SLANG, "coupon_list", ["ann"])
    operator = shop.client(shop.key("ops", "operator", domains=["orders"]))
    assert not operator.rpc(pb.ListLearningRequest()).tools
    for request in (pb.GetLearningRequest(tool="coupon_list"), pb.ResetLearningRequest(tool="coupon_list")):
        with pytest.raises(NotFound):
            operator.rpc(request)
    for request in (pb.ResetLearningRequest(all=True), pb.EraseLearningRequest(user_id="ann")):
        with pytest.raises(AccessDenied):
            operator.rpc(request)


def test_replicas_share_feedback_and_lessons(serve):
    prefix, config = uuid.uuid4().hex, {"admin_key": "k" * 32}
    with serve(config, prefix) as one, serve(config, prefix) as other:
        here, there = one.client(), other.client()
        here.register(SHOP)
        dispatch_id = here.dispatch(SLANG).dispatch_id
        one.run(one.parts.records.flush())
        assert [client.feedback(dispatch_id, tool="coupon_list") for client in (there, here)] == [True, False]
        assert lessons(here, "coupon_list") == [(SLANG, True)]


def test_a_failed_task_takes_back_what_its_call_taught(shop):
    found = shop.reach.dispatch(SLANG, user="ann")
    shop.run(shop.parts.funnel.recall.learning.teach(SLANG, "order_track", "ann", strong=False))
    shop.run(shop.parts.funnel.recall.learning.teach(SLANG, "order_query", "bob", strong=False))
    shop.reach.feedback(found.dispatch_id, outcome="failed")
    assert (lessons(shop.reach, "order_track"), lessons(shop.reach, "order_query")) == ([], [(SLANG, False)])
