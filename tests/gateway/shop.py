"""A shop whose ledger shows what really ran."""

import threading
import uuid
from collections import defaultdict

from agent_reach import Context, ToolError
from agent_reach.plain import from_plain, to_plain
from agent_reach.v1.call_service_pb2 import ListCallsRequest

ORDERS = {"SO-1": "alice", "SO-2": "alice", "SO-9": "bob"}


class Shop:
    """Each tool gets a new name, so that tests can share one server."""

    def __init__(self, server, host, agent):
        self.server, self.host, self.agent = server, host, agent
        self.ledger = []
        self.gates = defaultdict(threading.Event)

    def add(self, function, **fields):
        name = f"{function.__name__}_{uuid.uuid4().hex[:8]}"
        self.host.tool(function, name=name, **{"retry": {"backoff_ms": [1]}, "timeout_ms": 60_000} | fields)
        self.host.start(wait=60)
        return name

    def refund(self, **fields):
        """`reason` scripts it: "slow" commits and then waits at a gate, "crash" commits and then raises."""

        def refund(order_id: str, context: Context, amount: float | None = None, reason: str = "") -> dict:
            """Refund an order."""
            if order_id == "missing":
                raise ToolError("no such order")
            self.ledger.append((order_id, context.idempotency_key))
            number = len(self.ledger)
            if reason == "slow":
                self.gates["slow"].wait(60)
            if reason == "crash":
                raise RuntimeError("the disk of db-7 is on fire")
            return {"refund": number}

        return self.add(refund, **{"security_level": "write"} | fields)

    def order(self, **fields):
        def order(order_id: str) -> dict:
            """Look up an order."""
            if order_id not in ORDERS:
                raise ToolError("no such order")
            return {"id": order_id, "customer": {"id": ORDERS[order_id]}}

        return self.add(order, **{"security_level": "readonly"} | fields)

    def policy(self, **document):
        self.server.run(self.server.parts.policies.apply(document, "test"))

    def calls(self, **filters):
        return [to_plain(call) for call in self.agent.rpc(from_plain(ListCallsRequest, filters)).calls]

    def release(self):
        for gate in ("slow", *self.gates):
            self.gates[gate].set()
