"""`/v1/messages`, through the `anthropic` client and against its types."""

import re

import anthropic
import pytest
from anthropic.types import Message, RawMessageStreamEvent
from pydantic import BaseModel, TypeAdapter

from support.script import CLOCK, CLOCK_CALLS, LONG_CALL, LONG_INPUT, PATCH, THOUGHT
from support.server import HELLO, LETTERS, serving

PATH = "/v1/messages"
TOOL = {
    "name": "clock",
    "input_schema": CLOCK["function"]["parameters"],
}
ASKED = [{"role": "user", "content": "Time?"}]
USUAL = {"model": "any", "max_tokens": 50, "messages": ASKED}


@pytest.fixture(scope="module")
def messages(acting_server):
    with acting_server.anthropic() as client:
        yield client.messages


def saying(actor, *lines, **request):
    return USUAL | {"extra_body": actor.saying(*lines), **request}


def test_a_round_trip_whole_and_streamed(actor, messages):
    request = saying(actor, *THOUGHT, *CLOCK_CALLS, tools=[TOOL], system="Be brief.")
    whole = Message.model_validate(messages.create(**request).to_dict())
    with messages.stream(**request) as stream:
        streamed = stream.get_final_message()
    for reply in (whole, streamed):
        thinking, *calls = reply.content
        assert (reply.stop_reason, thinking.thinking) == ("tool_use", "Hmm.")
        assert [(call.name, call.input) for call in calls] == [("clock", {"zone": "UTC"})] * 2
    read = messages.count_tokens(model="any", messages=ASKED, tools=[TOOL], system="Be brief.")
    usage = streamed.usage
    assert (usage.input_tokens, usage.cache_read_input_tokens) == (1, read.input_tokens - 1)

    results = [{"type": "tool_result", "tool_use_id": call.id, "content": "12"} for call in calls]
    turns = [
        *ASKED,
        {"role": "assistant", "content": streamed.content},
        {"role": "user", "content": results},
    ]
    answer = messages.create(**request | saying(actor, "Noon", messages=turns))
    assert ([block.text for block in answer.content], answer.stop_reason) == (["Noon"], "end_turn")
    assert answer.usage.cache_read_input_tokens >= read.input_tokens


def test_the_order_of_events(actor, acting_server):
    request = USUAL | actor.saying(*THOUGHT, "Noon", CLOCK_CALLS[0]) | {"tools": [TOOL]}
    names = []
    for name, body in acting_server.events(PATH, request):
        event = TypeAdapter(RawMessageStreamEvent).validate_python(body)
        assert event.type == name
        names.append(event.delta.type if name == "content_block_delta" else name)

    def block(*deltas):
        return ["content_block_start", *(f"{each}_delta" for each in deltas), "content_block_stop"]

    blocks = [*block("thinking", "signature"), *block("text"), *block("input_json")]
    assert names == ["message_start", *blocks, "message_delta", "message_stop"]


def test_why_it_stops(actor, messages):
    reply = messages.create(**saying(actor, "Noon", "Hmm.", stop_sequences=["x", "mm"]))
    assert (reply.content[0].text, reply.stop_reason, reply.stop_sequence) == (
        "NoonH",
        "stop_sequence",
        "mm",
    )
    assert (
        messages.create(**saying(actor, "Noon", "Hmm.", max_tokens=1)).stop_reason == "max_tokens"
    )


def test_the_contexts_end(messages):
    def request(length):
        return {"model": "any", "messages": [{"role": "user", "content": "z" * length}]}

    room = 4096 - messages.count_tokens(**request(0)).input_tokens
    reply = messages.create(**request(room - 2), max_tokens=50, extra_body=LETTERS)
    assert (reply.stop_reason, reply.usage.output_tokens) == ("model_context_window_exceeded", 2)
    with pytest.raises(anthropic.BadRequestError, match="too long: 4096 tokens > 4095 maximum"):
        messages.create(**request(room), max_tokens=50)


def test_a_long_calls_input_streams(actor, messages):
    tool = {"name": "patch", "input_schema": PATCH["function"]["parameters"]}
    with messages.stream(**saying(actor, *LONG_CALL, tools=[tool])) as stream:
        assert sum(event.type == "input_json" for event in stream) > 2
        assert stream.get_final_message().content[0].input == {"input": LONG_INPUT}
    with messages.stream(**saying(actor, *LONG_CALL, tools=[tool], max_tokens=4)) as stream:
        assert stream.get_final_message().stop_reason == "max_tokens"


def test_a_results_status_and_a_deferred_tool(messages):
    def count(tools, **result):
        call = {"type": "tool_use", "id": "1", "name": "clock", "input": {}}
        turns = [
            *ASKED,
            {"role": "assistant", "content": [call]},
            {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "1", **result}]},
        ]
        return messages.count_tokens(model="any", messages=turns, tools=tools).input_tokens

    plain = count([TOOL])
    assert count([TOOL], status="failed") == count([TOOL], is_error=True) > plain
    assert count([TOOL], status="running") > count([TOOL], status="completed") == plain

    other = TOOL | {"name": "sundial"}
    both, deferred = [TOOL, other], [TOOL, other | {"defer_loading": True}]
    found = [{"type": "tool_reference", "tool_name": "sundial"}]
    assert count(deferred) == plain
    assert count(deferred, content=found) == count(both, content=found) > count(both)


def test_a_last_message_of_the_assistant_is_continued(acting_server, messages):
    turns = [*HELLO, {"role": "assistant", "content": "The three colours are"}]
    chat = {"messages": turns, "continue_final_message": True, "max_tokens": 1}
    read = acting_server.ask("POST", "/v1/chat/completions", chat)[1]["usage"]["prompt_tokens"]
    assert messages.count_tokens(model="any", messages=turns).input_tokens == read


def test_structured_output_and_a_forced_tool(messages):
    class Answer(BaseModel):
        sure: bool

    request = USUAL | {"thinking": {"type": "disabled"}, "max_tokens": 200}
    assert isinstance(messages.parse(output_format=Answer, **request).parsed_output, Answer)
    for choice in (
        {"type": "any", "disable_parallel_tool_use": True},
        {"type": "tool", "name": "clock"},
    ):
        reply = messages.create(tools=[TOOL], tool_choice=choice, **request)
        assert [block.name for block in reply.content] == ["clock"]


def test_what_claude_code_sends_stays_cached(actor, acting_server):
    def ask(attribution):
        cached = {"type": "text", "cache_control": {"type": "ephemeral"}}
        request = {
            "system": [
                {"type": "text", "text": f"x-anthropic-billing-header: cch={attribution};"},
                cached | {"text": "You are an agent."},
            ],
            "messages": [
                {"role": "user", "content": [cached | {"text": "A"}, cached | {"text": "." * 70}]},
                {"role": "system", "content": "." * 70},
            ],
            "tools": [TOOL],
            "max_tokens": 32000,
            "metadata": {"user_id": "a"},
            "thinking": {"type": "adaptive", "display": "omitted"},
            "output_config": {"effort": "high"},
            "context_management": {"edits": [{"type": "clear_thinking_20251015", "keep": "all"}]},
        }
        return acting_server.ask("POST", f"{PATH}?beta=true", request | actor.saying("Noon"))[1]

    assert ask(1)["content"] == [{"type": "text", "text": "Noon"}]
    assert ask(2)["usage"]["input_tokens"] == 1


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"max_tokens": None}, "max_tokens is required"),
        ({"messages": []}, "empty"),
        ({"messages": [{"role": "tool", "content": "a"}]}, "a role"),
        ({"messages": [{"role": "user", "content": [{"type": "image"}]}]}, "'image'"),
        ({"messages": [{"role": "user", "content": "a" * 9000}]}, "^prompt is too long"),
        ({"tools": [{"type": "web_search_20250305", "name": "web_search"}]}, "web_search"),
        ({"tools": [{"name": "a"}]}, "input_schema"),
        ({"tool_choice": {"type": "tool"}}, "tool_choice"),
        ({"container": "a"}, "container is not supported"),
    ],
)
def test_refusals(messages, fields, words):
    with pytest.raises(anthropic.BadRequestError) as refusal:
        messages.create(**USUAL, extra_body=fields)
    body = anthropic.types.ErrorResponse.model_validate(refusal.value.body | {"request_id": None})
    assert body.error.type == "invalid_request_error"
    assert re.search(words, body.error.message)


def test_either_kind_of_key_and_a_failure_during_a_stream(long_target):
    with serving("-m", long_target, "-c", 50_000, "--api-key", "sesame") as server:
        with pytest.raises(anthropic.AuthenticationError) as refusal:
            server.anthropic(api_key="barley").messages.create(**USUAL)
        assert refusal.value.body["type"] == "error"
        assert server.ask("POST", "/tokenize", {"content": "a"})[0] == 401
        (model,) = server.anthropic(api_key="sesame").models.list()
        assert model.display_name == long_target.name
        long = {"messages": [{"role": "user", "content": "z" * 49_000}], "stream": True}
        events = server.anthropic(auth_token="sesame").messages.create(**USUAL | long)
    with pytest.raises(anthropic.APIStatusError, match="closed"):
        list(events)
