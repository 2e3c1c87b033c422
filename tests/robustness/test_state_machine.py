"""Whatever was done with an engine, it answers as a fresh one would, and leaves nothing behind."""

import random
import threading
import time
from functools import cache
from typing import get_args

import psutil
import pytest
from gguf import GGMLQuantizationType
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

from ssd_local import Engine, Error, PromptError
from ssd_local._native import core
from ssd_local._options.speculation import MODES, Fallback

from support import tiny
from support.reference import load_on_our_kernels

CONTEXT = 200
TREE_SEQUENCES = 33
WORDS = st.lists(st.integers(97, 101), min_size=1, max_size=30)
SAMPLING = st.fixed_dictionaries(
    {"seed": st.integers(0, 3), "max_tokens": st.sampled_from([1, 2, 9, 40, None])},
    optional={
        "temperature": st.just(0),
        "repeat_penalty": st.just(1.5),
        "stop": st.sampled_from(["e", "ab"]),
        "grammar": st.just("root ::= [a-f]+"),
    },
)
SPECULATION = st.fixed_dictionaries(
    {"mode": st.sampled_from(MODES[::-1])},
    optional={
        "lookahead": st.integers(1, 32),
        "branches": st.integers(1, 32),
        "fallback": st.sampled_from(get_args(Fallback)),
    },
)


@cache
def fresh_reply(target, prompt, **sampling):
    with Engine(target, ctx_size=CONTEXT, mode="ar") as engine:
        return engine.generate(list(prompt), **sampling)


def threads():
    return {thread.id for thread in psutil.Process().threads()}


class Use(RuleBasedStateMachine):
    def __init__(self, target, draft, loaded):
        super().__init__()
        self.files, self.loaded = (target, draft), loaded
        self.threads_before = threads()
        self.history, self.streams, self.speculation = [97], [], {"mode": "ssd"}
        self.engine = None

    @initialize(prefix_cache=st.sampled_from([0, 100]))
    def open(self, prefix_cache):
        self.engine = Engine(*self.files, ctx_size=CONTEXT, prefix_cache=prefix_cache)
        self.models = self.loaded[-2:]

    def expected(self, sampling):
        return fresh_reply(self.files[0], tuple(self.history), **sampling)

    @rule(sampling=SAMPLING)
    def generate(self, sampling):
        expected = self.expected(sampling)
        result = self.engine.generate(self.history, **sampling, **self.speculation)
        assert result.stats.reproducible
        for field in ("tokens", "text", "finish_reason"):
            assert getattr(result, field) == getattr(expected, field)
        whole = self.history + result.tokens
        # Calls take turns, so any open stream has run by now.
        in_use = self.models[: 1 if self.speculation["mode"] == "ar" else 2]
        assert all(max(model.cached_lengths()[:TREE_SEQUENCES]) <= len(whole) for model in in_use)
        self.history = whole[: CONTEXT - 1]

    @rule(sampling=SAMPLING, chunks=st.integers(0, 4))
    def stream(self, sampling, chunks):
        expected = self.expected(sampling)
        stream = self.engine.stream(self.history, **sampling, **self.speculation)
        for _ in range(chunks):
            next(stream, None)
        self.streams.append((stream, expected))

    @precondition(lambda self: self.streams)
    @rule(which=st.integers(0, 9), how=st.sampled_from(["cancel", "drop", "read"]))
    def end_a_stream(self, which, how):
        stream, expected = self.streams.pop(which % len(self.streams))
        if how == "cancel":
            stream.cancel()
        if how != "drop":
            check_rest(stream, expected)
            assert how == "cancel" or stream.result.finish_reason != "cancelled"

    @rule(kept=st.floats(0, 1), words=WORDS, keeps_ending=st.booleans())
    def edit_the_history(self, kept, words, keeps_ending):
        at = int(kept * len(self.history))
        ending = self.history[at + 1 :] if keeps_ending else []
        self.history = (self.history[:at] + words + ending)[: CONTEXT - 1]

    @rule(speculation=SPECULATION)
    def change_the_mode(self, speculation):
        self.speculation = speculation

    @rule(room=st.integers(1, 6))
    def fill_the_context(self, room):
        full = (self.history * CONTEXT)[:CONTEXT]
        with pytest.raises(PromptError, match=f"{CONTEXT} tokens"):
            self.engine.generate(full)
        self.history = full[:-room]
        self.generate({"seed": 0})

    @rule()
    def reset(self):
        self.engine.reset()
        assert not any(any(model.cached_lengths()) for model in self.models)

    @rule(prefix_cache=st.sampled_from([0, 100]))
    def close(self, prefix_cache):
        self.engine.close()
        while self.streams:
            check_rest(*self.streams.pop())
        with pytest.raises(Error, match="closed"):
            self.engine.generate("a")
        self.open(prefix_cache)

    @precondition(lambda self: not self.streams)
    @invariant()
    def no_thread_is_left(self):
        deadline = time.monotonic() + 30
        while left := threads() - self.threads_before:
            assert time.monotonic() < deadline, left

    def teardown(self):
        if self.engine is not None:
            self.streams.clear()
            self.generate({"seed": 0, "max_tokens": 20})
            self.reset()
            self.engine.close()
            self.no_thread_is_left()
        self.loaded.clear()


def check_rest(stream, expected):
    list(stream)
    tokens = stream.result.tokens
    cancelled = stream.result.finish_reason == "cancelled"
    assert tokens == (expected.tokens[: len(tokens)] if cancelled else expected.tokens)


@pytest.mark.slow
@pytest.mark.parametrize("kind", [GGMLQuantizationType.Q4_0, GGMLQuantizationType.Q8_0], ids=str)
def test_any_sequence_of_calls(tmp_path, monkeypatch, kind):
    def load_and_keep(*arguments, **options):
        model, why_stock = load(*arguments, **options)
        loaded.append(model)
        return model, why_stock

    files = [tiny.write_model(tmp_path / f"{n}.gguf", kind=kind, noise=n) for n in (0.0, 0.1)]
    load_on_our_kernels(files[0])
    load, loaded = core.load, []
    monkeypatch.setattr(core, "load", load_and_keep)
    run_state_machine_as_test(lambda: Use(*files, loaded))


@pytest.mark.slow
def test_ten_thousand_rounds_with_cancellations(engine, tiny_target):
    load_on_our_kernels(tiny_target)
    chance = random.Random(1)
    rounds = cancelled = 0
    while rounds < 10_000 or cancelled < 100:
        prompt = tuple(chance.choices(b"ab", k=chance.randint(1, 3)))
        sampling = {"seed": chance.randrange(2), "max_tokens": 150}
        stream = engine.stream(prompt, mode=chance.choice([*MODES, "ssd", "ssd"]), **sampling)
        timer = threading.Timer(chance.expovariate(100), stream.cancel)
        timer.start()
        check_rest(stream, fresh_reply(tiny_target, prompt, **sampling))
        timer.cancel()
        rounds += stream.result.stats.rounds
        cancelled += stream.result.finish_reason == "cancelled"
