import json

import pytest
import redis

from agent_reach import AccessDenied


def test_a_key_is_made_listed_and_revoked_and_only_its_hash_is_stored(server, redis_url):
    secret = server.cli(
        "keys", "create", "shop-bot", "--role", "agent:orders,refunds", "--role", "viewer"
    ).stdout.strip()
    client = server.client(secret)
    assert client.list_tools() == []
    listing = server.cli("keys").stdout
    assert "agent:orders,refunds viewer" in listing
    with redis.Redis.from_url(redis_url) as raw:
        stored = repr(raw.hgetall(server.parts.store.key("state", "rows")))
    assert "shop-bot" in stored
    assert secret.split("_")[2] not in stored + listing
    assert server.cli("keys", "revoke", secret.split("_")[1]).exit_code == 0
    with pytest.raises(AccessDenied, match="revoked"):
        client.list_tools()


def test_an_expired_key_is_refused(server):
    with pytest.raises(AccessDenied, match="expired"):
        server.client(server.key("old", "viewer", expire_time="2020-01-01T00:00:00Z")).list_tools()


def test_mistakes_with_keys_are_explained(server):
    (admin,) = json.loads(server.cli("keys", "list", "--json").stdout)["keys"]
    assert "last admin key" in server.cli("keys", "revoke", admin["id"]).stderr
    assert "did you mean 'agent'" in server.cli("keys", "create", "a", "--role", "agnet").stderr
    assert "cannot be limited" in server.cli("keys", "create", "a", "--role", "admin:hr").stderr
    assert "principal" in server.cli("keys", "create", "upstream:shop").stderr


def test_a_list_typed_with_commas_is_split_and_domains_are_given_one_way(server):
    made = json.loads(server.cli("keys", "create", "a", "--tool", "x_*, y_*", "--domain", "d,e", "--json").stdout)
    assert (made["key"]["tools"], made["key"]["grants"][0]["domains"]) == (["x_*", "y_*"], ["d", "e"])
    assert "not both" in server.cli("keys", "create", "a", "--role", "agent:d,e", "--domain", "d").stderr
