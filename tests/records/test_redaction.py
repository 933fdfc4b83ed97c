import json

import pytest
from hypothesis import given

from reach_server.records.redaction import redact_json, redact_text
from tests.json_values import seeded, values


@pytest.mark.parametrize(
    "value",
    [
        {"password": "hunter2"},
        {"a": [{"X-Api-Key": "hunter2", "accessToken": ["hunter2"]}]},
        {"api_keys": ["hunter2"], "headers": [{"name": "Authorization", "value": "hunter2"}]},
        {"支付密码": "hunter2"},
        {"Phone": "hunter2"},
        {"orders": [{"buyer": {"address": {"street": "hunter2"}}}]},
        {"buyer": '{"address": "hunter2"}'},
        {"buyer": '{"address": "hunter2"'},
        {"note": "see {'phone': 'hunter2'}"},
        {"url": "redis://me:hunter2@db/0"},
        {"url": "/login?password=hunter2&a=1"},
        {"note": "Authorization: Bearer hunter2"},
        {"note": "use sk-hunter2hunter2hunter2"},
        {"note": "rk_0123456789ab_hunter2hunter2"},
    ],
)
@pytest.mark.parametrize("escaped", [True, False])
def test_secrets_and_marked_fields_are_replaced(value, escaped):
    kept = redact_json(json.dumps({"id": "SO-1"} | value, ensure_ascii=escaped), ["phone", "buyer.address"], 500)
    assert "hunter2" not in kept
    assert json.loads(kept)["id"] == "SO-1"


def test_what_only_looks_like_a_secret_is_kept():
    value = {"max_tokens": 5, "page_token": "p", "keyword": "task-force", "address": "a@b.c", "n": 9007199254740993}
    assert json.loads(redact_json(json.dumps(value), ["buyer.address"], 500)) == value


def test_ids_outlast_long_values():
    text = json.dumps({"note": "x" * 9999, "rows": list(range(9999)), "order": {"text": "y" * 9999, "id": "SO-100"}})
    kept = redact_json(text, [], 400)
    assert len(kept) < 500
    assert json.loads(kept)["order"]["id"] == "SO-100"


def test_broken_json_is_kept_as_text_unless_it_may_hold_a_marked_field():
    assert json.loads(redact_json('{"a": 1, "token": "hunter2', [], 99)) == '{"a": 1, "token": [redacted]'
    assert json.loads(redact_json('{"phone": 1', ["phone"], 99)) == "[redacted]"


def test_a_secret_across_the_cut_does_not_show():
    assert redact_text("key is sk-" + "a" * 40 + " and more" * 99, 20) == "key is [redacted] a…"


@seeded
@given(values)
def test_any_value_stays_valid_json_of_about_the_size(value):
    kept = redact_json(json.dumps(value), ["a"], 300)
    json.loads(kept)
    assert len(kept) < 700
