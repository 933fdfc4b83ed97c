"""The connection that commands use."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import click
from google.protobuf.message import Message

from agent_reach import Reach


def config_file() -> Path | None:
    """REACH_CONFIG, or reach.yaml in the current folder."""
    if named := os.environ.get("REACH_CONFIG"):
        return Path(named)
    return path if (path := Path("reach.yaml")).exists() else None


def connect() -> Reach:
    """One for each run of the command, closed when it ends."""
    root = click.get_current_context().find_root()
    if "reach" not in root.meta:
        follow_config()
        root.meta["reach"] = root.with_resource(Reach(root.params.get("address"), api_key=root.params.get("api_key")))
    client: Reach = root.meta["reach"]
    return client


def rpc(request: Message) -> Any:
    return connect().rpc(request)


def pages(request: Any) -> Iterator[Any]:
    """Every response of a paginated RPC."""
    while True:
        yield (response := rpc(request))
        if not response.next_page_token:
            return
        request.page_token = response.next_page_token


def follow_config() -> None:
    """A server started in this folder may keep its data elsewhere."""
    if "REACH_DATA_DIR" not in os.environ and (path := config_file()):
        from reach_server.files import read_document

        if isinstance(document := read_document(path), dict) and isinstance(document.get("data_dir"), str):
            os.environ["REACH_DATA_DIR"] = os.path.expanduser(document["data_dir"])
