import pytest

from reach_server.errors import InvalidRequest

FILE = {"top_k": 3, "blocked_users": ["mallory"], "policies": [{"name": "small", "unless": "args.amount < 500"}]}


def test_an_applied_document_adds_to_the_file_and_a_bad_one_changes_nothing(serve):
    with serve({"reach_policy": FILE}) as server:
        policies = server.parts.policies
        server.run(policies.apply({"top_k": 7, "blocked_users": [42], "policies": [{"name": "none"}]}, "test"))
        applied = policies.current
        assert (applied.top_k, applied.blocked_users) == (7, {"mallory", "42"})
        assert [rule.name for rule in applied.policies] == ["small", "none"]
        with pytest.raises(InvalidRequest, match="does not compile"):
            server.run(policies.apply({"policies": [{"name": "bad", "when": "args.amount <"}]}, "test"))
        assert policies.current is applied
        server.run(policies.apply(policies.exported(), "test"))
        assert policies.current == applied
        server.run(policies.apply({}, "test"))
        assert policies.current == server.parts.settings.reach_policy


def test_an_applied_export_does_not_hide_later_edits_of_the_file(serve):
    with serve({"reach_policy": FILE}, "edited") as server:
        policies = server.parts.policies
        server.run(policies.apply(policies.exported() | {"max_result_bytes": 999}, "test"))
        with pytest.raises(InvalidRequest, match="change it there"):
            policies.check({"policies": [{"name": "small", "unless": "true"}]})
    with serve({"reach_policy": {"policies": [{"name": "small", "unless": "args.amount < 50"}]}}, "edited") as server:
        current = server.parts.policies.current
        assert (current.policies[0].unless, current.blocked_users) == ("args.amount < 50", set())
        assert (current.top_k, current.max_result_bytes) == (5, 999)
