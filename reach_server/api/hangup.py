"""Noticing that an HTTP client has gone, which uvicorn leaves to the application."""

import asyncio
from collections.abc import Awaitable
from typing import TypeVar

from starlette.types import Receive

from reach_server.errors import ReachError

T = TypeVar("T")


async def unless_hung_up(receive: Receive, work: Awaitable[T]) -> T:
    """Cancel `work` if the client leaves. The request's body must have been read.

    The gateway takes an Execute that returns for an outcome delivered, and stops holding identical writes.
    """

    async def watch() -> None:
        while (await receive())["type"] != "http.disconnect":
            pass
        waiting.reschedule(0)

    try:
        async with asyncio.timeout(None) as waiting:
            watcher = asyncio.create_task(watch())
            try:
                return await work
            finally:
                watcher.cancel()
    except TimeoutError:
        raise ReachError("the client hung up") from None
