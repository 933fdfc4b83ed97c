"""A server with a few hosted tools, and a client that uses its pages as a browser would."""

import functools
import html
import re
from collections import Counter

import httpx2

from agent_reach import ToolError


class Site:
    def __init__(self, server):
        self.server, self.url = server, server.http_url
        self.reach = reach = server.client()
        self.effects = Counter()

        @reach.tool(security_level="readonly", domain="orders", owner="ann", aliases=["包裹到哪了"])
        def order_track(order_id: int) -> dict:
            """查询快递物流轨迹。Track an order: where its parcel is now."""
            if not order_id:
                raise ToolError("订单不存在")
            return {"order_id": order_id, "city": "杭州"}

        @reach.tool(security_level="readonly", domain="billing")
        def invoice_rows(text: str = "x") -> list:
            """List every invoice of the year."""
            return [{"row": row, "text": text * 50} for row in range(2000)]

        @reach.tool(security_level="write", domain="orders")
        def comment_add(text: str) -> dict:
            """Add a comment to a ticket."""
            self.effects[text] += 1
            if text.startswith("crash"):
                raise RuntimeError(text)
            return {"added": text}

        @reach.tool(security_level="sensitive", domain="billing")
        def refund_submit(order_id: str) -> dict:
            """Submit a refund for an order."""
            self.effects[order_id] += 1
            return {"refunded": order_id}

        reach.start()

    def visitor(self, *roles, **fields):
        visitor = Visitor(self.server)
        secret = self.server.key(roles[0], *roles, **fields) if roles else self.server.admin_key
        assert visitor.sign_in(key=secret).status_code == 303
        return visitor


class Visitor(httpx2.Client):
    def __init__(self, server):
        super().__init__(base_url=server.http_url, timeout=60, trust_env=False)
        server.stack.callback(self.close)

    def sign_in(self, **fields):
        return self.post("/ui/sign-in", data=fields)

    def read(self, path, **query):
        response = self.get(f"/ui{path}", params=query)
        assert response.status_code == 200, words(response)
        return words(response)

    @functools.cached_property
    def csrf(self):
        return field(self.get("/ui/tools"), "csrf")

    def submit(self, path, **fields):
        return self.post(f"/ui{path}", data={"csrf": self.csrf} | fields, follow_redirects=True)


def words(response):
    return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", response.text)).split())


def field(response, name):
    return html.unescape(re.search(rf'name="{name}" value="([^"]*)"', response.text)[1])
