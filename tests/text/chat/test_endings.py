"""Where a stop string ends a reply, and where a budget ends its thinking."""

import json

import pytest

from ssd_local import Engine

from support import tiny
from support.chat_formats import tool
from support.reference import needs_our_kernels
from support.script import CLOCK, Actor

ASKED = [{"role": "user", "content": "Where?"}]
THOUGHT = ["<think>", "One.\n\nTwo.", " Three.", "</think>", "\n\n"]
ANSWER = ["Paris.", "\n\nOr Rome."]
CALL = ["<tool_call>", '\n{"name": "clock", "arguments": {"zone": "UTC"}}\n', "</tool_call>"]
QUOTED = '"Paris, France"'


@pytest.fixture(scope="module", params=[True, False], ids=["controls", "text"])
def actor(templates, tmp_path_factory, request):
    lines = [*THOUGHT, *ANSWER, QUOTED, *CALL]
    path = tmp_path_factory.mktemp("endings") / "actor.gguf"
    return Actor(path, templates["Qwen-Qwen3-0.6B"], lines, request.param)


@pytest.fixture(scope="module")
def acting(actor):
    with actor.engine(draft=actor.path) as engine:
        yield engine


def test_a_stop_string_binds_only_the_answer(actor, acting):
    options = actor.saying(*THOUGHT, *ANSWER) | {"stop": "\n\n"}
    result = acting.generate(ASKED, **options)
    assert (result.reasoning, result.text) == ("One.\n\nTwo. Three.", "Paris.")
    assert (result.finish_reason, result.stop_string, len(result.tokens)) == ("stop", "\n\n", 7)
    assert acting.generate(ASKED, reasoning="inline", **options).text == "<think>One."


@pytest.mark.parametrize("more", [{}, {"max_tokens": 1}])
@pytest.mark.parametrize("lines", [["\n\n"], ["\n\n", "Paris."]])
def test_it_binds_white_space_that_no_marker_follows(actor, acting, lines, more):
    result = acting.generate(ASKED, stop="\n", **actor.saying(*lines), **more)
    assert (result.text, result.finish_reason, result.stop_string) == ("", "stop", "\n")


@pytest.mark.parametrize("stop", ['"zone"', "\n", "<", "</tool_call>"])
def test_it_leaves_a_call_whole(actor, acting, stop):
    options = actor.saying("Paris.", "\n\n", *CALL)
    result = acting.generate(ASKED, tools=[CLOCK], stop=stop, max_tokens=99, **options)
    assert (result.text, result.finish_reason) == ("Paris.", "tool_calls")
    assert [call.arguments for call in result.tool_calls] == [{"zone": "UTC"}]


def test_json_that_it_cuts_is_not_called_finished(actor, acting):
    options = actor.saying(QUOTED) | {"json_schema": {"type": "string"}}
    assert json.loads(acting.generate(ASKED, stop=";", **options).text) == "Paris, France"
    cut = acting.generate(ASKED, stop=",", **options)
    assert (cut.text, cut.finish_reason, cut.stop_string) == ('"Paris', "length", ",")


@pytest.mark.parametrize(("budget", "thought"), [(0, ""), (1, "One.\n\nTwo.")])
def test_the_thinking_is_closed_at_its_budget(actor, acting, budget, thought):
    options = actor.saying(*THOUGHT[:2], QUOTED) | {"reasoning_budget": budget}
    result = acting.generate(ASKED, json_schema={"type": "string"}, **options)
    assert (result.reasoning, result.text, result.finish_reason) == (thought, QUOTED, "stop")
    inline = acting.generate(ASKED, reasoning="inline", **options)
    assert inline.text.startswith(f"<think>{thought}</think>")


def test_a_budget_that_is_not_reached_changes_nothing(actor, acting):
    options = actor.saying(*THOUGHT, *ANSWER)
    plain = acting.generate(ASKED, **options)
    assert acting.generate(ASKED, reasoning_budget=3, **options).tokens == plain.tokens


@needs_our_kernels
@pytest.mark.parametrize("more", [{}, {"tools": [tool("clock")], "tool_choice": "required"}])
def test_a_closing_of_many_tokens_comes_alike_in_every_mode(tiny_draft, tmp_path, more):
    template = "{% for m in messages %}{{ m.content }}{% endfor %}{# </think> #}<think>"
    path = tiny.write_model(tmp_path / "thinker.gguf", template=template)
    options = {"reasoning_budget": 30, "max_tokens": 50, "seed": 2, **more}
    with Engine(path, draft=tiny_draft) as engine:
        plain, *others = (engine.generate(ASKED, mode=m, **options) for m in ("ar", "sd", "ssd"))
        pieces = [engine._generator.model.encoder.tokenizer.piece(token) for token in plain.tokens]
    assert all(each.tokens == plain.tokens for each in others)
    assert b"</think>" in b"".join(pieces[30:41])  # a grammar first finishes the character
