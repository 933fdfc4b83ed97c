"""Keyed writes through two replicas, while replicas, hosts and Redis are killed. Run by `make chaos`."""

import argparse
import asyncio
import contextlib
import json
import random
import signal
import sys
import tempfile
import time
from collections import Counter, defaultdict
from pathlib import Path

from agent_reach import AsyncReach, Reach, ReachError
from agent_reach.v1.call_pb2 import Status
from agent_reach.v1.call_service_pb2 import ListCallsRequest
from tests.processes import ADMIN_KEY, Process, RedisProcess, Replica
from tests.support import wait_until

CLIENTS = 24
LONGEST_SECONDS = 1200
MAY_HAVE_RUN = {"ok", "outcome_unknown", "no_answer"}
POLICY = {
    "policies": [{"name": "small", "unless": "args.amount < 500"}],
    "breaker": {"failures": 1_000_000},  # An open breaker would refuse most writes, which tests little.
}


class Storm:
    def __init__(self, folder, stack, seed, without_claim):
        self.random, self.ledger = random.Random(seed), folder / "ledger"
        self.redis = stack.enter_context(RedisProcess(folder / "redis")).wait_ready()
        module = "tests.chaos.without_claim" if without_claim else "reach_server.cli"
        env = {"REACH_POLICY": json.dumps(POLICY), "REACH_RECORDS__CALLS": "1000000"}
        self.replicas = [
            stack.enter_context(Replica(folder / f"replica{n}", self.redis.url, module=module, env=env)) for n in (0, 1)
        ]
        addresses = [replica.wait_ready().address for replica in self.replicas]
        self.routes = [",".join(addresses), ",".join(reversed(addresses))]
        command = [sys.executable, "-m", "tests.chaos.host", self.ledger]
        self.hosts = [
            stack.enter_context(
                Process(folder / f"host{n}", command, {"REACH_ADDRESS": route, "REACH_API_KEY": ADMIN_KEY})
            )
            for n, route in enumerate(self.routes)
        ]
        self.admin = stack.enter_context(Reach(self.routes[0], api_key=ADMIN_KEY))
        wait_until(lambda: self.admin.list_tools(health="healthy"), 180)
        self.answers, self.kills = defaultdict(list), Counter()

    async def run(self, writes, kills):
        plans = [self.plan(payment) for payment in range(writes)]
        async with AsyncReach(self.routes[0], ADMIN_KEY) as first, AsyncReach(self.routes[1], ADMIN_KEY) as second:

            async def client():
                while plans:
                    arguments, copies, patient = plans.pop()
                    await asyncio.gather(*(self.pay((first, second)[n % 2], arguments, patient) for n in copies))

            async with asyncio.timeout(LONGEST_SECONDS):
                await asyncio.gather(self.kill(plans, writes, kills), *(client() for _ in range(CLIENTS)))

    def plan(self, payment):
        script = self.random.choices(["", "slow", "crash", "decline"], [97, 0.5, 0.5, 2])[0]
        amount = self.random.choices([10, 900, "many"], [96, 2, 2])[0]
        start = self.random.randrange(2)
        copies = range(start, start + self.random.choices([1, 2, 3], [70, 20, 10])[0])
        # Some callers take a refusal for an answer, so that a false "it did not run" shows in the ledger.
        return {"payment": payment, "amount": amount, "script": script}, copies, self.random.random() < 0.9

    async def pay(self, reach, arguments, patient):
        for _ in range(200):
            try:
                done = await reach.execute("pay", arguments, idempotency_key=f"p{arguments['payment']}", timeout=15)
                status = str(done.status)
                if done.ok and done.result != {"payment": arguments["payment"]}:
                    status = "wrong_result"
            except ReachError:
                status = "no_answer"
            self.answers[arguments["payment"]].append(status)
            again = status == "no_answer" or (patient and status in ("unavailable", "rate_limited"))
            if not again and self.random.random() > 0.1:  # Now and then a reply is "lost", and the key is sent again.
                return
            await asyncio.sleep(0.2 * again)

    async def kill(self, plans, writes, kills):
        for number in range(kills):
            while len(plans) > writes * (1 - (number + 0.5) / kills):
                await asyncio.sleep(0.01)
            kind = ("replica", "host", "redis")[number % 3]
            victim = self.random.choice({"replica": self.replicas, "host": self.hosts, "redis": [self.redis]}[kind])
            if not plans:
                return
            victim.stop(signal.SIGKILL)
            self.kills[kind] += 1
            await asyncio.sleep(self.random.uniform(0.1, 0.8))
            # A replica refuses to start without Redis, so Redis is up again before the next kill.
            victim.start()
            if kind != "host":
                await asyncio.to_thread(victim.wait_ready)

    def effects(self):
        return [(int(line.split()[0]), line.split()[1]) for line in self.ledger.read_text().splitlines()]

    def records(self):
        request, found = ListCallsRequest(page_size=1000), {}
        while True:
            page = self.admin.rpc(request)
            found |= {call.id: call for call in page.calls}
            if not page.next_page_token:
                return found
            request.page_token = page.next_page_token

    def violations(self):
        with contextlib.suppress(AssertionError):  # A dead replica's claims get their records at their deadline.
            wait_until(lambda: {call_id for _, call_id in self.effects()} <= self.records().keys(), 20)
        effects, records = self.effects(), self.records()
        ran = Counter(payment for payment, _ in effects)
        told = {payment: set(statuses) for payment, statuses in self.answers.items()}
        return {
            "ran twice": [payment for payment, times in ran.items() if times > 1],
            "ok without an effect": [payment for payment in told if "ok" in told[payment] and not ran[payment]],
            "refused, yet it ran": [payment for payment in ran if not told[payment] & MAY_HAVE_RUN],
            "another call's result": [payment for payment in told if "wrong_result" in told[payment]],
            "effect without a record": [payment for payment, call_id in effects if call_id not in records],
            "recorded as not run": [
                payment
                for payment, call_id in effects
                if call_id in records
                and records[call_id].status not in (Status.STATUS_OK, Status.STATUS_OUTCOME_UNKNOWN)
            ],
        }


def storm(folder, writes, kills, seed=1, without_claim=False):
    started = time.monotonic()
    with contextlib.ExitStack() as stack:
        run = Storm(Path(folder), stack, seed, without_claim)
        asyncio.run(run.run(writes, kills))
        violations = {name: len(payments) for name, payments in run.violations().items()}
        return {
            "writes": writes,
            "requests": sum(map(len, run.answers.values())),
            "kills": dict(run.kills),
            "last answers": dict(Counter(statuses[-1] for statuses in run.answers.values())),
            "effects": len(run.effects()),
            "still unknown": sum(
                call.status == Status.STATUS_OUTCOME_UNKNOWN and not call.replay_of for call in run.records().values()
            ),
            "violations": violations,
            "seconds": round(time.monotonic() - started),
        }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--writes", type=int, default=10_000)
    parser.add_argument("--kills", type=int, default=15)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--without-claim", action="store_true", help="break the key claim; the run must then fail")
    with tempfile.TemporaryDirectory(prefix="chaos-") as scratch:
        summary = storm(scratch, **vars(parser.parse_args()))
    print(json.dumps(summary, indent=2))
    sys.exit(any(summary["violations"].values()))
