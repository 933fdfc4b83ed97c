import functools

import pytest

from reach_server.catalog.schema import Checker, normalize
from reach_server.errors import InvalidRequest, LimitExceeded

DRAFT_4 = "http://json-schema.org/draft-04/schema#"


@pytest.mark.parametrize(
    ("schema", "good", "bad"),
    [
        ({"minimum": 0, "exclusiveMinimum": True}, 1, 0),
        ({"$schema": DRAFT_4, "maximum": 1, "exclusiveMaximum": False}, 1, 2),
        ({"type": "string", "enum": ["a"], "nullable": True}, None, "b"),
        ({"$ref": "#/$defs/n", "nullable": True, "$defs": {"n": {"type": "integer"}}}, None, "a"),
        ({"$ref": "#/components/n", "components": {"n": {"type": "integer", "nullable": True}}}, None, "a"),
        ({"items": [{"type": "string"}], "additionalItems": False}, ["a"], ["a", 1]),
        ({"$schema": DRAFT_4, "items": [{"type": "string"}]}, ["a", 1], [1]),
        ({"properties": {"a": {"type": "STRING", "required": True, "description": None}}}, {"a": "x"}, {}),
        ({"minimum": "0.5"}, 1, 0),
        ({"type": "ARRAY", "minItems": "1"}, [1], []),
        (
            {"properties": {"nullable": {"const": {"nullable": True}}}},
            {"nullable": {"nullable": True}},
            {"nullable": {}},
        ),
        ({"properties": {"next": {"$ref": "#"}}, "type": "object"}, {"next": {"next": {}}}, {"next": {"next": 1}}),
        ({"pattern": r"^[\w-.]+\_\-\@$"}, "a-b._-@", "a b_-@"),
        ({"pattern": r"^(?!\.)(?!.*\.\.)(?=.*[(@])[a-z.@]+$"}, "a.b@c", "a..b@c"),
        ({"pattern": "^(a+)+$"}, "aa", "a" * 100_000 + "!"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_other_dialects_keep_their_meaning(schema, good, bad):
    normal = normalize(schema, arguments=False)
    assert not Checker(normal).problems(good)
    assert Checker(normal).problems(bad)
    assert normalize(normal, arguments=False) == normal


@pytest.mark.parametrize(
    ("part", "message"),
    [
        ({"type": "strng"}, "properties.a.type: unknown type 'strng'; did you mean 'string'"),
        ({"type": "dict"}, "did you mean 'object'"),
        ({"minimum": "x"}, "properties.a.minimum: expected a number"),
        ("string", "properties.a: expected"),
        ({"$ref": "#/$defs/b"}, r"properties.a.\$ref: .* points at nothing"),
        ({"$ref": "http://127.0.0.1:9/a.json"}, "is remote"),
        ({"$ref": "other.json"}, "is remote"),
        ({"anyOf": [{"$ref": "#/properties/a"}]}, "form a loop"),
        ({"pattern": r"(a)\1"}, "properties.a.pattern: .*backtracking"),
        ({"pattern": "^(?=a)b|c"}, "backtracking"),
        ({"pattern": "((a{999}){999}){999}"}, "too large"),
    ],
)
def test_a_wrong_schema_is_refused_with_its_path(part, message):
    with pytest.raises(InvalidRequest, match=message):
        normalize({"properties": {"a": part}}, arguments=True)


def test_parameters_describe_an_object():
    assert normalize(None, arguments=True) == {"type": "object"}
    for schema in ({"type": "array"}, [], False, "object", 1):
        with pytest.raises(InvalidRequest, match="object"):
            normalize(schema, arguments=True)


@pytest.mark.parametrize(
    "schema",
    [
        {"description": "x" * 600_000},
        functools.reduce(lambda inner, _: {"items": inner}, range(500), {}),
        {"$defs": {"40": {}} | {str(n): {"allOf": [{"$ref": f"#/$defs/{n + 1}"}] * 2} for n in range(40)}},
        {"$defs": {"5000": {}} | {str(n): {"$ref": f"#/$defs/{n + 1}"} for n in range(5000)}},
        {"properties": {str(n): {"pattern": f"a{n}"} for n in range(501)}},
    ],
)
def test_a_schema_past_a_limit_is_refused(schema):
    with pytest.raises(LimitExceeded):
        normalize(schema, arguments=True)
