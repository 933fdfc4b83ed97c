import functools
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from reach_server import jsontext
from reach_server.gateway.results.pages import resplit, split
from tests.json_values import seeded, values


def add(whole, part, way):
    """Joins pages as the docs say to, and checks that each starts just where the last one ended."""
    if isinstance(part, str):
        assert way == [len(whole)]
        return whole + part
    step, *deeper = way
    if deeper:
        whole[step] = add(whole[step], part.pop(step if isinstance(part, dict) else 0), deeper)
    if isinstance(part, dict):
        assert not whole.keys() & part.keys()
        return whole | part
    assert len(whole) == step + bool(deeper)
    return whole + part


def joined(pages):
    first, *rest = map(json.loads, pages)
    assert ["left_out" in page for page in (first, *rest)] == [True] * len(rest) + [False]
    label = next(iter(first))
    whole = functools.reduce(lambda whole, page: add(whole, page[label], page["from"]), rest, first[label])
    return whole if label == "partial" else json.loads(whole)


@seeded
@given(st.lists(values, min_size=3, max_size=8), st.integers(256, 900), st.integers(0, 5), st.integers(256, 900))
def test_pages_fit_their_budget_and_add_up_to_the_whole(value, budget, read, other_budget):
    pages = split(jsontext.dumps(value).encode(), budget)
    assert max(map(len, pages)) <= budget
    assert joined(pages) == value
    if pages[read + 1 :]:
        others = resplit(pages[read + 1 :], other_budget)
        assert max(map(len, others)) <= other_budget
        if others[0][:12] != pages[0][:12] and b'{"partial_text"' in others[0]:
            rest = joined(others)
            others = [json.dumps(rest).encode()]
        assert joined(pages[: read + 1] + others) == value


@pytest.mark.parametrize(
    "value",
    [
        "汉\n" * 3000,
        {"a": {"b": [{"text": "x" * 5000}, list(range(900))]}},
        {"k" * 999: 1},
        10**999,
        functools.reduce(lambda inner, _: [inner], range(300), []),
        {str(n): n for n in range(2000)},
    ],
    ids=["text", "nested", "long name", "long number", "deep", "wide"],
)
def test_any_shape_can_be_paged(value):
    pages = split(jsontext.dumps(value).encode(), 256)
    assert max(map(len, pages)) <= 256
    assert joined(pages) == value
    assert joined(pages[:1] + resplit(pages[1:], 700)) == value


def test_small_fields_come_before_the_bulk_and_key_fields_before_those():
    data = jsontext.dumps({"log": "x" * 900, "rows": ["y" * 90] * 9, "total": 9}).encode()
    assert list(json.loads(split(data, 400)[0])["partial"]) == ["total", "log"]
    page = json.loads(split(data, 400, ["rows"])[0])
    assert page == {"partial": {"rows": ["y" * 90] * 2}, "left_out": "rows: 7 of 9 items; fields total, log"}
