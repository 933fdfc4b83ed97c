import httpx2
import pytest

from tests.api.shop import open_shop


@pytest.fixture(scope="package")
def shop(serve):
    http = {"allowed_hosts": ["Reach.example.com", "*.svc.local"], "allowed_origins": ["https://app.example.com/"]}
    with open_shop(serve, http=http) as shop:
        yield shop


@pytest.fixture
def http(shop):
    headers = {"authorization": f"Bearer {shop.server.admin_key}"}
    with httpx2.Client(base_url=shop.server.http_url, headers=headers, timeout=60, trust_env=False) as client:
        yield client
