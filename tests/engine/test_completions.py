"""The methods that llama-cpp-python has too, beside its own on a real model."""

import inspect
import json

import llama_cpp
import pytest

from ssd_local import Engine

from support.reference import llama

COUNTING = "one, two, three, four, five,"
QUESTION = [{"role": "user", "content": "What is the capital of France?"}]
CITY = {"properties": {"city": {"enum": ["Paris", "Rome"]}}, "required": ["city"]}


@pytest.fixture(scope="module")
def both(real_draft):
    # On the same kernels, so that the numbers can be compared closely.
    with Engine(real_draft, ctx_size=128, kernels="stock", mode="ar") as ours:
        yield ours, llama(real_draft, n_ctx=128, logits_all=True, flash_attn=True)


def comparable(value, numbers):
    """Without what differs from call to call. Floats are moved to `numbers`."""
    if isinstance(value, dict):
        return {
            key: type(item) if key in ("id", "created") else comparable(item, numbers)
            for key, item in sorted(value.items())
            if key != "bytes"  # which they leave empty
        }
    if isinstance(value, list):
        return [comparable(item, numbers) for item in value]
    if isinstance(value, str | int | None):
        return value
    numbers.append(float(value))
    return float


def check_alike(ours, theirs):
    our_numbers, their_numbers = [], []
    assert comparable(ours, our_numbers) == comparable(theirs, their_numbers)
    assert our_numbers == pytest.approx(their_numbers, abs=0.3)


@pytest.mark.parametrize("method", ["create_completion", "create_chat_completion", "__call__"])
def test_the_arguments_and_defaults_are_theirs(method):
    def defaults(owner):
        parameters = inspect.signature(getattr(owner, method)).parameters.values()
        return [
            (each.name, each.default or None)
            for each in parameters
            if each.kind == each.POSITIONAL_OR_KEYWORD
        ]

    assert defaults(Engine) == defaults(llama_cpp.Llama)


@pytest.mark.parametrize(
    "arguments",
    [
        {},
        {"stop": ["eight"], "echo": True, "model": "mine", "max_tokens": -1, "seed": -1},
        {"repeat_penalty": 1.3, "presence_penalty": 5, "max_tokens": 3},
        {"logit_bias": {1: -100, 2000: 100}, "max_tokens": 3, "top_k": -1},
        {"logprobs": 1, "max_tokens": 4},
    ],
)
def test_a_completion(both, arguments):
    check_alike(*(each.create_completion(COUNTING, temperature=0, **arguments) for each in both))


def test_a_prompt_of_token_ids(both):
    tokens = both[1].tokenize(COUNTING.encode())
    check_alike(*(each(tokens, temperature=0, max_tokens=3) for each in both))


@pytest.mark.parametrize(
    "arguments",
    [
        {"max_tokens": 7},
        {"max_tokens": 3, "logprobs": True, "top_logprobs": 1},
        {"stop": " is"},
    ],
)
def test_a_chat_completion(both, arguments):
    check_alike(
        *(each.create_chat_completion(QUESTION, temperature=0, **arguments) for each in both)
    )


def test_a_schema_gives_the_same_value(both):
    options = {"response_format": {"type": "json_object", "schema": CITY}, "temperature": 0}
    replies = [each.create_chat_completion(QUESTION, **options)["choices"][0] for each in both]
    assert [json.loads(each["message"]["content"]) for each in replies] == [{"city": "Paris"}] * 2


def test_streams(both):
    arguments = {"temperature": 0, "max_tokens": 5, "stream": True}
    check_alike(*(list(each.create_completion(COUNTING, **arguments)) for each in both))
    check_alike(*(list(each.create_chat_completion(QUESTION, **arguments)) for each in both))


def test_a_prompt_that_is_too_long_is_a_value_error(both):
    for each in both:
        with pytest.raises(ValueError, match="context"):
            each.create_completion("word " * 300)


def test_a_stop_string_does_not_leak_through_logprobs(engine):
    arguments = {"grammar": 'root ::= "xé-STOP"', "stop": "STOP", "logprobs": 0, "mode": "sd"}
    whole = engine.create_completion("Hi", **arguments)["choices"][0]
    events = list(engine.create_completion("Hi", stream=True, **arguments))[:-1]
    offsets = [at for event in events for at in event["choices"][0]["logprobs"]["text_offset"]]
    assert (whole["text"], whole["logprobs"]["text_offset"]) == ("xé-", [2, 3, 3, 4])
    assert offsets == [2, 3, 3, 4]


@pytest.mark.parametrize(
    "argument",
    [
        {"suffix": "end"},
        {"tfs_z": 0.5},
        {"mirostat_mode": 2},
        {"logits_processor": [1]},
        {"stopping_criteria": "end"},
        {"echo": True, "logprobs": 1},
        {"logits": True},
    ],
)
def test_what_cannot_be_honoured_raises(engine, argument):
    with pytest.raises(ValueError, match=next(iter(argument))):
        engine.create_completion("Hi", **argument)


def test_so_do_tools_and_unknown_arguments(engine):
    with pytest.raises(ValueError, match="tools"):
        engine.create_chat_completion(QUESTION, tools=[{"type": "function"}])
    with pytest.raises(TypeError, match="did you mean temperature"):
        engine.create_chat_completion(QUESTION, temprature=0)
