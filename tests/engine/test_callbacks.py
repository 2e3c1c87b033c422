"""`logits_processor` and `stopping_criteria`."""

import gc
import threading

import llama_cpp
import numpy as np
import pytest

from ssd_local import Engine, GenerationError, Llama, LogitsProcessorList, StoppingCriteriaList

from support.tiny import EOS


@pytest.fixture(scope="module")
def engine(tiny_target, tiny_draft):
    with Engine(tiny_target, draft=tiny_draft) as engine:
        yield engine


def test_they_do_what_they_do_in_llama_cpp_python(real_draft):
    def program(kind):
        llm, seen = kind(model_path=str(real_draft), verbose=False), []
        (banned,) = llm.tokenize(b"5", add_bos=False)
        (forced,) = llm.tokenize(b"9", add_bos=False)

        def replace(tokens, scores):
            seen.append(tokens.tolist())
            scores[forced] = max(scores[forced], scores[banned] + 1)
            return scores

        reply = llm(
            "1, 2, 3,",
            temperature=0,
            logits_processor=LogitsProcessorList([replace]),
            stopping_criteria=StoppingCriteriaList([lambda tokens, _: forced in tokens]),
        )
        return reply["choices"], reply["usage"], seen

    ours = program(Llama)
    assert ours == program(llama_cpp.Llama)
    assert ours[0][0]["text"] == " 4, 9"


@pytest.mark.parametrize("ending", ["length", "stop string", "criterion", "end of turn"])
def test_they_see_the_same_calls_in_every_mode(engine, ending):
    def calls(mode):
        seen = []

        def steer(tokens, scores):
            seen.append((tokens.tolist(), scores.argmax()))
            scores[EOS] = 99 if ending == "end of turn" and len(seen) == 23 else -np.inf
            return scores

        def is_enough(tokens, _):
            seen[-1] += (len(tokens),)
            return ending == "criterion" and len(seen) == 23

        # A text that repeats makes every draft right, so each ending falls within a proposal.
        reply = engine.create_completion(
            "a" * 30,
            max_tokens=23 if ending == "length" else 60,
            stop="a" * 23 if ending == "stop string" else None,
            logit_bias={ord("a"): 50},
            logits_processor=steer,
            stopping_criteria=[is_enough],
            mode=mode,
        )
        return seen, reply["choices"], reply["usage"]["completion_tokens"]

    plain = calls("ar")
    assert len(plain[0]) == 23
    assert [calls(mode) for mode in ("sd", "ssd", "auto")] == [plain] * 3


def test_one_that_changes_nothing_leaves_the_text(engine):
    options = {"seed": 3, "max_tokens": 40, "mode": "ssd"}
    plain = engine("Hi", **options)["choices"]
    assert engine("Hi", logits_processor=lambda _, scores: scores, **options)["choices"] == plain


@pytest.mark.parametrize(
    ("processor", "error", "words"),
    [
        (lambda *_: 1 / 0, ZeroDivisionError, "division"),
        (lambda *_: None, ValueError, "must return all"),
        (lambda _, scores: scores * np.nan, ValueError, "no NaN"),
        (lambda _, scores: scores - np.inf, ValueError, "a finite score"),
    ],
)
def test_a_fault_reaches_the_caller(engine, processor, error, words):
    with pytest.raises(error, match=words):
        engine("Hi", logits_processor=processor)
    assert engine.generate("Hi", seed=1, max_tokens=3).tokens


def test_a_stream_that_is_left_holds_nothing_up(engine):
    before = {*threading.enumerate()}
    chunks = engine("Hi", stream=True, max_tokens=200, stopping_criteria=lambda *_: False)
    next(chunks)
    assert engine.generate("Hi", seed=1, max_tokens=3).tokens
    del chunks
    gc.collect()
    for thread in {*threading.enumerate()} - before:
        thread.join()


def test_closing_does_not_wait_for_one_that_hangs(tiny_target):
    called, released = threading.Event(), threading.Event()
    with Engine(tiny_target) as engine:
        chunks = engine(
            "Hi", stream=True, stopping_criteria=lambda *_: called.set() or released.wait()
        )
        called.wait()
    with pytest.raises(GenerationError, match="closed during the reply"):
        next(chunks)
    released.set()
