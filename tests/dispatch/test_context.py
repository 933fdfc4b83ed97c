import json

import pytest

from reach_server.dispatch.context import read_history
from tests.dispatch.shop import candidate, names, turn

PARCEL = turn("快递 SO-100 到哪了", "order_track", '{"city": "上海"}')


@pytest.mark.parametrize("query", ["And the other one?", "那另一个呢？", "SO-200呢", "what about SO-200"])
def test_a_bare_follow_up_finds_the_earlier_tool(shop, query):
    assert shop.reach.dispatch(query, history=PARCEL).selected_tool == "order_track"
    assert names(shop.reach.dispatch(query, history=turn("快递到哪了")))[0] == "order_track"


@pytest.mark.parametrize(
    ("query", "name"),
    [
        ("我有哪些优惠券", "coupon_list"),
        ("And what is the weather forecast there?", "weather_forecast"),
        ("那明天的天气呢", "weather_forecast"),
        ("Who painted the Sistine Chapel?", None),
    ],
)
def test_a_change_of_subject_is_not_dragged_back(shop, query, name):
    found = shop.reach.dispatch(query, history=PARCEL)
    assert names(found)[:1] == ([name] if name else [])


def test_a_short_answer_is_read_with_the_request_that_it_completes(shop):
    history = turn("What is the weather forecast?", answer="For which city?")
    assert names(shop.reach.dispatch("Lisbon", history=history))[0] == "weather_forecast"


@pytest.mark.parametrize(
    "answer",
    [
        "It is in Leeds. Shall I look up the weather forecast?",
        "**Shall I look up the weather forecast?** 😊",
        "Shall I look up the weather forecast for 9.30? Just let me know.",
        "It is in Leeds. " * 200 + "I can look up the weather forecast if you like.",
    ],
)
def test_a_yes_takes_up_the_assistants_offer_and_otherwise_asks_for_nothing(shop, answer):
    offer = turn("快递到哪了", "order_track", answer=answer)
    assert shop.reach.dispatch("Yes please", history=offer).selected_tool == "weather_forecast"
    assert shop.reach.dispatch("好的", history=PARCEL).selected_tool is None


def test_an_earlier_command_does_not_vouch_for_another_write(shop):
    found = shop.reach.dispatch("那另一个呢", history=turn("帮我取消订单 SO-100", "order_cancel"))
    assert candidate(found, "order_cancel").needs_confirmation and found.selected_tool != "order_cancel"


def test_only_two_turns_and_the_last_result_are_kept():
    history = [{"role": "system", "content": "rules"}, *turn("one", "a", "first"), *turn("two", "b", "x" * 9000)]
    history += [*turn([{"type": "text", "text": "three"}, {"type": "image_url"}]), {"role": "user", "content": "now"}]
    context = read_history(json.dumps(history), "now")
    assert [text for role, text in context.messages if role == "user"] == ["two", "three"]
    assert (context.previous_tool, context.tool_in_last_turn, context.last_result) == ("b", False, "x" * 2000)


def test_the_responses_form_of_history_is_read_too():
    history = [
        {"role": "user", "content": [{"type": "input_text", "text": "where is it"}]},
        {"type": "function_call", "name": "order_track", "arguments": "{}"},
        {"type": "function_call_output", "output": "Leeds"},
    ]
    context = read_history(json.dumps(history), "and?")
    assert (context.subject("and?"), context.previous_tool, context.last_result) == (
        "where is it",
        "order_track",
        "Leeds",
    )
