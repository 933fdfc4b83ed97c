"""A few hosted tools behind a real server, for the tests of the HTTP and MCP doors."""

import contextlib
import threading
from collections import Counter

from agent_reach import Context, ToolError
from tests.support import wait_until

BIG = 9007199254740993


class Shop:
    def __init__(self, server):
        self.server = server
        self.admin = server.client()
        self.effects = Counter()
        self.gate = threading.Event()
        self.agent_key = server.key("bot", "agent")
        self.confirmer_key = server.key("desktop", "agent", "confirmer")
        self._declare(self.admin)
        self.admin.start()

    def finish_unheard(self, order_id, hang_up):
        """Once `order_ship` runs, have its client leave, and only then let it end."""
        wait_until(lambda: self.effects["ship", order_id])
        hang_up()
        wait_until(lambda: not any(self.server.http._service.in_flight.values()))
        self.gate.set()
        wait_until(lambda: not len(self.server.parts.gateway.in_flight))
        self.gate.clear()

    def _declare(self, reach):
        @reach.tool(security_level="readonly", aliases=["包裹到哪了"], domain="orders")
        def order_track(order_id: int, context: Context, note: str | None = "none given") -> dict:
            """Track an order: where its parcel is now."""
            if not order_id:
                raise ToolError("there is no such order")
            return {"order_id": order_id, "user": context.user and context.user.id, "note": note}

        @reach.tool(security_level="readonly")
        def invoice_rows() -> list:
            """List every invoice of the year."""
            return [{"row": row, "text": "x" * 500} for row in range(300)]

        @reach.tool(security_level="write", aliases=["add a comment"])
        def comment_add(text: str) -> dict:
            """Add a comment to a ticket."""
            self.effects["comment", text] += 1
            return {"comments": self.effects["comment", text]}

        @reach.tool(security_level="write", aliases=["ship the order"], timeout_ms=120_000)
        def order_ship(order_id: str) -> str:
            """Ship an order from the warehouse."""
            self.effects["ship", order_id] += 1
            self.gate.wait(60)
            return "shipped"

        @reach.tool(security_level="sensitive")
        def refund_submit(order_id: str, amount: int = 10) -> dict:
            """Submit a refund for an order."""
            self.effects["refund", order_id] += 1
            return {"refunded": order_id}


@contextlib.contextmanager
def open_shop(serve, **config):
    large = {"name": "large", "tools": ["refund_submit"], "when": "has(args.amount) && args.amount > 500"}
    with serve({"reach_policy": {"policies": [large | {"effect": "approve"}]}, **config}) as server:
        yield Shop(server)
