"""What agents send, through a strict template."""

import pytest

from support import tiny
from support.reference import llama
from support.server import serving

EARLIER = [
    {"role": "user", "content": "How high is the tide? " * 30},
    {"role": "assistant", "content": "Where?"},
    {"role": "user", "content": "Bergen \ud83e"},
]
REMINDER = {"role": "system", "content": "Be brief."}


@pytest.fixture(scope="module")
def model(templates, tmp_path_factory):
    return tiny.write_model(
        tmp_path_factory.mktemp("prompts") / "m.gguf",
        layers=1,
        add_bos=True,
        user_defined=["<think>"],
        trained_context=1024,
        template=templates["Qwen3.5-4B"],
    )


@pytest.fixture(scope="module")
def server(model):
    with serving("-m", model) as server:
        yield server


@pytest.mark.parametrize(
    ("path", "messages", "limit"),
    [
        ("/v1/chat/completions", "messages", "max_tokens"),
        ("/v1/messages", "messages", "max_tokens"),
        ("/v1/responses", "input", "max_output_tokens"),
    ],
)
def test_what_came_before_a_late_system_message_stays_cached(server, path, messages, limit):
    opening = {"role": "system", "content": path}
    for history in ([opening, *EARLIER], [opening, *EARLIER, REMINDER]):
        status, body = server.ask("POST", path, {messages: history, limit: 1})
        assert status == 200, body
    usage = body["usage"]
    details = usage.get("prompt_tokens_details") or usage.get("input_tokens_details") or {}
    assert details.get("cached_tokens", usage.get("cache_read_input_tokens")) > len(
        EARLIER[0]["content"]
    )


@pytest.mark.parametrize("parse_special", [True, False])
def test_tokenize_makes_the_calls_that_llama_server_makes(server, model, parse_special):
    theirs = llama(model, vocab_only=True)

    def tokens_of(text, add_special):
        return theirs.tokenize(text.encode(), add_special, parse_special)

    def ours(content):
        fields = {"content": content, "add_special": True, "parse_special": parse_special}
        return server.ask("POST", "/tokenize", fields)[1]["tokens"]

    text = "Hello<think>\n there</s> 🦜"
    assert ours(text) == tokens_of(text, True)
    assert ours("a\ud83e") == tokens_of("a\ufffd", True)
    assert ours(["One", 7, "two"]) == [*tokens_of("One", True), 7, *tokens_of("two", False)]
