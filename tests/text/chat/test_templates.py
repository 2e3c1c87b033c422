"""Every template that llama.cpp ships."""

import json

import pytest

from ssd_local import Engine, PromptError
from ssd_local._options import Chat
from ssd_local._text.chat.probes import Prober
from ssd_local._text.chat.reader import Place
from ssd_local._text.chat.tools import Toolbox

from support.chat_formats import (
    ENDS_OF_TURN,
    NOT_FOR_CHAT,
    Judge,
    dialect_of,
    model_for,
    read,
    tokens_in,
    tool,
)

WRITES_LISTS_AS_TAGS = "MiniMax-M3"
LEAVES_QUOTES_UNESCAPED = "LFM2.5-VL"
INDENTS_ITS_JSON = "CohereForAI-c4ai-command-r-plus-tool_use"  # and we hold it to one line

TIDE = tool(
    "get_tide",
    required=["day", "port"],
    day={"type": "integer", "minimum": 1, "maximum": 31},
    exact={"type": "boolean"},
    port={"type": "string"},
    sides={"type": "array", "items": {"enum": [1, 2]}, "maxItems": 2},
)
TOOLS = [TIDE, tool("get"), tool("clock.now", zone={"enum": ["UTC", "7"]})]
SHORT_TIDE = tool(
    "get_tide", **TIDE["function"]["parameters"]["properties"] | {"port": {"maxLength": 9}}
)
TOOLBOX = Toolbox.of(Chat(tools=TOOLS))
ARGUMENTS = {"day": 7, "exact": True, "port": 'A "12" <b>', "sides": [2, 1]}


def calling(*calls, as_text=False):
    listed = [
        {
            "id": f"call0000{index}",
            "type": "function",
            "function": {"name": name, "arguments": json.dumps(given) if as_text else given},
        }
        for index, (name, given) in enumerate(calls)
    ]
    return {"role": "assistant", "content": "", "tool_calls": listed}


@pytest.fixture(scope="module")
def written(templates):
    """Each template's own rendering of calls, where it has one."""
    found = {}
    for name, source in templates.items():
        if (dialect := dialect_of(source)).writes_calls:
            arguments = dict(ARGUMENTS)
            if name == WRITES_LISTS_AS_TAGS:
                del arguments["sides"]
            if name == LEAVES_QUOTES_UNESCAPED:
                arguments["port"] = "Oslo"
            calls = [("get_tide", arguments), ("get", {}), ("clock.now", {"zone": "7"})]
            calls = calls[: 1 if dialect.format_with_calls.calls.separator is None else 3]
            message = calling(*calls, as_text=dialect.takes_arguments_as_text)
            message["reasoning_content"] = ""
            text = Prober(dialect.template, ENDS_OF_TURN).turn(message)
            # The turn is taken from where it parts from the prompt, which may have opened thinking.
            found[name] = dialect.format_with_calls, text, calls
    assert len(found) > 65
    return found


def test_a_call_that_a_template_writes_is_read_back(written):
    for name, (format, text, calls) in written.items():
        for pieces in ([text], text):
            parts = read(format, pieces, tools=TOOLBOX.schemas)
            assert (parts.text.strip(), [call[:2] for call in parts.calls]) == ("", calls), name


@pytest.mark.parametrize("as_controls", [False, True])
def test_the_grammar_takes_that_call_and_no_wrong_one(written, templates, as_controls):
    for name, (format, text, _) in written.items():
        tags = [tag for tag in tokens_in(templates[name]) if tag not in ENDS_OF_TURN]
        judge = Judge(tags * as_controls)
        thinking = format.thinking and text.lstrip().startswith(format.thinking.closing.strip())
        place = Place.THINKING if thinking else Place.START
        assert judge.accepts(text, format, TOOLBOX, place) or name == INDENTS_ITS_JSON, name
        assert judge.accepts("It is high at noon.", format, TOOLBOX), name
        for right, wrong in (("7", "70"), ("port", "pier")):
            assert not judge.accepts(text.replace(right, wrong, 1), format, TOOLBOX, place), name


def test_a_number_that_has_reached_its_bound_is_closed_by_a_control_token(templates, tmp_path):
    path = model_for(tmp_path / "m.gguf", templates["ByteDance-Seed-OSS"], as_controls=True)
    day = tool("get", day={"type": "integer", "minimum": 1, "maximum": 31})
    options = {"tools": [day], "tool_choice": "required", "parallel_tool_calls": False}
    with Engine(path) as engine:
        result = engine.generate(
            [{"role": "user", "content": "When?"}],
            think=False,
            logit_bias={ord("8"): 99},
            **options,
        )
    assert [call.arguments for call in result.tool_calls] == [{"day": 8}]


@pytest.mark.slow
def test_each_renders_a_chat_and_a_random_model_calls_a_tool_through_it(templates, tmp_path):
    said = ["Be brief.", "First?", "One.", "Second?", "Two.", "Third?"]
    roles = ["system", "user", "assistant", "user", "assistant", "user"]
    chat = [{"role": role, "content": text} for role, text in zip(roles, said, strict=True)]
    failed = {}
    for index, (name, source) in enumerate(templates.items()):
        path = model_for(tmp_path / f"{index}.gguf", source, as_controls=index % 2)
        with Engine(path, ctx_size=16384) as engine:
            try:
                spelt = bytes(token for token in engine.encode(chat) if token < 256).decode()
            except PromptError as error:
                failed[name] = error
                continue
            if not all(text in spelt for text in said):
                failed[name] = spelt
                continue
            options = {
                "tools": [SHORT_TIDE, *TOOLS[1:]],
                "think": False,
                "seed": index,
                "max_tokens": 600,
            }
            named = {"type": "function", "function": {"name": "get_tide"}}
            result = engine.generate(chat, tool_choice=named, **options)
            assert (result.finish_reason, result.text) == ("tool_calls", ""), (name, result.raw)
            (call,) = result.tool_calls
            assert 1 <= call.arguments["day"] <= 31, name
            answer = {"role": "tool", "tool_call_id": call.id, "content": "1.8 m"}
            tokens = engine.encode([*chat, result.message, answer], tools=TOOLS)
            spelt = bytes(token for token in tokens if token < 256).decode(errors="ignore")
            assert "1.8 m" in spelt.partition("Third?")[2].partition("get_tide")[2], name
    assert failed.keys() == NOT_FOR_CHAT
