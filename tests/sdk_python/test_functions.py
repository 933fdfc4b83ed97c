"""Definitions from functions, and arguments back into them."""

import dataclasses
import datetime
import enum
import functools
import json
from decimal import Decimal
from typing import Annotated, Literal

import pydantic
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from agent_reach import Context, Reach, ToolError, ToolRefused, User
from agent_reach._host.function import Function
from agent_reach.plain import to_plain


class Speed(enum.Enum):
    FAST = "fast"
    SLOW = "slow"


class Item(pydantic.BaseModel):
    sku: str
    count: int = 1


def ship(
    items: list[Item],
    day: datetime.date,
    context: Context,
    speed: Speed = Speed.SLOW,
    wrap: Literal["gift", "plain"] | None = None,
    price: Annotated[Decimal, pydantic.Field(gt=0, description="In yuan.")] = Decimal(1),
):
    """Ship an order.

    Use it once the order is paid.

    Args:
        items: What to ship.
    """
    return items, day, context, speed, wrap, price


def call(function, arguments, **fields):
    return Function(function, fields).bind(json.dumps(arguments), Context(call_id="c"))()


def test_hints_and_docstring_make_the_definition():
    definition = to_plain(Function(ship, {}).definition)
    schema = definition["parameters"]
    assert (definition["name"], definition["description"]) == (
        "ship",
        "Ship an order.\n\nUse it once the order is paid.",
    )
    assert list(schema["properties"]) == ["items", "day", "speed", "wrap", "price"]
    assert schema["required"] == ["items", "day"]
    assert schema["properties"]["items"]["description"] == "What to ship."
    assert schema["properties"]["price"]["description"] == "In yuan."
    assert schema["$defs"]["Speed"]["enum"] == ["fast", "slow"]
    assert "title" not in json.dumps(schema)


def test_arguments_arrive_as_their_types():
    got = call(ship, {"items": [{"sku": "a"}], "day": "2027-01-09", "speed": "fast", "price": "19.90"})
    assert got == ([Item(sku="a")], datetime.date(2027, 1, 9), Context(call_id="c"), Speed.FAST, None, Decimal("19.90"))


def test_an_argument_that_its_type_refuses_is_told_to_the_model():
    with pytest.raises(ToolError, match=r"did not run.*day"):
        call(ship, {"items": [], "day": "2027-02-30"})


@pytest.mark.parametrize(
    "docstring",
    ["查询订单。\n\n:param order_id: 订单号", "查询订单。\n\nParameters\n----------\norder_id : str\n    订单号"],
)
def test_other_docstring_styles_describe_parameters(docstring):
    def query(order_id: str): ...

    query.__doc__ = docstring
    definition = to_plain(Function(query, {}).definition)
    assert definition["description"] == "查询订单。"
    assert definition["parameters"]["properties"]["order_id"]["description"] == "订单号"


def test_notes_and_examples_in_a_docstring_do_not_cost_the_description():
    def query(order_id: str):
        """Look up an order: status, items.

        Note: only paid orders have a date.
        """

    assert "only paid orders" in Function(query, {}).definition.description


def test_any_parameter_name_and_kind_works():
    def odd(title, /, schema: str, _id: int, model_config: bool = False, *, copy=pydantic.Field(3), **rest):  # noqa: B008
        return title, schema, _id, model_config, copy, rest

    arguments = {"title": "t", "schema": "s", "_id": 1, "argument_1": 2, "more": 4}
    assert call(odd, arguments) == ("t", "s", 1, False, 3, {"argument_1": 2, "more": 4})


def test_a_caller_cannot_supply_the_context_or_what_a_partial_has_fixed():
    def tool(context: Context, tenant: str, **rest):
        return context.call_id, tenant

    assert call(functools.partial(tool, tenant="ours"), {"context": "forged", "tenant": "theirs"}) == ("c", "ours")


def test_methods_callable_objects_and_wrapped_functions_are_tools():
    @dataclasses.dataclass
    class Till:
        total: int

        def add(self, amount: "int") -> "OnlyForTypeCheckers":  # noqa: F821
            return self.total + amount

        __call__ = add

    wrapped = functools.wraps(Till(3).add)(lambda **arguments: Till(3).add(**arguments))
    assert [call(tool, {"amount": 1}) for tool in (Till(1).add, Till(2), wrapped)] == [2, 3, 4]


def test_the_decorator_takes_every_field_and_leaves_the_function_callable(client, scripted):
    schema = {"type": "object", "properties": {"n": {"type": "integer"}}}
    fields = {
        "name": "orders.double",
        "timeout_ms": 3000,
        "retry": {"max_attempts": 3, "backoff_ms": [10]},
        "probe": {"arguments": {"n": 1}},
        "ownership": [{"argument": "n", "lookup_tool": "look", "owner_field": "user"}],
        "security_level": "write",
        "enabled": False,
    }

    @client.tool(schema=schema, result_schema=Item, **fields)
    def double(**arguments):
        return arguments["n"] * 2

    client.start()
    sent = to_plain(scripted.registered[0].tools[0], compact=True)
    assert sent.pop("result_schema")["required"] == ["sku"]
    assert sent == {**fields, "parameters": schema}
    assert double(n=2) == 4


def variadic(*items): ...
def opaque(connection: Reach): ...
def unresolved(order: "Nowhere"): ...  # noqa: F821
def generator():
    yield 1


@pytest.mark.parametrize(
    ("function", "fields", "cause"),
    [
        (variadic, {}, r"\*items"),
        (opaque, {}, "connection"),
        (unresolved, {}, "Nowhere"),
        (generator, {}, "generator"),
        (ship, {"timeout": 3}, "did you mean 'timeout_ms'"),
        (ship, {"security_level": "read_only"}, "did you mean 'readonly'"),
        (ship, {"aliases": "ship it"}, "aliases: expected a list"),
    ],
)
def test_a_function_that_cannot_be_a_tool_is_refused_with_the_cause(client, function, fields, cause):
    with pytest.raises(ToolRefused, match=cause):
        client.tool(function, **fields)


def test_a_name_is_declared_once(client):
    client.tool(ship)
    with pytest.raises(ToolRefused, match="already declared, by ship"):
        client.tool(lambda: None, name="ship")


JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | st.text(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(), inner, max_size=3),
)


@settings(max_examples=60, deadline=None, derandomize=True)
@given(st.dictionaries(st.text() | st.sampled_from(["first", "argument_0", "self"]), JSON, max_size=4))
def test_untyped_arguments_arrive_exactly_as_sent(arguments):
    assert call(lambda first=0, **rest: {"first": first, **rest}, arguments) == {"first": 0, **arguments}


@pytest.mark.parametrize("hint", [User, User | None, Annotated[User, "who"], list[User]])
def test_a_model_cannot_be_left_to_choose_the_user(hint):
    def balance(user: hint): ...

    with pytest.raises(ToolRefused, match="take a Context"):
        Function(balance, {})


def test_an_annotated_context_is_hidden_too():
    def whoami(context: Annotated[Context, "injected"]):
        return context.call_id

    assert to_plain(Function(whoami, {}).definition)["parameters"]["properties"] == {}
    assert call(whoami, {}) == "c"


@pytest.mark.parametrize("schema", [Item, Item.model_json_schema()])
def test_a_function_that_its_schema_could_never_call_is_refused(schema):
    with pytest.raises(ToolRefused, match=r"no property 'item'.*sku, count"):
        Reach().tool(lambda item: item, name="stock", schema=schema)
    assert call(lambda sku: sku, {"sku": "A", "count": 2}, parameters=schema) == "A"
