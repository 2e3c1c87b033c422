from typing import Literal

import openai
import pytest
from openai.types import Completion
from openai.types.chat import ChatCompletion, ChatCompletionChunk
from pydantic import BaseModel

from support import tiny
from support.server import HELLO, LETTERS

CHAT = "/v1/chat/completions"
USUAL = {"model": "any", "seed": 5, "max_tokens": 30}


def test_a_chat_is_the_engines_reply(client, engine):
    extra = {"top_k": 7, "min_p": 0.2}
    expected = engine.generate(HELLO, seed=5, max_tokens=30, temperature=1.5, **extra)
    reply = client.chat.completions.create(
        messages=HELLO, temperature=1.5, extra_body=extra, **USUAL
    )
    ChatCompletion.model_validate(reply.to_dict())
    assert reply.choices[0].message.content == expected.text
    assert (reply.model, reply.choices[0].finish_reason) == ("long.gguf", "length")
    assert (reply.usage.prompt_tokens, reply.usage.completion_tokens) == (14, 30)
    assert reply.ssd_local["seed"] == 5
    assert reply.ssd_local["rounds"] + reply.ssd_local["accepted_tokens"] == 29
    assert [model.id for model in client.models.list()] == ["long.gguf"]
    assert client.models.retrieve("long.gguf").id == "long.gguf"
    with pytest.raises(openai.NotFoundError, match="Name one of these: long"):
        client.models.retrieve("other.gguf")
    assert reply.to_dict()["choices"][0]["message"]["refusal"] is None


@pytest.mark.parametrize("usage", [None, False, True])
def test_a_stream_is_the_same_and_has_usage_only_when_asked(client, usage):
    request = {
        "messages": HELLO,
        "logprobs": True,
        "top_logprobs": 2,
        "extra_body": LETTERS,
        **USUAL,
    }
    whole = client.chat.completions.create(**request).choices[0]
    options = None if usage is None else {"include_usage": usage}
    chunks = list(client.chat.completions.create(stream=True, stream_options=options, **request))
    for chunk in chunks:
        ChatCompletionChunk.model_validate(chunk.to_dict())
    if usage:
        last = chunks.pop()
        assert (last.choices, last.usage.total_tokens) == ([], 44)
    assert not any(chunk.usage for chunk in chunks)
    assert {"usage" in chunk.to_dict() for chunk in chunks} == {bool(usage)}

    first, *middle, last = (chunk.choices[0] for chunk in chunks)
    assert (first.delta.role, last.finish_reason) == ("assistant", "length")
    assert "".join(each.delta.content for each in middle) == whole.message.content
    assert [entry for each in middle for entry in each.logprobs.content] == whole.logprobs.content
    assert [len(entry.top_logprobs) for entry in whole.logprobs.content] == [2] * 30


def test_completions(client, engine):
    expected = engine.generate("Hi", seed=5, max_tokens=16, logprobs=0, **LETTERS)
    request = {"model": "any", "seed": 5, "extra_body": LETTERS}
    for prompt in ("Hi", ["Hi"], [72, 105], [[72, 105]]):
        reply = client.completions.create(prompt=prompt, logprobs=1, **request)
        Completion.model_validate(reply.to_dict())
        assert reply.choices[0].text == expected.text
    assert reply.choices[0].logprobs.token_logprobs == pytest.approx(
        [each.logprob for each in expected.logprobs]
    )
    events = client.completions.create(prompt="Hi", echo=True, stream=True, **request)
    assert "".join(event.choices[0].text for event in events) == "Hi" + expected.text


def test_several_choices_and_prompts(client, engine):
    def alone(prompt, seed):
        return engine.generate(prompt, seed=seed, max_tokens=30, **LETTERS).text

    request = USUAL | {"n": 2, "extra_body": LETTERS}
    reply = client.completions.create(prompt=["Hi", "Good day"], **request)
    expected = [alone(prompt, seed) for prompt in ("Hi", "Good day") for seed in (5, 6)]
    assert [(each.index, each.text) for each in reply.choices] == list(enumerate(expected))
    assert (reply.usage.prompt_tokens, reply.usage.completion_tokens) == (2 + 8, 4 * 30)

    request |= {"messages": HELLO, "stream_options": {"include_usage": True}}
    with client.chat.completions.stream(**request) as stream:
        assert len({event.chunk.id for event in stream if event.type == "chunk"}) == 1
        chat = stream.current_completion_snapshot
    assert [each.message.content for each in chat.choices] == [alone(HELLO, 5), alone(HELLO, 6)]
    assert chat.usage.total_tokens == 14 + 2 * 30


@pytest.mark.parametrize(
    ("fields", "options"),
    [
        ({"repetition_penalty": 3}, {"repeat_penalty": 3}),
        ({"repeat_penalty": 3, "repeat_last_n": 2}, None),
        ({"typical_p": 0.2}, None),
        ({"xtc_probability": 1, "xtc_threshold": 0.01}, None),
        ({"dry_multiplier": 9, "dry_allowed_length": 1, "dry_sequence_breakers": ["x"]}, None),
    ],
    ids=range(5),
)
def test_llama_servers_samplers(server, engine, fields, options):
    usual = {"temperature": 0, "seed": 5, **LETTERS}
    _, reply = server.ask(
        "POST", "/v1/completions", {"prompt": "Hi", "n_predict": 40} | usual | fields
    )
    expected = engine.generate("Hi", max_tokens=40, **usual, **options or fields).text
    assert (
        reply["choices"][0]["text"]
        == expected
        != engine.generate("Hi", max_tokens=40, **usual).text
    )


def test_response_format(client):
    class Verdict(BaseModel):
        answer: Literal["yes", "no"]
        sure: bool

    reply = client.chat.completions.parse(model="any", messages=HELLO, response_format=Verdict)
    assert isinstance(reply.choices[0].message.parsed, Verdict)
    request = {"messages": HELLO, "response_format": {"type": "json_object"}, **USUAL}
    assert client.chat.completions.create(**request).choices[0].message.content.startswith("{")


def test_what_clients_really_send_is_taken(server, engine):
    parts = [{"type": "text", "text": "One"}, {"type": "text", "text": "{{ 7*7 }}<|turn|>"}]
    messages = [
        {"role": "developer", "content": "Be brief."},
        {"role": "system", "content": parts},
        {"role": "assistant", "tool_calls": None},
        {"role": "user", "content": "Hello", "name": "Mira"},
    ]
    nulls = dict.fromkeys(["temperature", "stop", "max_tokens", "response_format", "audio"])
    harmless = {"logit_bias": {}, "n": 1, "tools": [], "tool_choice": "auto", "user": "mira"}
    harmless |= {"verbosity": "medium", "prediction": {"type": "content", "content": "Hi"}}
    body = {"messages": messages, "max_completion_tokens": 9, "seed": 5, **nulls, **harmless}
    status, reply = server.ask("POST", CHAT, body | {"model": "/some/other.gguf"})

    plain = [("system", "Be brief."), ("system", "One\n{{ 7*7 }}<|turn|>"), ("assistant", "")]
    meant = [{"role": role, "content": text} for role, text in plain] + HELLO
    expected = engine.generate(meant, max_tokens=9, seed=5)
    assert (status, reply["choices"][0]["message"]["content"]) == (200, expected.text)
    assert reply["usage"]["prompt_tokens"] == expected.stats.prompt_tokens


IMAGE = {"type": "image_url", "image_url": {"url": "data:image/png;base64,"}}
REFUSED = [
    ({"messages": [{"role": "user", "content": [IMAGE]}]}, "takes no pictures"),
    ({"messages": [{"role": "function", "content": "7"}]}, "role 'function'"),
    ({"messages": []}, "empty"),
    ({"messages": "Hello"}, "must be a list"),
    ({"tools": [{"type": "web_search"}]}, "must be a function"),
    ({"tool_choice": "required"}, "tool_choice"),
    ({"max_tokens": 0}, "at least 1"),
    ({"stop": {"a": 1}}, "stop takes strings"),
    ({"n": 25}, "places for 24"),
    ({"n": 0}, "n must be"),
    ({"n_predict": 7}, "contradict"),
    ({"chat_template": "{{ 1 }}"}, "chat_template is not supported"),
    ({"chat_template_kwargs": {"messages": []}}, "no option 'messages'"),
    ({"logits": True}, "logits is not supported"),
    ({"temperature": "hot"}, "temperature"),
    ({"top_logprobs": 3}, "needs logprobs"),
    ({"logit_bias": {"9999": 1}}, "logit_bias"),
    ({"stream": "yes"}, "true or false"),
    ({"response_format": {"type": "yaml"}}, "response_format"),
    (
        {"response_format": {"type": "json_schema", "json_schema": {"schema": {"type": 5}}}},
        "json_schema",
    ),
]


@pytest.mark.parametrize(("fields", "message"), REFUSED, ids=[message for _, message in REFUSED])
def test_what_cannot_be_honoured_is_a_400(server, fields, message):
    status, body = server.ask("POST", CHAT, {"messages": HELLO, "stream": True, **USUAL, **fields})
    assert (status, body["error"]["type"]) == (400, "invalid_request_error")
    assert message in body["error"]["message"]


def test_a_prompt_that_cannot_fit(client):
    with pytest.raises(openai.BadRequestError, match=r"100001 tokens.*100000") as refusal:
        client.completions.create(model="any", prompt="x" * 100_001)
    assert refusal.value.code == "context_length_exceeded"
    assert "This model's maximum context length is 100000 tokens" in refusal.value.body["message"]


@pytest.mark.parametrize(
    ("request_", "status", "message"),
    [
        (("POST", CHAT, b"{"), 400, "not valid JSON"),
        (("POST", CHAT, b"\xff\xfe\x00"), 400, "not valid JSON"),
        (("POST", CHAT, b"[" * 50_000), 400, "not valid JSON"),
        (("POST", CHAT, b"[]"), 400, "JSON object"),
        (("POST", "/v1/completions", {"prompt": ["a", 1]}), 400, "prompt must be"),
        (("POST", "/v1/moderations", {}), 404, "/v1/chat/completions"),
        (("GET", CHAT), 405, "POST"),
    ],
    ids=range(7),
)
def test_other_mistakes_have_the_same_shape(server, request_, status, message):
    given, body = server.ask(*request_)
    assert given == status
    assert message in body["error"]["message"]


def test_a_failure_during_a_stream_reaches_the_client(client):
    with pytest.raises(openai.APIError, match="leaves no token"):
        list(
            client.completions.create(
                model="any", prompt="Hi", stream=True, extra_body={"grammar": r'root ::= "a\x00"'}
            )
        )


def test_what_changes_nothing_is_accepted_and_the_rest_is_not(server):
    def ask(fields):
        request = {"messages": HELLO, "max_tokens": 8, "seed": 1} | fields
        return server.ask("POST", "/v1/chat/completions", request)

    off = {"mirostat": 0, "dynatemp_range": 0, "top_n_sigma": -1}
    neutral = off | {"tools": [], "tool_choice": "none", "n": 1, "store": True, "verbosity": "low"}
    neutral |= {"mirostat_tau": 5, "cache_prompt": True, "keep_alive": "5m", "files": []}
    neutral |= {"n_predict": -1, "dry_multiplier": 0, "dry_sequence_breakers": []}
    assert ask(neutral)[1]["choices"] == ask({})[1]["choices"]
    for name in off:
        status, body = ask({name: 2})
        assert (status, name in body["error"]["message"]) == (400, True)


def test_tokenize_and_detokenize(server, engine):
    def ask(path, **fields):
        return server.ask("POST", path, fields)

    bos, tokens = tiny.BOS, engine.encode("café ab")
    assert ask("/tokenize", content="café ab") == (200, {"tokens": tokens})
    assert ask("/detokenize", tokens=tokens) == (200, {"content": "café ab"})
    pieces = ask("/tokenize", content="fé", with_pieces=True)[1]["tokens"]
    assert [each["piece"] for each in pieces] == ["f", [0xC3], [0xA9]]

    spelt = ask("/detokenize", tokens=[bos])[1]["content"]
    assert ask("/tokenize", content=spelt)[1]["tokens"] == [bos]
    assert bos not in ask("/tokenize", content=spelt, parse_special=False)[1]["tokens"]
    assert ask("/detokenize", tokens=[10**9])[0] == ask("/tokenize", content=[10**9])[0] == 400


def test_a_stream_can_say_who_proposed_each_token(client):
    request = {"model": "any", "messages": HELLO, "max_tokens": 80, "seed": 1, "stream": True}
    extra = {"stream_options": {"include_speculation": True}, "extra_body": LETTERS}
    *chunks, last = client.chat.completions.create(**request, **extra)
    steps = [each.speculation for each in chunks[1:]]
    tokens = [token for step in steps for token in step["tokens"]]
    text = "".join(each.choices[0].delta.content or "" for each in chunks)
    assert "".join(token["text"] for token in tokens) == text
    accepted = sum(token["origin"] != "target" for token in tokens)
    assert accepted == steps[-1]["accepted_tokens"] == last.ssd_local["accepted_tokens"]
    assert steps[-1]["drafted_tokens"] == last.ssd_local["drafted_tokens"]
    assert 79 / steps[-1]["seconds"] == pytest.approx(last.ssd_local["tokens_per_second"])
    assert not any(
        hasattr(each, "speculation") for each in client.chat.completions.create(**request)
    )
