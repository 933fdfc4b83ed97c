"""Agent-Reach under the plain OpenAI SDK.

OPENAI_MODEL=... python examples/openai_sdk.py "Where is order SO-200?"
"""

import os
import sys

from openai import OpenAI, omit

from agent_reach import Reach

USER = "sam"  # From your application's session, never from the model.


def answer(reach: Reach, question: str) -> str:
    client, messages = OpenAI(), [{"role": "user", "content": question}]
    found = reach.dispatch(question, user=USER)
    for _ in range(8):
        completion = client.chat.completions.create(
            model=os.environ["OPENAI_MODEL"], messages=messages, tools=found.as_openai_tools() or omit
        )
        message = completion.choices[0].message
        if not message.tool_calls:
            return message.content
        messages.append(message)
        for call in message.tool_calls:
            name, arguments = call.function.name, call.function.arguments
            done = reach.execute(name, arguments, user=USER, dispatch_id=found.dispatch_id)
            if done.status == "needs_confirmation" and done.confirmation.approver == "user":
                agreed = input(f"{done.confirmation.prompt} [y/N] ") == "y"
                reach.confirm(done.confirmation_id, user=USER, decline=not agreed)
                done = reach.execute(
                    name, arguments, user=USER, dispatch_id=found.dispatch_id, confirmation_id=done.confirmation_id
                )
            messages.append({"role": "tool", "tool_call_id": call.id, "content": done.for_model()})
    return "I could not finish that."


if __name__ == "__main__":
    with Reach() as reach:
        print(answer(reach, sys.argv[1]))
