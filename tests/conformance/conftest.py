import contextlib

import pytest

from tests.conformance.languages import BUILDERS, PROGRAMS
from tests.conformance.program import Program
from tests.conformance.scripted import ScriptedServer
from tests.conformance.server import RealServer


@pytest.fixture(scope="session", params=BUILDERS)
def language(request):
    return request.param


@pytest.fixture(scope="session")
def folder(language, tmp_path_factory):
    """Where the language's program is built, and its SDK installed."""
    return tmp_path_factory.mktemp(language)


@pytest.fixture(scope="session")
def command(language, folder):
    return BUILDERS[language](PROGRAMS / language, folder)


@pytest.fixture
def start(command):
    """Starts the language's program with these arguments and REACH_ variables, for the length of one test."""
    with contextlib.ExitStack() as running:
        yield lambda *arguments, **variables: running.enter_context(Program([*command, *arguments], **variables))


@pytest.fixture(scope="session")
def real(tmp_path_factory, redis_url):
    with RealServer(tmp_path_factory.mktemp("server"), redis_url) as server, server.admin:
        yield server.wait_ready()


@pytest.fixture
def scripted():
    with ScriptedServer() as server:
        yield server
