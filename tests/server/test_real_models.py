"""Real models with tools and thinking, through the `openai` client."""

import json
import os

import pytest
from pydantic import BaseModel

from support.chat_formats import tool
from support.server import serving

pytestmark = pytest.mark.slow

GRANITE, SMOLLM3 = "ibm-granite/granite-4.0-350m:Q4_0", "HuggingFaceTB/SmolLM3-3B:Q4_K_M"
TIDE = tool("get_tide", port={"type": "string", "description": "The name of a port"})
TIDE["function"]["description"] = "The height of the tide in a port, now."
USUAL = {"model": "any", "temperature": 0, "max_tokens": 1500}


class Total(BaseModel):
    total: int


@pytest.fixture(scope="module", params=[GRANITE, SMOLLM3])
def served(request):
    if request.param == SMOLLM3 and not os.environ.get("SSD_TEST_LARGE_MODELS"):
        pytest.skip("it fetches 6 GB; set SSD_TEST_LARGE_MODELS")
    with serving("-m", request.param) as server, server.client() as client:
        yield client.chat.completions, request.param == SMOLLM3


def test_a_round_trip_reads_only_what_is_new(served):
    chats, _ = served
    messages = [{"role": "user", "content": "How high is the tide in Bergen?"}]
    request = {"messages": messages, "tools": [TIDE], "reasoning_effort": "none", **USUAL}
    first = chats.create(**request)
    (call,) = first.choices[0].message.tool_calls
    assert (call.function.name, json.loads(call.function.arguments)) == (
        "get_tide",
        {"port": "Bergen"},
    )
    result = {"role": "tool", "tool_call_id": call.id, "content": '{"metres": 1.83}'}
    messages += [first.choices[0].message, result]
    second = chats.create(**request)
    assert "1.83" in second.choices[0].message.content
    assert second.usage.prompt_tokens_details.cached_tokens >= first.usage.total_tokens - 1


@pytest.mark.parametrize("effort", ["none", "low"])
def test_thinking_and_then_a_schema(served, effort):
    chats, can_think = served
    messages = [{"role": "user", "content": "What is 12 + 30? Give the total in JSON."}]
    reply = chats.parse(messages=messages, response_format=Total, reasoning_effort=effort, **USUAL)
    message = reply.choices[0].message
    assert message.parsed.total == 42
    assert hasattr(message, "reasoning_content") == (can_think and effort == "low")
