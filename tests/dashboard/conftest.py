import pytest

from tests.dashboard.site import Site


@pytest.fixture(scope="package")
def site(serve):
    """Shared, so each test makes its own keys and ids, and puts back what it changes."""
    with serve({"reach_policy": {"learning": False}}) as server:
        yield Site(server)
