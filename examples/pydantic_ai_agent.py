"""Agent-Reach under Pydantic AI: each run gets the few tools that fit its question.

OPENAI_MODEL=... python examples/pydantic_ai_agent.py "Where is order SO-200?"
"""

import asyncio
import os
import sys

from pydantic_ai import Agent, FunctionToolset, Tool
from pydantic_ai.models.openai import OpenAIChatModel

from agent_reach import AsyncReach

USER = "sam"  # From your application's session, never from the model.


async def answer(reach: AsyncReach, question: str) -> str:
    found = await reach.dispatch(question, user=USER)
    options = {"user": USER, "dispatch_id": found.dispatch_id}

    def as_tool(name: str, description: str, parameters: dict) -> Tool:
        async def call(**arguments) -> str:
            done = await reach.execute(name, arguments, **options)
            if done.status == "needs_confirmation" and done.confirmation.approver == "user":
                agreed = input(f"{done.confirmation.prompt} [y/N] ") == "y"
                await reach.confirm(done.confirmation_id, user=USER, decline=not agreed)
                done = await reach.execute(name, arguments, confirmation_id=done.confirmation_id, **options)
            return done.for_model()

        return Tool.from_schema(call, name, description, parameters)

    tools = FunctionToolset([as_tool(**tool["function"]) for tool in found.as_openai_tools()])
    result = await Agent(OpenAIChatModel(os.environ["OPENAI_MODEL"])).run(question, toolsets=[tools])
    return result.output


async def main() -> None:
    async with AsyncReach() as reach:
        print(await answer(reach, sys.argv[1]))


if __name__ == "__main__":
    asyncio.run(main())
