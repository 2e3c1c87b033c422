"""A call's arguments, piece by piece."""

import json
from unittest.mock import patch

import pytest

from ssd_local._options import Chat
from ssd_local._text.chat.arguments import JsonArguments
from ssd_local._text.chat.calls import Calls
from ssd_local._text.chat.reader import Place, ReplyReader
from ssd_local._text.chat.tools import Toolbox

from support.chat_formats import dialect_of, tool

TOOLS = [tool("save", code={"type": "string"}, sizes={"type": "array"})]
CODE = 'if a["b"] < 1:\n    say("é 😀 \\ }")\n' * 4 + "done"
ARGUMENTS = {"code": CODE, "sizes": [1.5, 1e-07, {"deep": [True, None]}, 120]}


def deltas_of(format, text, size=1):
    reader = ReplyReader(format, Place.THOUGHT, Toolbox.of(Chat(tools=TOOLS)).schemas)
    calls, deltas = Calls([], 0), []
    for at in range(0, len(text), size):
        parts = reader.add(text[at : at + size])
        deltas += map(calls.finish, parts.calls)
        deltas += calls.extend(parts.unfinished_call) if parts.unfinished_call else []
    return deltas


@pytest.fixture(scope="module")
def qwen(templates):
    return dialect_of(templates["Qwen-Qwen3-0.6B"]).format_with_calls


def in_json(arguments):
    return f'<tool_call>\n{{"name": "save", "arguments": {arguments}}}\n</tool_call>'


SIZES = json.dumps(ARGUMENTS["sizes"])
WRITTEN = {
    "Qwen-Qwen3-0.6B": in_json(json.dumps(ARGUMENTS, ensure_ascii=False)),
    "Qwen3-Coder": f"<tool_call>\n<function=save>\n<parameter=code>\n{CODE}\n</parameter>\n"
    f"<parameter=sizes>\n{SIZES}\n</parameter>\n</function>\n</tool_call>",
    "google-gemma-4-31B-it": f'<|tool_call>call:save{{code:<|"|>{CODE}<|"|>,sizes:{SIZES}}}'
    "<tool_call|>",
    "LFM2.5-8B-A1B": f"<|tool_call_start|>[save(code={CODE!r}, sizes={SIZES})]<|tool_call_end|>",
}


@pytest.mark.parametrize("name", WRITTEN)
def test_the_pieces_add_up_in_every_notation(templates, name):
    deltas = deltas_of(dialect_of(templates[name]).format_with_calls, WRITTEN[name])
    call = deltas[-1].call
    assert call.arguments == ARGUMENTS
    assert "".join(delta.text for delta in deltas) == call.to_openai()["function"]["arguments"]
    assert [delta.is_last for delta in deltas] == [False] * (len(deltas) - 1) + [True]
    assert {delta.call.id for delta in deltas} == {call.id}
    assert all(CODE.startswith(delta.call.arguments["code"]) for delta in deltas)
    assert len(deltas) > 10


@pytest.mark.parametrize(
    "arguments", [json.dumps(ARGUMENTS), f'{{"code": "{"a" * 99}", "code": "{"b" * 99}"}}']
)
def test_escapes_and_a_repeated_key(qwen, arguments):
    text = "".join(delta.text for delta in deltas_of(qwen, in_json(arguments)))
    assert json.loads(text.encode()) == json.loads(arguments)


def test_the_work_grows_with_the_length(qwen):
    text = in_json(json.dumps({"code": "word " * 20_000}))
    with patch.object(JsonArguments, "read", autospec=True, side_effect=JsonArguments.read) as read:
        assert deltas_of(qwen, text, size=20)[-1].is_last
    assert sum(len(call.args[1]) for call in read.call_args_list) < 40 * len(text)
