import uuid
from urllib.parse import urlsplit

import pytest

from agent_reach.v1.key_service_pb2 import RevokeKeyRequest
from reach_server.errors import StoreUnavailable
from tests.dashboard.site import Visitor, field, words


def new_link(server, secret):
    return server.run(server.http.dashboard.sign_in_link(server.http_url, secret))


def test_a_link_signs_in_once_and_a_preview_does_not_spend_it(site):
    first, second = Visitor(site.server), Visitor(site.server)
    link = new_link(site.server, site.server.key("linked", "viewer"))
    second.get(link)
    token = field(first.get(link), "link")
    assert first.sign_in(link=token).headers["location"] == "/ui/"
    assert "linked Sign out" in first.read("/")
    again = second.sign_in(link=token)
    assert again.status_code == 401
    assert "used already" in words(again)


def test_redis_holds_no_secret_and_every_entry_expires(site):
    server, store = site.server, site.server.parts.store
    secret = server.key("stored", "viewer")
    visitor, link = Visitor(server), urlsplit(new_link(server, secret)).query.removeprefix("link=")
    visitor.sign_in(key=secret)
    (session,) = visitor.cookies.values()

    async def entries():
        keys = await store.call("KEYS", store.key("dashboard", "*"))
        return [(key + await store.call("GET", key), await store.call("TTL", key)) for key in keys]

    stored = server.run(entries())
    assert sum(secret.split("_")[1].encode() in entry for entry, _ in stored) == 2
    for entry, seconds in stored:
        assert 0 < seconds <= (15 * 60 if b":link:" in entry else 12 * 3600)
        assert not any(text.encode() in entry for text in (secret.split("_")[2], session, link))


def test_sessions_work_on_any_replica_and_end_with_their_key(serve):
    prefix, cookie = uuid.uuid4().hex, "reach_session"
    with serve({"admin_key": "old-" + "k" * 30}, prefix) as one, serve({"admin_key": "new-" + "k" * 30}, prefix) as two:

        def status(server, session):
            headers = {"host": "localhost", "cookie": f"{cookie}={session}"}
            return Visitor(server).get("/ui/tools", headers=headers).status_code

        def session(server, **fields):
            return Visitor(server).post("/ui/sign-in", data=fields, headers={"host": "localhost"}).cookies[cookie]

        secret = one.key("ann", "viewer")
        spent, unspent = (new_link(one, secret).partition("=")[2] for _ in range(2))
        anns = session(two, link=spent)
        assert [status(one, anns), status(two, anns)] == [200, 200]
        two.client().rpc(RevokeKeyRequest(id=secret.split("_")[1]))
        assert [status(one, anns), status(two, anns)] == [303, 303]
        assert Visitor(one).sign_in(link=unspent).status_code == 401

        admins = session(one, key=one.admin_key)
        assert [status(one, admins), status(two, admins)] == [200, 303]


def test_signing_out_ends_the_session_on_the_server(site):
    visitor, copy = site.visitor("viewer"), Visitor(site.server)
    copy.cookies.update(visitor.cookies)
    assert copy.get("/ui/tools").status_code == 200
    assert visitor.submit("/sign-out").url.path == "/ui/sign-in"
    assert copy.get("/ui/tools").status_code == 303


def test_the_cookie_is_hidden_from_scripts_and_secure_behind_a_tls_proxy(site):
    form = {"key": f" {site.server.admin_key}\n"}
    proxied = {"host": "localhost", "origin": "https://localhost"}
    plain = Visitor(site.server).post("/ui/sign-in", data=form).headers["set-cookie"]
    assert {"HttpOnly", "SameSite=lax", "Path=/ui"} <= set(plain.split("; ")) and "Secure" not in plain
    assert "Secure" in Visitor(site.server).post("/ui/sign-in", data=form, headers=proxied).headers["set-cookie"]


def test_sign_in_returns_to_the_page_that_was_asked_for(site):
    visitor = Visitor(site.server)
    form = visitor.get("/ui/tools?search=快递", follow_redirects=True)
    arrived = visitor.sign_in(key=site.server.admin_key, next=field(form, "next"))
    assert arrived.headers["location"] == "/ui/tools?search=%E5%BF%AB%E9%80%92"


@pytest.mark.parametrize("target", ["https://elsewhere.example", "//elsewhere.example", "/ui/../v1", "/ui/?\r\nx: y"])
def test_sign_in_leads_nowhere_else(site, target):
    assert Visitor(site.server).sign_in(key=site.server.admin_key, next=target).headers["location"] == "/ui/"


@pytest.mark.parametrize(
    ("body", "status", "cause"),
    [
        (b"key=rk_0_0", 401, "unknown or was revoked"),
        (b"", 401, "enter an API key"),
        (b"key=%ff", 400, "cannot be read"),
        (b"a=1&" * 200, 400, "cannot be read"),
        (b"key=" + b"k" * 20_000, 413, "over the limit"),
    ],
    ids=["wrong", "empty", "not UTF-8", "many fields", "long"],
)
def test_a_refused_sign_in_says_why(site, body, status, cause):
    response = Visitor(site.server).post("/ui/sign-in", content=body)
    assert (response.status_code, cause in words(response)) == (status, True)


def test_an_outage_of_redis_is_named_and_signs_nobody_out(site, monkeypatch):
    visitor, store = site.visitor("viewer"), site.server.parts.store
    call = store.call

    def without_sessions(*command):
        if ":dashboard:" in str(command[1:2]):
            raise StoreUnavailable("Redis is unavailable: refused")
        return call(*command)

    with monkeypatch.context() as patch:
        patch.setattr(store, "call", without_sessions)
        response = visitor.get("/ui/tools")
    assert (response.status_code, "Redis is unavailable" in words(response)) == (503, True)
    assert "order_track" in visitor.read("/tools")
