"""Calls to one HTTP upstream, and what they show of its health."""

import asyncio
import time
from collections.abc import Callable, Iterable
from weakref import WeakKeyDictionary

from yarl import URL

from reach_server import jsontext
from reach_server.catalog.tool import Tool
from reach_server.connectors.connector import Ending, Reply, Request
from reach_server.connectors.http.client import NoReply, Outgoing
from reach_server.connectors.http.endpoint import Endpoint
from reach_server.connectors.http.operation import Operation
from reach_server.connectors.http.plan import Plan
from reach_server.connectors.http.replies import interpret
from reach_server.connectors.http.secrets import Unusable
from reach_server.connectors.http.styles import BadArgument

_CHECK_SECONDS = 4.0
# How long a refusal outweighs a health page, which may need no credentials.
_REFUSAL_SECONDS = 60.0


class HttpLink:
    def __init__(self, endpoint: Endpoint, tools: Callable[[], Iterable[Tool]], check_period: float) -> None:
        self._endpoint, self._tools, self._check_period = endpoint, tools, check_period
        self._plans: WeakKeyDictionary[Tool, Plan] = WeakKeyDictionary()
        self._paused: dict[str, float] = {}
        self._refusal: tuple[float, Reply] | None = None
        self._accepted = self._root_was_open = False
        self._checking = asyncio.Lock()
        self._verdict: tuple[float, Reply | None] = (0, None)

    async def call(self, request: Request) -> Reply:
        endpoint, tool = self._endpoint, request.tool
        if self._paused and (wait := self._paused.get(tool.name, 0) - time.monotonic()) > 0:
            return Reply(Ending.BUSY, message="the upstream asked for a pause (Retry-After)", retry_after=wait)
        if not (plan := self._plans.get(tool)):
            plan = self._plans[tool] = Plan(Operation.model_validate(tool.binding), endpoint.settings)
        try:
            outgoing = plan.fill(endpoint.url.rstrip("/"), request)
            await endpoint.authorize(outgoing, request.user_token)
            incoming = await endpoint.client.send(outgoing, request.deadline)
        except BadArgument as error:
            return Reply(Ending.TOOL_ERROR, message=f"Nothing was sent: {error}.")
        except (Unusable, NoReply) as error:
            return self._failure(error)
        reply = interpret(incoming, request, endpoint.settings, endpoint.secrets)
        if reply.ending is Ending.OK:
            self._refusal, self._accepted = None, True
        elif reply.ending is Ending.UNREACHABLE:
            self._refusal, self._accepted = (time.monotonic(), reply), False
            endpoint.refused()
        # A limit on one user's token must not pause the others.
        elif reply.retry_after and reply.ending is not Ending.TOOL_ERROR and not endpoint.settings.auth.user_token:
            self._paused[tool.name] = time.monotonic() + reply.retry_after
        return reply

    async def check(self, tool: Tool) -> Reply | None:
        """One request answers for all the upstream's tools."""
        async with self._checking:
            if time.monotonic() >= self._verdict[0]:
                deadline = time.monotonic() + _CHECK_SECONDS
                try:
                    async with asyncio.timeout(_CHECK_SECONDS):
                        verdict = await self._look(deadline)
                except (Unusable, NoReply) as error:
                    verdict = self._failure(error)
                except TimeoutError:
                    late = Reply(Ending.TIMEOUT, message=f"the health URL gave no answer in {_CHECK_SECONDS:g} s")
                    verdict = late if self._endpoint.settings.health_url else None
                self._verdict = time.monotonic() + self._check_period / 2, verdict
        if self._refusal and time.monotonic() < self._refusal[0] + _REFUSAL_SECONDS:
            return self._refusal[1]
        return self._verdict[1]

    async def _look(self, deadline: float) -> Reply | None:
        settings = self._endpoint.settings
        probed = None if settings.auth.user_token else next(filter(_has_probe, self._tools()), None)
        # After a refusal, only a real call can show that the credentials work again.
        if probed and (self._refusal or not settings.health_url):
            arguments = jsontext.loads(probed.definition.probe.arguments_json or "{}")
            reply = await self.call(Request(probed, arguments, deadline, probe=True))
            if reply.ending is Ending.UNREACHABLE:
                return reply
            if not settings.health_url:
                # That one tool's own faults say nothing about the others.
                return Reply(Ending.OK) if reply.ending is Ending.OK else None
        status = await self._status(settings.health_url or "", deadline)
        refused = Reply(Ending.UNREACHABLE, message=f"the upstream refused the credentials (HTTP {status})")
        if status == 401 and settings.auth.user_token:
            return None
        if settings.health_url:
            if status in (401, 403):
                self._endpoint.refused()
                return refused
            failed = Reply(Ending.UNREACHABLE, message=f"the health URL answered HTTP {status}")
            return Reply(Ending.OK) if 200 <= status < 300 else failed
        # The bare address proves little: it may be no route at all, or always ask for credentials.
        if status != 401:
            if self._root_was_open and self._refusal and self._verdict[1]:
                self._refusal = None
            self._root_was_open = True
            return None
        return refused if self._root_was_open or not self._accepted else None

    async def _status(self, address: str, deadline: float) -> int:
        endpoint = self._endpoint
        url = URL(address if address.startswith("http") else endpoint.url.rstrip("/") + address)
        outgoing = Outgoing("GET", str(url))
        if url.origin() == URL(endpoint.url).origin():
            await endpoint.authorize(outgoing)
        return (await endpoint.client.send(outgoing, deadline)).status

    def _failure(self, error: Unusable | NoReply) -> Reply:
        ending = error.ending if isinstance(error, NoReply) else Ending.UNREACHABLE
        return Reply(ending, message=self._endpoint.secrets.scrub(str(error)))


def _has_probe(tool: Tool) -> bool:
    return tool.enabled and not tool.writes and tool.definition.HasField("probe")
