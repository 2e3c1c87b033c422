"""`/v1/responses`, through the `openai` client and against its types."""

import json

import openai
import pytest
from openai.types.responses import Response, ResponseStreamEvent
from pydantic import BaseModel, TypeAdapter

from support.script import CLOCK, CLOCK_CALLS, LONG_CALL, LONG_INPUT, PATCH, THOUGHT

PATH = "/v1/responses"
TOOL = {"type": "function", **CLOCK["function"]}
ASKED = "Time?"


@pytest.fixture(scope="module")
def responses(acting_server):
    with acting_server.client() as client:
        yield client.responses


def saying(actor, *lines, **request):
    return {"model": "any", "input": ASKED, "extra_body": actor.saying(*lines), **request}


def checked_events(server, request):
    extra = request.pop("extra_body")
    events = server.events(PATH, request | extra)
    for number, (name, body) in enumerate(events):
        event = TypeAdapter(ResponseStreamEvent).validate_python(body)
        assert (event.type, event.sequence_number) == (name, number)
    return [(name.removeprefix("response."), body) for name, body in events]


def test_a_round_trip_whole_and_streamed(actor, responses):
    request = saying(actor, *THOUGHT, *CLOCK_CALLS, tools=[TOOL], instructions="Be brief.")
    whole = Response.model_validate(responses.create(**request).to_dict())
    with responses.stream(**request) as stream:
        streamed = stream.get_final_response()
    for reply in (whole, streamed):
        thinking, *calls = reply.output
        assert (reply.status, thinking.content[0].text) == ("completed", "Hmm.")
        assert [(each.name, each.arguments) for each in calls] == [("clock", '{"zone": "UTC"}')] * 2
        assert reply.usage.output_tokens_details.reasoning_tokens == 1

    results = [
        {"type": "function_call_output", "call_id": call.call_id, "output": "12"} for call in calls
    ]
    items = [{"role": "user", "content": ASKED}, *whole.output[:1], *calls, *results]
    items = [each if isinstance(each, dict) else each.to_dict() for each in items]
    answer = responses.create(**request | saying(actor, "Noon", input=items))
    assert answer.output_text == "Noon"
    assert answer.usage.input_tokens_details.cached_tokens >= whole.usage.input_tokens


def test_the_order_of_events(actor, acting_server):
    request = saying(actor, *THOUGHT, "Noon", CLOCK_CALLS[0], tools=[TOOL])
    names = [name for name, _ in checked_events(acting_server, request)]

    def item(*inside):
        return ["output_item.added", *inside, "output_item.done"]

    def part(kind):
        return item("content_part.added", f"{kind}.delta", f"{kind}.done", "content_part.done")

    call = item("function_call_arguments.delta", "function_call_arguments.done")
    parts = [*part("reasoning_text"), *part("output_text"), *call]
    assert names == ["created", "in_progress", *parts, "completed"]


def test_a_cut_reply_is_incomplete_and_may_have_logprobs(actor, acting_server):
    request = saying(actor, "Noon", "Hmm.", max_output_tokens=1, top_logprobs=2)
    name, body = checked_events(acting_server, request)[-1]
    reply = Response.model_validate(body["response"])
    assert (name, reply.incomplete_details.reason) == ("incomplete", "max_output_tokens")
    ((token,),) = [part.logprobs for part in reply.output[0].content]
    assert (reply.output[0].status, token.token, len(token.top_logprobs)) == (
        "incomplete",
        "Noon",
        2,
    )


@pytest.mark.parametrize(
    ("tool", "expected"),
    [
        ({"type": "function", **PATCH["function"]}, json.dumps({"input": LONG_INPUT})),
        ({"type": "custom", "name": "patch"}, LONG_INPUT),
    ],
    ids=["function", "custom"],
)
def test_a_long_call_streams(actor, acting_server, tool, expected):
    def events(**more):
        request = saying(actor, *LONG_CALL, tools=[tool], **more)
        return acting_server.events(PATH, request.pop("extra_body") | request)

    whole = events(context_management=[{"type": "compaction"}])
    deltas = [body["delta"] for name, body in whole if name.endswith(".delta")]
    (item,) = whole[-1][1]["response"]["output"]
    assert len(deltas) > 2
    assert "".join(deltas) == item.get("arguments", item.get("input")) == expected
    (cut,) = events(max_output_tokens=4)[-1][1]["response"]["output"]
    assert cut["status"] == "incomplete"


def test_a_custom_tools_grammar(responses):
    def reply(syntax, definition, **more):
        format = {"type": "grammar", "syntax": syntax, "definition": definition}
        tools = [{"type": "custom", "name": "patch", "format": format}]
        return responses.create(input=ASKED, tools=tools, reasoning={"effort": "none"}, **more)

    forced = {"tool_choice": {"type": "custom", "name": "patch"}}
    assert reply("regex", "up|down", **forced).output[0].input in ("up", "down")
    short, long = (reply("lark", "z" * n, max_output_tokens=1).usage for n in (1, 100))
    assert long.input_tokens == short.input_tokens + 99


def test_structured_output(responses):
    class Answer(BaseModel):
        sure: bool

    reply = responses.parse(
        model="any", input="Well?", text_format=Answer, reasoning={"effort": "none"}
    )
    assert isinstance(reply.output_parsed, Answer)


def test_it_is_the_same_prompt_as_a_chat(acting_server):
    call = {"name": "clock", "arguments": '{"zone": "UTC"}'}
    items = [
        {"type": "message", "role": "developer", "content": [{"type": "input_text", "text": "B"}]},
        {"role": "user", "content": "C"},
        {"type": "reasoning", "summary": [{"type": "summary_text", "text": "D"}]},
        {"role": "assistant", "content": [{"type": "output_text", "text": "E"}]},
        {"type": "function_call", "call_id": "1", **call},
        {
            "type": "function_call_output",
            "call_id": "1",
            "output": [{"type": "input_text", "text": "F"}],
        },
    ]
    messages = [
        {"role": "system", "content": "A\n\nB"},
        {"role": "user", "content": "C"},
        {
            "role": "assistant",
            "content": "E",
            "reasoning_content": "D",
            "tool_calls": [{"id": "1", "function": call}],
        },
        {"role": "tool", "tool_call_id": "1", "content": "F"},
    ]
    chat = {"messages": messages, "tools": [CLOCK], "max_tokens": 1}
    read = acting_server.ask("POST", "/v1/chat/completions", chat)[1]["usage"]["prompt_tokens"]
    request = {"instructions": "A", "input": items, "tools": [TOOL], "max_output_tokens": 1}
    usage = acting_server.ask("POST", PATH, request)[1]["usage"]
    assert (usage["input_tokens"], usage["input_tokens_details"]["cached_tokens"]) == (
        read,
        read - 1,
    )


def test_what_codex_sends(actor, acting_server):
    tools = [
        {"type": "custom", "name": "patch", "format": {"type": "text"}},
        {
            "type": "namespace",
            "name": "house",
            "description": "",
            "tools": [TOOL | {"strict": False}],
        },
        {"type": "web_search", "external_web_access": False},
    ]
    usual = {
        "tools": tools,
        "tool_choice": "auto",
        "parallel_tool_calls": True,
        "reasoning": {"summary": "auto"},
        "store": False,
        "include": ["reasoning.encrypted_content"],
        "prompt_cache_key": "thread",
        "text": {"verbosity": "low"},
        "client_metadata": {"a": "b"},
    }
    lines = [line for line in actor.ids if '"patch"' in line or '"house.clock"' in line]
    output = checked_events(acting_server, saying(actor, *lines, **usual))[-1][1]["response"][
        "output"
    ]
    patch, clock = output
    assert (patch["type"], patch["name"], patch["input"]) == ("custom_tool_call", "patch", "+a")
    assert (clock["namespace"], clock["name"]) == ("house", "clock")

    results = [
        {"type": f"{each['type']}_output", "call_id": each["call_id"], "output": "." * 70}
        for each in output
    ]
    items = [{"role": "user", "content": ASKED}, *output, *results]
    assert (
        checked_events(acting_server, saying(actor, "Noon", input=items, **usual))[-1][0]
        == "completed"
    )


def test_a_choice_of_tools(responses):
    other = {"type": "function", "name": "other"}
    allowed = {"type": "allowed_tools", "mode": "required", "tools": [other]}
    for choice in (other, allowed):
        request = {"tools": [TOOL, other], "tool_choice": choice, "parallel_tool_calls": False}
        reply = responses.create(model="any", input="Go", reasoning={"effort": "none"}, **request)
        assert [(each.name, json.loads(each.arguments)) for each in reply.output] == [("other", {})]


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"previous_response_id": "resp_1"}, "stores no responses"),
        ({"store": True}, "stores no responses"),
        ({"background": True}, "stores no responses"),
        ({"conversation": "conv_1"}, "stores no responses"),
        ({"input": [{"type": "item_reference", "id": "msg_1"}]}, "stores no responses"),
        ({"input": [{"role": "user", "content": [{"type": "input_image"}]}]}, "send its data"),
        ({"input": [{"type": "function_call", "name": "a"}]}, r"input\[0\].*incomplete"),
        ({"input": 3}, "input must be"),
        ({"input": []}, "empty"),
        ({"tools": [{"type": "web_search"}]}, "web_search"),
        ({"tools": [{"type": "function"}]}, "a tool must be like"),
        ({"text": {"format": {"type": "json_schema"}}}, "schema"),
        ({"moderation": {"model": "a"}}, "moderation is not supported"),
    ],
)
def test_refusals(responses, fields, words):
    with pytest.raises(openai.BadRequestError, match=words):
        responses.create(model="any", input="Hi", extra_body=fields)


def test_nothing_can_be_retrieved(responses):
    with pytest.raises(openai.NotFoundError, match="stores no responses"):
        responses.retrieve("resp_1")


def test_a_failure_is_the_last_event(actor, acting_server):
    schema = {
        "type": "array",
        "items": {"const": 1},
        "minItems": 2,
        "maxItems": 2,
        "uniqueItems": True,
    }
    format = {"type": "json_schema", "name": "a", "schema": schema}
    request = saying(actor, text={"format": format}, reasoning={"effort": "none"})
    name, body = checked_events(acting_server, request)[-1]
    assert (name, "does not fit" in body["response"]["error"]["message"]) == ("failed", True)
