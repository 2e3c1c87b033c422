import pytest

from support.script import CLOCK_CALLS, LONG_CALL, Actor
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


@pytest.fixture(scope="session")
def actor(templates, tmp_path_factory):
    other_calls = [
        '<tool_call>\n{"name": "patch", "arguments": {"input": "+a"}}\n</tool_call>',
        CLOCK_CALLS[1].replace("clock", "house.clock"),
    ]
    path = tmp_path_factory.mktemp("tools") / "actor.gguf"
    lines = ["Hmm.", "Noon", *CLOCK_CALLS, *other_calls, *LONG_CALL]
    return Actor(path, templates["Qwen-Qwen3-0.6B"], lines, as_controls=False)


@pytest.fixture(scope="session")
def acting_server(actor):
    """It does not speculate, so each line comes in a chunk of its own."""
    with serving("-m", actor.path, "--mode", "ar", "-c", 4096) as server:
        yield server
