import socket

import pytest

from agent_reach import Reach
from tests.sdk_python.scripted_server import ScriptedServer


@pytest.fixture
def scripted():
    with ScriptedServer() as server:
        yield server


@pytest.fixture
def client(scripted):
    with Reach(scripted.address, "key", drain_timeout=5) as reach:
        yield reach


@pytest.fixture
def dead_address():
    """A port that this test holds, and on which nothing listens."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield f"127.0.0.1:{held.getsockname()[1]}"
