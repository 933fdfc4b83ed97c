"""Another client that keeps the server busy: `dispatch FILE` for a minute, or `register FILE` once."""

import asyncio
import itertools
import sys
from pathlib import Path

from agent_reach import AsyncReach
from benchmarks.speed.rig import lines, readonly


async def main(work: str, path: Path) -> None:
    async with AsyncReach() as reach:
        rows = lines(path)
        print("started", flush=True)
        if work == "register":
            await reach.register(readonly(rows))
            return
        queries = (f"{row['query']} {number}" for number, row in enumerate(itertools.cycle(rows)))

        async def client() -> None:
            for query in queries:
                await reach.dispatch(query)

        await asyncio.wait([asyncio.create_task(client()) for _ in range(8)], timeout=60)


asyncio.run(main(sys.argv[1], Path(sys.argv[2])))
