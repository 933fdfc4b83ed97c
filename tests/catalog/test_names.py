import re

from hypothesis import given
from hypothesis import strategies as st

from reach_server.catalog.names import exported_name
from tests.json_values import seeded


def test_exported_names_never_change():
    assert exported_name("order_query") == "order_query"
    assert exported_name("orders.get") == "orders_get_8215face"


@seeded
@given(st.sets(st.from_regex(r"[A-Za-z0-9_.-]{1,128}|a{60}[._-]{1,3}a{40}|[a1._]{1,3}", fullmatch=True), max_size=12))
def test_exported_names_are_legal_and_map_back(names):
    back = {exported_name(name): name for name in names}
    assert set(back.values()) == names
    assert all(re.fullmatch(r"[A-Za-z_][A-Za-z0-9_-]{0,63}", name) and exported_name(name) == name for name in back)
