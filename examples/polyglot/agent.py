"""One Python agent that uses a Go service's tool and a TypeScript service's tool, and cannot tell them apart."""

from agent_reach import Reach

USER = "alice"
# A model would fill these in. The number is past 2^53, where a float would round it.
ARGUMENTS = {"order_id": 9007199254740993}

with Reach() as reach:
    for request in ("我的快递到哪了", "Please refund my order"):
        found = reach.dispatch(request, user=USER)
        if not found.candidates:
            raise SystemExit(f"No tool fits {request!r}. Are both services running?")
        tool = found.candidates[0].name
        print(f"{request} -> {tool}")

        call = {"user": USER, "dispatch_id": found.dispatch_id}
        done = reach.execute(tool, ARGUMENTS, **call)
        if done.status == "needs_confirmation":
            # A real application shows this question, and confirms only if the user says yes.
            print(f"  {done.confirmation.prompt} Yes.")
            reach.confirm(done.confirmation_id, user=USER)
            done = reach.execute(tool, ARGUMENTS, confirmation_id=done.confirmation_id, **call)
        print(f"  {done.status}: {done.result or done.message}")
