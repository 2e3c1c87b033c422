import random
import threading
from pathlib import Path

import pytest

from ssd_local import Engine, PromptError
from ssd_local._deadline import Cancelled, cancelled_by
from ssd_local._native import core
from ssd_local._text import tokenizer
from ssd_local._text.spellings import pattern_of
from ssd_local._text.windows import WINDOW_BYTES, in_windows

from support import tiny
from support.reference import llama


@pytest.fixture
def calls(monkeypatch):
    """The length of each text that llama.cpp is given."""
    lengths, tokenize = [], core.Vocabulary.tokenize

    def counted(self, text, control_tokens):
        lengths.append(len(text))
        return tokenize(self, text, control_tokens)

    monkeypatch.setattr(core.Vocabulary, "tokenize", counted)
    return lengths


@pytest.mark.parametrize("name", ["llama-spm", "starcoder"])
def test_windows_give_the_tokens_of_the_whole_text(llama_source, name):
    theirs = llama(llama_source / "models" / f"ggml-vocab-{name}.gguf", vocab_only=True)
    rng, size = random.Random(name), 2 * WINDOW_BYTES + 77
    units = [" ", "\n", "=", "a", "1", "é", "世", "🦜", " word", "<s>", "<|endoftext|> "]
    texts = [
        Path(__file__).read_text("utf-8") * 6,
        "".join(rng.choices("0123456789", k=size)),
        "".join(rng.choice(units) * rng.choice([1, 3, 50, 400]) for _ in range(80)),
        *("x" + unit * (size // len(unit.encode())) for unit in units),
    ]

    def tokenize(text):
        return theirs.tokenize(text, add_bos=False, special=True)

    for text in map(str.encode, texts):
        batches = in_windows(text, tokenize, resume=None)
        assert [token for batch in batches for token in batch] == tokenize(text), text[:20]


def test_where_no_overlap_agrees_no_text_is_lost():
    def marking_its_start(text):
        return [*text, *[-len(text)] * 9]

    text = "é".encode() * WINDOW_BYTES
    batches = in_windows(text, marking_its_start, resume=list)
    assert bytes(token for batch in batches for token in batch if token >= 0) == text


@pytest.mark.parametrize("unit", ["<|turn|>", "xxxxxxxx", " " * 8])
def test_llama_cpp_is_given_a_long_text_in_short_parts(engine, calls, unit):
    assert engine.decode(engine.encode(unit * 30_000)) == unit * 30_000
    assert max(calls) < 2 * WINDOW_BYTES
    assert sum(calls) < 2 * 8 * 30_000


def test_a_prompt_that_cannot_fit_is_not_tokenized_to_its_end(long_target, calls):
    with Engine(long_target, ctx_size=100_000) as engine:
        with pytest.raises(PromptError, match="at least"):
            engine.generate("x" * 700_000)
        assert sum(calls) < 200_000


def test_tokenizing_can_be_cancelled_and_has_a_time_limit(engine, calls, monkeypatch):
    cancel = threading.Event()
    cancel.set()
    with pytest.raises(Cancelled), cancelled_by(cancel):
        engine.encode("x" * 1_000_000)
    monkeypatch.setattr(tokenizer, "MOST_TOKENIZING_SECONDS", 0)
    with pytest.raises(PromptError, match="seconds to tokenize"):
        engine.encode("x" * 1_000_000)
    assert sum(calls) < 100_000


def test_the_longest_spelling_is_found():
    rng = random.Random(0)
    spellings = {"".join(rng.choices("<a]", k=rng.randint(1, 5))) for _ in range(60)}
    spellings |= {"a" * length for length in range(1, 40)}
    pattern = pattern_of(spellings)
    for text in ["a" * 40, *("".join(rng.choices("<a]", k=6)) for _ in range(200))]:
        longest = max(filter(text.startswith, spellings), key=len, default=None)
        assert ((match := pattern.match(text)) and match[1]) == longest


def test_padding_has_no_text(tmp_path):
    with Engine(tiny.write_model(tmp_path / "m.gguf", padding=1)) as engine:
        assert engine.decode([tiny.TURN + 1, tiny.TURN, ord("x")]) == "<|turn|>x"
