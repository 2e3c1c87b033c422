"""Values in the notations that are not JSON."""

import pytest

from ssd_local._options import Chat
from ssd_local._text.chat.arguments import GemmaArguments, PythonArguments, UnreadableError
from ssd_local._text.chat.tools import Toolbox

from support.chat_formats import Judge, dialect_of, read, tool

QUOTE = '<|"|>'


@pytest.mark.filterwarnings("error")
def test_python_takes_both_spellings():
    text = r"""(a='it\'s \d', b=[True, null, {'k': -1.5e3}], c="\u00e9\/")"""
    value = {"a": r"it's \d", "b": [True, None, {"k": -1500}], "c": "é/"}
    assert PythonArguments().read(text, 0, None) == (value, len(text))


@pytest.mark.parametrize(
    "text",
    ["{a:", f"{{a:{QUOTE}x}}", "{a:1e999}", "{a:1 b:2}", "{a:" + "1" * 5000 + "}"],
    ids=range(5),
)
def test_what_is_no_whole_value_is_not_read(text):
    with pytest.raises(UnreadableError):
        GemmaArguments(QUOTE).read(text, 0, None)


def test_gemmas_notation_is_held_to_a_nested_schema(templates):
    format = dialect_of(templates["google-gemma-4-31B-it"]).format_with_calls
    stop = {"properties": {"town": {"pattern": "^[A-Z]"}, "days": {"maximum": 3}}}
    toolbox = Toolbox.of(Chat(tools=[tool("plan", stops={"items": stop, "minItems": 2})]))
    judge = Judge([QUOTE, "<|tool_call>", "<tool_call|>"])

    def call(stops):
        return f"<|tool_call>call:plan{{stops:[{stops}]}}<tool_call|>".replace("'", QUOTE)

    right = call("{days:2,town:'O},\n'},{}")
    assert judge.accepts(right, format, toolbox)
    assert read(format, right, tools=toolbox.schemas).calls[0].arguments == {
        "stops": [{"days": 2, "town": "O},\n"}, {}]
    }
    for wrong in ("{}", "{days:4},{}", "{town:'o'},{}", "{city:'O'},{}"):
        assert not judge.accepts(call(wrong), format, toolbox)


def test_a_string_between_tags_stays_a_string(templates):
    format = dialect_of(templates["GLM-4.7-Flash"]).format_with_calls
    kinds = {
        "code": {"type": "string"},
        "count": {"type": "integer"},
        "note": {"type": ["string", "null"]},
    }
    toolbox = Toolbox.of(Chat(tools=[tool("f", **kinds)]))
    written = "".join(f"<arg_key>{key}</arg_key><arg_value>7</arg_value>" for key in kinds)
    (call,) = read(format, [f"<tool_call>f{written}</tool_call>"], tools=toolbox.schemas).calls
    assert call.arguments == {"code": "7", "count": 7, "note": "7"}
