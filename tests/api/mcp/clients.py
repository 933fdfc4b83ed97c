"""The official Python client, as these tests use it."""

import contextlib
import json

import httpx2
from mcp import Client
from mcp.client.streamable_http import streamable_http_client
from mcp_types import ElicitResult

ERAS = ["legacy", "2026-07-28"]
YES = ElicitResult(action="accept", content={"confirm": True})


class Person:
    def __init__(self, answer=YES):
        self.answer, self.questions = answer, []

    async def __call__(self, context, params):
        self.questions.append(params.message)
        return self.answer


@contextlib.asynccontextmanager
async def over_http(server, key, era, person=None, **headers):
    headers = {"authorization": f"Bearer {key}"} | {n.replace("_", "-"): v.encode() for n, v in headers.items()}
    async with httpx2.AsyncClient(headers=headers, timeout=60, trust_env=False) as http:
        transport = streamable_http_client(f"{server.http_url}/mcp", http_client=http)
        async with Client(transport, mode=era, elicitation_callback=person) as client:
            yield client


async def find(client, query):
    return json.loads(text(await client.call_tool("find_tools", {"query": query})))


async def call(client, tool, arguments, using="call_tool", **more):
    return await client.call_tool(using, {"tool": tool, "arguments": arguments, **more})


def text(result):
    return result.content[0].text


def facts(result):
    return result.meta["agent-reach/call"]
