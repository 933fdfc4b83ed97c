"""Agent-Reach under LangGraph. A confirmation becomes an interrupt.

OPENAI_MODEL=... python examples/langgraph_agent.py "Where is order SO-200?"
"""

import os
import sys

from langchain_core.messages import ToolMessage
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import END, START, MessagesState, StateGraph
from langgraph.types import Command, interrupt

from agent_reach import Reach


class State(MessagesState):
    user: str
    dispatch_id: str
    tools: list
    held: list


def build(reach: Reach):
    model = ChatOpenAI(model=os.environ["OPENAI_MODEL"], use_responses_api=False)

    def dispatch(state: State):
        found = reach.dispatch(state["messages"][-1].text, user=state["user"])
        return {"dispatch_id": found.dispatch_id, "tools": found.as_openai_tools()}

    def think(state: State):
        bound = model.bind_tools(state["tools"]) if state["tools"] else model
        return {"messages": [bound.invoke(state["messages"])]}

    def execute(state: State, call: dict, **options):
        # LangGraph runs a node again after a crash. A key made from the message keeps that from writing again.
        options |= {"user": state["user"], "dispatch_id": state["dispatch_id"], "idempotency_key": call["key"]}
        return reach.execute(call["name"], call["args"], **options)

    def act(state: State):
        asked, messages, held = state["messages"][-1], [], []
        for call in asked.tool_calls:
            call = {**call, "key": f"{state['dispatch_id']}:{len(state['messages'])}:{call['id']}"}
            done = execute(state, call)
            if done.status == "needs_confirmation" and done.confirmation.approver == "user":
                held.append({**call, "confirmation_id": done.confirmation_id, "prompt": done.confirmation.prompt})
            else:
                messages.append(ToolMessage(done.for_model(), tool_call_id=call["id"]))
        return {"messages": messages, "held": held}

    def confirm(state: State):
        call, *rest = state["held"]
        reach.confirm(call["confirmation_id"], user=state["user"], decline=interrupt(call["prompt"]) != "y")
        done = execute(state, call, confirmation_id=call["confirmation_id"])
        return {"messages": [ToolMessage(done.for_model(), tool_call_id=call["id"])], "held": rest}

    graph = StateGraph(State).add_node(dispatch).add_node(think).add_node(act).add_node(confirm)
    graph.add_edge(START, "dispatch").add_edge("dispatch", "think")
    graph.add_conditional_edges("think", lambda state: "act" if state["messages"][-1].tool_calls else END)
    for node in ("act", "confirm"):
        graph.add_conditional_edges(node, lambda state: "confirm" if state["held"] else "think")
    return graph.compile(checkpointer=InMemorySaver())


def answer(reach: Reach, question: str) -> str:
    graph, config = build(reach), {"configurable": {"thread_id": "1"}, "recursion_limit": 30}
    state = graph.invoke({"messages": [("user", question)], "user": "sam"}, config)
    while "__interrupt__" in state:
        state = graph.invoke(Command(resume=input(f"{state['__interrupt__'][0].value} [y/N] ") or "n"), config)
    return state["messages"][-1].text


if __name__ == "__main__":
    with Reach() as reach:
        print(answer(reach, sys.argv[1]))
