import itertools
from pathlib import Path

import pytest

from ssd_local import PromptError, _limits
from ssd_local._native import core
from ssd_local._text.files import decode_lines, read_text


def nested(depth, wrap, inside):
    for _ in range(depth):
        inside = wrap(inside)
    return inside


def test_a_prompt_far_past_the_context_is_not_even_tokenized(engine, monkeypatch):
    monkeypatch.delattr(core.Vocabulary, "tokenize")
    for prompt in ("x" * 80_000, [{"role": "user", "content": "x" * 80_000}]):
        with pytest.raises(PromptError, match=r"at least 1000\d tokens, and the context holds 512"):
            engine.generate(prompt)
    with pytest.raises(PromptError, match="4000001 characters, and the limit is 4000000"):
        engine.encode("x" * (_limits.MOST_PROMPT_CHARACTERS + 1))


@pytest.mark.parametrize(
    ("name", "of_size", "limit"),
    [
        ("stop", lambda size: itertools.repeat("never", size), _limits.MOST_STOPS),
        ("stop", lambda size: "x" * size, _limits.MOST_STOP_CHARACTERS),
        ("grammar", 'root ::= "x"'.ljust, _limits.MOST_GRAMMAR_CHARACTERS),
        ("json_schema", "{}".ljust, _limits.MOST_GRAMMAR_CHARACTERS),
    ],
)
def test_an_option_may_reach_its_limit_and_no_further(engine, name, of_size, limit):
    assert engine.generate("Hi", max_tokens=1, **{name: of_size(limit)}).tokens
    with pytest.raises(ValueError, match=f"{name} .* {limit} "):
        engine.generate("Hi", **{name: of_size(limit + 1)})


def test_deep_nesting_is_refused(engine):
    circle = {"role": "user", "content": "Hi"}
    circle["again"] = circle
    with pytest.raises(ValueError, match="nested over 32 deep"):
        engine.generate([circle])
    with pytest.raises(ValueError, match="nested too deeply"):
        engine.generate("Hi", json_schema=nested(5000, '{{"items": {}}}'.format, "{}"))
    with pytest.raises(ValueError, match="at most 200 parentheses"):
        engine.generate("Hi", grammar="root ::= " + nested(5000, "({})".format, '"x"'))


def test_an_endless_file_is_refused():
    endless = Path("/dev/zero")
    with pytest.raises(PromptError, match="over 64 MiB"):
        read_text(endless)
    with endless.open("rb") as stream, pytest.raises(PromptError, match="over 64 MiB"):
        next(decode_lines(stream, "It"))
