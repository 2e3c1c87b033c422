"""Pictures in each protocol, through its maker's client."""

import base64
import socket

import anthropic
import openai
import pytest

from ssd_local import Engine

from support.pictures import asking, noise, parts, saved, url
from support.server import serving

# It is larger than any request to a model that takes only text may be.
PHOTO = saved(noise(0, (1200, 800)))
QUESTION = asking("Is", PHOTO, "new?")
BLOCK = {
    "type": "image",
    "source": {
        "type": "base64",
        "media_type": "image/png",
        "data": base64.b64encode(PHOTO).decode(),
    },
}
ITEM = {"type": "input_image", "image_url": url(PHOTO), "detail": "auto"}
CALL = {"id": "1", "type": "function", "function": {"name": "clock", "arguments": "{}"}}
RESULT = [
    *asking("Look"),
    {"role": "assistant", "tool_calls": [CALL]},
    {"role": "tool", "tool_call_id": "1", "content": parts("Here:", PHOTO)},
]


@pytest.fixture(scope="module")
def server(seeing_target):
    with serving("-m", seeing_target, "--temp", 0, "--frequency-penalty", 2, "-n", 12) as server:
        yield server


@pytest.fixture(scope="module")
def expected(seeing_target):
    with Engine(seeing_target) as engine:
        options = {"temperature": 0, "frequency_penalty": 2, "max_tokens": 12}
        results = [engine.generate(each, **options) for each in (QUESTION, RESULT)]
    return [(each.text, each.stats.prompt_tokens) for each in results]


def test_chat_completions(server, expected):
    create = server.client().chat.completions.create
    replies = [create(model="any", messages=each) for each in (QUESTION, RESULT)]
    assert [(r.choices[0].message.content, r.usage.prompt_tokens) for r in replies] == expected


def test_responses(server, expected):
    is_, new, here = ({"type": "input_text", "text": text} for text in ("Is", "new?", "Here:"))
    question = [{"role": "user", "content": [is_, ITEM, new]}]
    result = [
        {"role": "user", "content": "Look"},
        {"type": "function_call", "call_id": "1", **CALL["function"]},
        {"type": "function_call_output", "call_id": "1", "output": [here, ITEM]},
    ]
    create = server.client().responses.create
    replies = [create(model="any", input=each) for each in (question, result)]
    assert [(each.output_text, each.usage.input_tokens) for each in replies] == expected


def test_messages(server, expected):
    is_, new, here = parts("Is", "new?", "Here:")
    question = [{"role": "user", "content": [is_, BLOCK, new]}]
    result = [
        {"role": "user", "content": "Look"},
        {
            "role": "assistant",
            "content": [{"type": "tool_use", "id": "1", "name": "clock", "input": {}}],
        },
        {
            "role": "user",
            "content": [{"type": "tool_result", "tool_use_id": "1", "content": [here, BLOCK]}],
        },
    ]
    messages = server.anthropic().messages
    for asked, (text, tokens) in zip((question, result), expected, strict=True):
        assert messages.create(model="any", messages=asked, max_tokens=12).content[0].text == text
        assert messages.count_tokens(model="any", messages=asked).input_tokens == tokens


def test_no_address_is_fetched_and_no_path_is_opened(server, tmp_path):
    (path := tmp_path / "private.png").write_bytes(PHOTO)
    client, refused = server.client(), "no address or path is read"
    with socket.create_server(("127.0.0.1", 0)) as site:
        for address in (
            f"http://127.0.0.1:{site.getsockname()[1]}/a.png",
            str(path),
            path.as_uri(),
        ):
            part = {"type": "image_url", "image_url": {"url": address}}
            with pytest.raises(openai.BadRequestError, match=refused):
                client.chat.completions.create(
                    model="any", messages=[{"role": "user", "content": [part]}]
                )
            item = ITEM | {"image_url": address}
            with pytest.raises(openai.BadRequestError, match=refused):
                client.responses.create(model="any", input=[{"role": "user", "content": [item]}])
            block = {"type": "image", "source": {"type": "url", "url": address}}
            with pytest.raises(anthropic.BadRequestError, match=refused):
                server.anthropic().messages.create(
                    model="any", max_tokens=1, messages=[{"role": "user", "content": [block]}]
                )
        site.setblocking(False)
        with pytest.raises(BlockingIOError):
            site.accept()


def test_a_damaged_picture_is_the_clients_fault(server):
    with pytest.raises(openai.BadRequestError, match="Picture 1 is a damaged picture"):
        server.client().chat.completions.create(model="any", messages=asking(PHOTO[:999]))
