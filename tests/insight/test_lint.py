import json

import numpy as np
import pytest
from click.testing import CliRunner

from reach_server.cli.main import reach as command
from reach_server.encoding.encoder import unit
from reach_server.insight.doctor import pairs
from reach_server.insight.doctor.lint import lint
from reach_server.insight.doctor.neighbours import near_pairs
from tests.insight.traffic import definition, tool


def taking(**properties):
    return {"parameters": {"type": "object", "properties": properties}}


@pytest.mark.parametrize(
    ("fields", "checks"),
    [
        ({}, []),
        ({"description": " "}, ["no_description"]),
        ({"description": "Get order"}, ["short_description"]),
        ({"description": "查订单"}, ["short_description"]),
        ({"description": "Returns the status of an order."}, ["no_occasion"]),
        ({"description": "Returns the status of an order.", "aliases": ["my order"]}, []),
        ({"description": "查询物流轨迹，当用户问包裹到哪了时使用"}, []),
        ({"description": "Order lookup. Do not use this for refunds or tracking."}, ["negation"]),
        ({"description": "查询订单，不适用于退款和物流查询"}, ["negation"]),
        ({"description": "用于识别用户的情感状态"}, []),
        ({"description": "Use when geocoding, with an error if the city cannot be found"}, []),
        ({"description": "Use when the user asks where a parcel is now and who carries it. Not for refunds."}, []),
        (taking(id={"type": "string", "title": "Id"}), ["undocumented_parameters"]),
        (taking(kind={"enum": ["a", "b"]}, id={"description": "Such as SO-1"}), []),
        (taking(user={"type": "string"}) | {"bound_parameters": {"user": "user.id"}}, []),
        (taking(ids={"type": "array", "description": "Ids"}), ["provider_schema"]),
        ({"security_level": None, "owner": None, "domain": None}, ["no_level", "no_owner", "no_domain"]),
    ],
)
def test_a_definition_gets_the_findings_that_it_deserves(fields, checks):
    findings = lint(tool("order_query", **fields))
    assert [finding.check for finding in findings] == checks
    assert all(finding.advice and finding.tools == ["order_query"] for finding in findings)


def test_planted_pairs_are_found_among_more_vectors_than_are_compared_exactly():
    random = np.random.default_rng(1)
    vectors = unit(random.normal(size=(6000, 64)).astype(np.float32))
    vectors[3000:3200] = unit(vectors[:200] + 0.3 * vectors[3000:3200])
    found = near_pairs(vectors, 0.88).keys()
    assert found <= {(row, row + 3000) for row in range(200)}
    assert len(found) >= 194


def test_a_thousand_copies_make_one_finding():
    tools = [tool(f"copy{number}", description="The same words.") for number in range(1000)]
    similar = pairs.similar(tools, unit(np.ones((1000, 8), np.float32)))
    assert len(similar) < 5000
    assert [(case.check, len(case.tools)) for case in pairs.by_similarity(similar)] == [("duplicate", 1000)]


@pytest.mark.parametrize(("added", "same"), [("都", True), ("不", False)])
def test_a_few_added_words_make_a_duplicate_unless_they_negate(added, same):
    tools = [tool(name, description=f"求解{word}以负数开头的不等式") for name, word in (("a", ""), ("b", added))]
    assert [pair.same for pair in pairs.similar(tools, unit(np.ones((2, 8), np.float32)))] == [same]


@pytest.fixture
def doctor(tmp_path):
    def run(definitions, *options):
        (path := tmp_path / "tools.json").write_text(json.dumps(definitions))
        return CliRunner().invoke(command, ["doctor", str(path), *options], catch_exceptions=False)

    return run


def test_a_file_shows_copies_as_duplicates_and_siblings_as_confusable(doctor):
    described = {
        "get_weather": "Get the current weather for a city.",
        "fetchWeatherV2": "Fetch the weather in a city right now.",
        "skip_to_next_track": "Skip to the next track in the user's queue.",
        "skip_to_previous_track": "Skip to the previous track in the user's queue.",
        "order_query": "查询订单的状态和金额。",
        "find_purchase": "查询订单的状态和金额",
        "refund": "Give the customer their money back.",
    }
    result = doctor([definition(name, description=text, aliases=[name]) for name, text in described.items()], "--json")
    assert [(finding["check"], finding["tools"]) for finding in json.loads(result.stdout)["findings"]] == [
        ("duplicate", ["find_purchase", "order_query"]),
        ("duplicate", ["fetchWeatherV2", "get_weather"]),
        ("confusable", ["skip_to_next_track", "skip_to_previous_track"]),
    ]


@pytest.mark.parametrize(
    ("fields", "options", "code"),
    [
        ({}, [], 0),
        ({"owner": None}, [], 0),
        ({"owner": None}, ["--fail-on", "info"], 1),
        ({"security_level": None}, [], 1),
        ({"security_level": None}, ["--ignore", "no_level"], 0),
        ({"security_level": None}, ["--fail-on", "error"], 0),
        (taking(id={"type": "strng"}), ["--fail-on", "error"], 1),
    ],
)
def test_the_exit_code_follows_the_gravest_finding(doctor, fields, options, code):
    assert doctor([definition("a", **fields)], *options).exit_code == code


def test_many_tools_with_one_fault_make_one_line_until_the_check_is_asked_for(doctor):
    tools = [definition(f"tool{number}", security_level=None) for number in range(300)]
    text = doctor(tools, "--no-encoder").output
    assert "300 tools declare no security level" in text
    assert len(text.splitlines()) < 10
    assert doctor(tools, "--check", "no_level", "-n", "300").output.count("It declares no security level") == 300


def test_a_misspelt_check_is_refused(doctor):
    assert "did you mean 'no_level'" in doctor([definition("a")], "--ignore", "nolevel").output
