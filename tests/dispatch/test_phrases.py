from hypothesis import given
from hypothesis import strategies as st

from reach_server.dispatch.phrases import Phrases

phrase = st.lists(st.sampled_from(["a", "ab", "退", "订"]), min_size=1, max_size=3).map(" ".join)


@given(st.lists(st.tuples(st.booleans(), phrase, st.sampled_from("xy"))), phrase, phrase)
def test_after_any_changes_it_finds_what_a_plain_search_does(changes, first, second):
    phrases, held, text = Phrases(), set(), f"{first} {second}"
    for adding, words, tool in changes:
        (phrases.add if adding else phrases.discard)(words, tool)
        (held.add if adding else held.discard)((words, tool))
    assert phrases.find(text).keys() == {tool for words, tool in held if f" {words} " in f" {text} "}
