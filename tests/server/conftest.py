import pytest

from support.server import serving


@pytest.fixture(scope="session")
def server(long_target, tiny_draft):
    """With no max_tokens, its replies outlast any test."""
    models = ["-m", long_target, "-d", tiny_draft, "-c", 100_000, "--prefix-cache", 2000]
    with serving(*models, "--max-queue", 20, "--max-body-bytes", 200_000) as server:
        yield server


@pytest.fixture
def client(server):
    with server.client() as client:
        yield client
    server.wait_for_requests(0)
