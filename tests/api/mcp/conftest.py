import pytest

from tests.api.shop import open_shop


@pytest.fixture(scope="package")
def shop(serve):
    with open_shop(serve) as shop:
        yield shop
