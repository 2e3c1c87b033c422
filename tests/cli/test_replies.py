"""How a reply, and the line after it, are shown."""

import dataclasses
import io
import json
import re

import click
import pytest
from rich.cells import cell_len
from rich.console import Console

from ssd_local import Chunk
from ssd_local._chat.views import OriginsView, ThinkingView
from ssd_local._terminal.summary import pace
from ssd_local._terminal.wrapping import WordWrap

from support import tiny
from support.command import in_process

PROSE = "Some considerable paragraphs continue interminably,\n  notwithstanding margins. " * 3


def in_parts(text, size):
    return [text[at : at + size] for at in range(0, len(text), size)]


def wrapped(text, width, size):
    wrap = WordWrap(width)
    return "".join(map(wrap.add, in_parts(text, size))) + wrap.add("", final=True)


@pytest.mark.parametrize("size", [1, 3, 1000])
def test_lines_end_between_words_however_the_text_comes(size):
    assert wrapped("one two three\n\tfour  five", 13, size) == "one two three\n\tfour\nfive"
    assert wrapped("日本語の文章です", 6, size) == "日本語\nの文章\nです"
    assert wrapped(f"see {'x' * 30} now", 12, size) == f"see {'x' * 30}\nnow"


@pytest.mark.parametrize("origins", [False, True], ids=["thinking", "origins"])
def test_the_chats_views_break_no_word(origins):
    console = Console(file=io.StringIO(), force_terminal=True, width=24)
    view = OriginsView(console) if origins else ThinkingView(console, OriginsView(Console()))
    for part in in_parts(PROSE, 3):
        view.add(Chunk("", [1], [part.encode()], ["draft"], reasoning=part, raw=part))
    view.close()
    shown = click.unstyle(console.file.getvalue()).partition("prepared")[0]
    assert shown.split() == PROSE.split()
    assert max(map(cell_len, shown.splitlines())) <= 24


@pytest.mark.parametrize("command", [["run", "Hi"], ["chat", "--no-history"]])
def test_one_token_has_no_speed(command, tiny_target):
    said = in_process(*command, "-m", tiny_target, "-n", 1, stdin="Hi\n").stderr
    assert re.search(r"^1 token[,;] (read|first)", said, re.MULTILINE)


def test_plain_decoding_is_not_said_to_accept_tokens(engine):
    stats = engine.generate("Hi", max_tokens=4, mode="ar", seed=1).stats
    assert pace(stats, "/s").endswith("/s by ar")
    assert "by ar" not in pace(dataclasses.replace(stats, drafted_tokens=17), "/s")


def test_a_reply_that_ends_while_thinking_prints_no_answer(templates, tmp_path):
    template = templates["deepseek-ai-DeepSeek-R1-Distill-Llama-8B"]
    flags = ["-m", tiny.write_model(tmp_path / "m.gguf", template=template), "-n", 6, "--seed", 1]
    as_json = in_process("run", "Hi", "--json", *flags)
    thought = json.loads(as_json.stdout)
    assert (bool(thought["reasoning"]), thought["text"]) == (True, "")
    plain = [
        in_process(*command, *flags, stdin="Hi") for command in (["run"], ["chat", "--no-history"])
    ]
    assert [done.stdout for done in plain] == ["\n", "\n"]
    for done in (as_json, *plain):
        assert re.search("^The reply ended while the model was still thinking", done.stderr, re.M)
