"""A whole server inside another program, on a thread of its own."""

import asyncio
import contextlib
import os
import tempfile
import threading
from collections.abc import Iterator
from concurrent.futures import Future

import uvloop

from agent_reach import Reach
from reach_server.settings import Config, Settings, load
from reach_server.wiring import Server, running

_ANY_PORT = "127.0.0.1:0"


@contextlib.contextmanager
def embedded(data_dir: str | os.PathLike[str] | None = None, config: Config = None) -> Iterator[Reach]:
    """Run a server on free ports and give an admin client of it.

    `config` is a path, or a dict of what `reach.yaml` holds. Without `data_dir`, nothing outlasts the block.
    """
    with contextlib.ExitStack() as stack:
        folder = data_dir or stack.enter_context(tempfile.TemporaryDirectory(prefix="reach-"))
        server, _ = stack.enter_context(in_thread(on_free_ports(config, folder)))
        yield stack.enter_context(Reach(server.address, api_key=server.admin_key, ca_file=server.ca_file))


def on_free_ports(config: Config, data_dir: str | os.PathLike[str]) -> Settings:
    """A port that `config` names is kept."""
    settings = load(config, {"data_dir": os.fspath(data_dir)})
    http = settings.http
    if "listen" not in http.model_fields_set:
        http = http.model_copy(update={"listen": _ANY_PORT})
    listen = settings.listen if "listen" in settings.model_fields_set else _ANY_PORT
    return settings.model_copy(update={"listen": listen, "http": http})


@contextlib.contextmanager
def in_thread(settings: Settings) -> Iterator[tuple[Server, asyncio.AbstractEventLoop]]:
    started: Future[tuple[Server, asyncio.AbstractEventLoop]] = Future()
    stop: Future[None] = Future()

    async def serve() -> None:
        try:
            async with running(settings) as server:
                started.set_result((server, asyncio.get_running_loop()))
                await asyncio.wrap_future(stop)
        except BaseException as error:
            if started.done():
                raise
            started.set_exception(error)

    thread = threading.Thread(target=lambda: uvloop.run(serve()), name="reach-server", daemon=True)
    thread.start()
    try:
        yield started.result()
    finally:
        stop.set_result(None)
        thread.join()
