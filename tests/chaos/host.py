"""A payment service. Its ledger, an append-only file, is the truth about what ran."""

import asyncio
import os
import sys

from agent_reach import Context, Reach, ToolError

reach = Reach()
ledger = os.open(sys.argv[1], os.O_WRONLY | os.O_APPEND | os.O_CREAT)


@reach.tool(security_level="write", timeout_ms=3000, retry={"max_attempts": 1})
async def pay(payment: int, amount: int, script: str, context: Context) -> dict:
    """Make a payment."""
    if script == "decline":
        raise ToolError("declined")
    await asyncio.sleep(0.005)
    os.write(ledger, f"{payment} {context.call_id}\n".encode())
    if script == "crash":
        raise RuntimeError("scripted crash after the commit")
    await asyncio.sleep(3.5 if script == "slow" else 0.005)
    return {"payment": payment}


reach.serve(wait=180)
