"""Thinking and tools, through the `openai` client."""

import json

import openai
import pytest
from openai.types.chat import ChatCompletion

from support.script import CLOCK, LONG_CALL, LONG_INPUT, PATCH, THOUGHT
from support.script import CLOCK_CALLS as CALLS
from support.server import HELLO

TOOLS = [CLOCK]


@pytest.fixture(scope="module")
def chats(acting_server):
    with acting_server.client() as client:
        yield client.chat.completions


def saying(actor, *lines):
    return {"model": "any", "messages": HELLO, **actor.saying(*lines)}


def test_a_round_trip_whole_and_streamed(actor, chats):
    request = saying(actor, *THOUGHT, *CALLS) | {"tools": TOOLS, "seed": 1}
    whole = ChatCompletion.model_validate(chats.create(**request).to_dict())
    message = whole.choices[0].message
    assert (message.content, message.reasoning_content) == (None, "Hmm.")
    assert [call.function.arguments for call in message.tool_calls] == ['{"zone": "UTC"}'] * 2

    with chats.stream(**request) as stream:
        streamed = stream.get_final_completion().choices[0]
    assert streamed.finish_reason == whole.choices[0].finish_reason == "tool_calls"
    assert streamed.message.reasoning_content == "Hmm."
    assert [(call.id, call.function.arguments) for call in streamed.message.tool_calls] == [
        (call.id, call.function.arguments) for call in message.tool_calls
    ]

    results = [
        {"role": "tool", "tool_call_id": call.id, "content": "12"} for call in message.tool_calls
    ]
    messages = [*request["messages"], message, *results]
    answer = chats.create(**saying(actor, "Noon") | {"messages": messages, "tools": TOOLS})
    assert (answer.choices[0].message.content, answer.choices[0].finish_reason) == ("Noon", "stop")
    assert answer.usage.prompt_tokens_details.cached_tokens >= whole.usage.prompt_tokens


@pytest.mark.parametrize(
    ("on", "off"),
    [
        ({"reasoning_effort": "high"}, {"reasoning_effort": "none"}),
        ({"reasoning": {"effort": "low"}}, {"reasoning": {"enabled": False}}),
        ({"think": "medium"}, {"think": False}),
        ({"thinking": {"type": "enabled"}}, {"thinking": {"type": "disabled"}}),
        ({"reasoning_format": "deepseek"}, {"enable_thinking": False}),
    ],
    ids=range(5),
)
def test_each_clients_field_for_thinking(actor, chats, on, off):
    request = saying(actor, *THOUGHT, "Noon")
    thought = chats.create(**request, extra_body=on)
    message = thought.choices[0].message
    assert (message.reasoning_content, message.content) == ("Hmm.", "Noon")
    at_once = chats.create(**request, extra_body=off)
    assert at_once.usage.prompt_tokens > thought.usage.prompt_tokens  # by the empty thinking


def test_thinking_is_separate_wherever_it_has_a_field(actor, acting_server, chats):
    request, whole = saying(actor, *THOUGHT, "Noon"), "<think>Hmm.</think>Noon"
    message = chats.create(**request).choices[0].message
    assert (message.reasoning_content, message.content) == ("Hmm.", "Noon")
    inline = chats.create(**request, extra_body={"reasoning": "inline"})
    assert inline.choices[0].message.content == whole

    plain = {"prompt": "Time?", **actor.saying(*THOUGHT, "Noon")}
    assert acting_server.ask("POST", "/v1/completions", plain)[1]["choices"][0]["text"] == whole
    assert acting_server.ask("POST", "/v1/completions", plain | {"reasoning": "separate"})[0] == 400


@pytest.mark.parametrize(
    "budget",
    [
        {"reasoning_budget": 0},
        {"thinking_budget_tokens": 0},
        {"thinking": {"type": "enabled", "budget_tokens": 0}},
        {"reasoning": {"max_tokens": 0}},
    ],
    ids=range(4),
)
def test_each_clients_field_for_a_budget(actor, chats, budget):
    request = saying(actor, *THOUGHT, "Noon")
    assert chats.create(**request, extra_body=budget).choices[0].message.content == "Hmm.Noon"
    unlimited = chats.create(**request, extra_body={"reasoning_budget": -1})
    assert unlimited.choices[0].message.content == "Noon"


def test_a_long_calls_arguments_stream(actor, chats):
    request = saying(actor, *LONG_CALL) | {"tools": [PATCH], "seed": 1}
    (whole,) = chats.create(**request).choices[0].message.tool_calls
    with chats.stream(**request) as stream:
        deltas = [each for each in stream if each.type == "tool_calls.function.arguments.delta"]
        (call,) = stream.get_final_completion().choices[0].message.tool_calls
    assert len(deltas) > 2
    assert (call.id, call.function.arguments) == (whole.id, whole.function.arguments)
    assert json.loads(call.function.arguments) == {"input": LONG_INPUT}


def test_only_the_allowed_tools_are_called(chats):
    def choice(name):
        allowed = [{"type": "function", "function": {"name": name}}]
        return {"type": "allowed_tools", "allowed_tools": {"mode": "required", "tools": allowed}}

    request = {"model": "any", "messages": HELLO, "tools": [PATCH, CLOCK]}
    request |= {"reasoning_effort": "none", "parallel_tool_calls": False}
    (call,) = chats.create(**request, tool_choice=choice("clock")).choices[0].message.tool_calls
    assert call.function.name == "clock"
    with pytest.raises(openai.BadRequestError, match="'watch', which is not a tool"):
        chats.create(**request, tool_choice=choice("watch"))


def test_the_switch_is_taken_for_a_model_that_cannot_think(client):
    switch = {"chat_template_kwargs": {"enable_thinking": False}}
    assert client.chat.completions.create(model="", messages=HELLO, max_tokens=1, extra_body=switch)


def test_a_mismatch_is_an_error_that_holds_the_reply(chats):
    schema = {"items": {"const": 1}, "minItems": 2, "maxItems": 2, "uniqueItems": True}
    format = {"type": "json_schema", "json_schema": {"name": "twins", "schema": schema}}
    request = {"model": "any", "messages": HELLO, "response_format": format}
    request["reasoning_effort"] = "none"  # a random model might think for ever
    with pytest.raises(openai.UnprocessableEntityError, match="non-unique") as refusal:
        chats.create(**request)
    assert refusal.value.body["reply"]["content"] == "[1, 1]"
    with pytest.raises(openai.APIError, match="non-unique"):
        list(chats.create(**request, stream=True))
