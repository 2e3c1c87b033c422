import logging
from concurrent.futures import ThreadPoolExecutor
from itertools import product
from typing import get_args

import pytest
from gguf import GGMLQuantizationType as Type

import ssd_local
from ssd_local import Engine
from ssd_local._options.speculation import FanOut

from support import command, tiny
from support.reference import load_on_our_kernels

MODES = ["ar", "sd", "ssd"]


def as_bytes(tokens):
    return b"".join(b"ab" if token == 256 else bytes([token]) for token in tokens)


@pytest.mark.parametrize("mode", MODES)
def test_the_stream_is_the_result_in_pieces(engine, mode):
    with engine.stream("Hello", seed=3, max_tokens=200, mode=mode) as stream:
        assert stream.result is None
        chunks = list(stream)
    result, stats = stream.result, stream.result.stats
    assert [token for chunk in chunks for token in chunk.tokens] == result.tokens
    assert "".join(chunk.text for chunk in chunks) == result.text
    assert result.text == as_bytes(result.tokens).decode(errors="replace")
    assert result.tokens == engine.generate("Hello", seed=3, max_tokens=200, mode="ar").tokens
    assert (result.finish_reason, result.seed) == ("length", 3)

    assert (stats.mode, stats.prompt_tokens, stats.generated_tokens) == (mode, 5, 200)
    assert 1 + stats.rounds + stats.accepted_tokens == 200
    assert stats.target_evaluations == stats.rounds + stats.drafted_tokens
    assert stats.drafted_tokens >= stats.accepted_tokens
    assert (stats.draft_evaluations > 0) == (mode != "ar")
    assert (stats.accepted_tokens > 0) == (mode != "ar")
    assert stats.cache_hits + stats.cache_misses == (stats.rounds - 1 if mode == "ssd" else 0)
    assert stats.first_token_seconds > 0
    assert stats.tokens_per_second > 0


@pytest.mark.parametrize("mode", MODES)
def test_a_stop_string_across_tokens_ends_the_reply(engine, mode):
    whole = engine.generate("Hello", seed=3, max_tokens=200)
    at = next(i for i in range(20, 198) if max(whole.tokens[i : i + 3]) < 128)
    stop = bytes(whole.tokens[at : at + 3]).decode()

    result = engine.generate("Hello", seed=3, stop=["never", stop], mode=mode)
    assert (result.tokens, result.finish_reason) == (whole.tokens[: at + 3], "stop")
    assert result.text == whole.text.partition(stop)[0]

    near_miss = engine.generate("Hello", seed=3, stop=stop + "never", max_tokens=at + 3, mode=mode)
    assert near_miss.text == result.text + stop


@pytest.mark.parametrize("fallback", ["auto", "draft", "ngram", "none"])
def test_every_strategy_gives_the_same_tokens(engine, fallback):
    options = {"seed": 4, "max_tokens": 120}
    plain = engine.generate("abcabcab", mode="ar", **options)
    for mode, fan_out, width in product(["sd", "ssd", "auto"], get_args(FanOut), [1, 3]):
        strategy = {"mode": mode, "fan_out": fan_out, "tree_width": width, "fallback": fallback}
        assert engine.generate("abcabcab", **strategy, **options).tokens == plain.tokens


def test_top_k_acceptance_changes_the_reply_and_says_so_once(engine, caplog):
    options = {"temperature": 0, "max_tokens": 120, "mode": "sd"}
    # The lenient reply is first, or the earlier ones would be remembered and proposed whole.
    lenient, strict = (
        engine.generate("Hello", acceptance="top-k", accept_top_k=k, **options) for k in (5, 1)
    )
    exact = engine.generate("Hello", **options)
    assert strict.tokens == exact.tokens != lenient.tokens
    assert not lenient.stats.reproducible
    assert caplog.text.count("changes the output") == 1


def test_auto_says_when_it_leaves_the_draft_out(engine, caplog):
    with caplog.at_level(logging.INFO, "ssd_local"):
        assert engine.generate("x" * 400, max_tokens=5).stats.draft_evaluations == 0
    assert "draft did not run" in caplog.text


def test_the_cached_prefix_is_reused_until_reset(engine):
    def reply(prompt):
        result = engine.generate(prompt, seed=1, max_tokens=20)
        return result.stats.cached_prompt_tokens, result.tokens

    assert reply("one two three")[0] == 0
    cached, tokens = reply("one two four")
    assert cached == len("one two ")
    engine.reset()
    assert reply("one two four") == (0, tokens)


@pytest.mark.parametrize("mode", MODES)
def test_the_context_holds_prompt_and_reply(tiny_target, tiny_draft, mode):
    with Engine(tiny_target, draft=tiny_draft, ctx_size=256, mode=mode) as engine:
        for length in (256, 257):
            with pytest.raises(ssd_local.PromptError, match=f"{length} tokens.*256.*ctx_size"):
                engine.generate("x" * length)
        for length in (250, 255):
            result = engine.generate("x" * length, seed=1)
            assert (len(result.tokens), result.finish_reason) == (256 - length, "length")


def test_the_context_is_at_most_the_trained_length(engine):
    with pytest.raises(ssd_local.PromptError, match=r"600 tokens.*512.*trained"):
        engine.generate("x" * 600)


def test_a_long_reply_with_the_most_branches_fits(tiny_target):
    with Engine(tiny_target, draft=tiny_target, lookahead=32, branches=32) as engine:
        plain, overlapped = (engine.generate("Hi", seed=2, mode=mode) for mode in ("ar", "ssd"))
    assert len(plain.tokens) == 510
    assert overlapped.tokens == plain.tokens


@pytest.mark.parametrize("mode", MODES)
def test_cancelling_from_another_thread_leaves_the_engine_usable(endless, mode):
    expected = endless.generate("Hello", seed=1, max_tokens=10).tokens
    stream = endless.stream("Hello", seed=1, mode=mode)
    next(stream)
    with ThreadPoolExecutor() as pool:
        pool.submit(stream.cancel)
        list(stream)
    assert stream.result.finish_reason == "cancelled"
    assert endless.generate("Hello", seed=1, max_tokens=10, mode=mode).tokens == expected


def test_a_dropped_stream_gives_up_its_turn(endless):
    next(endless.stream("Hello"))
    assert len(endless.generate("Hello", max_tokens=3).tokens) == 3


def test_closing_ends_running_and_waiting_streams(endless):
    running = endless.stream("Hello")
    next(running)
    waiting = endless.stream("Goodbye")
    endless.close()
    endless.close()
    for stream in (running, waiting):
        list(stream)
        assert stream.result.finish_reason == "cancelled"
    with pytest.raises(ssd_local.Error, match="closed"):
        endless.generate("Hello")


def test_threads_take_turns(engine):
    def reply(seed):
        return engine.generate(f"{seed}", seed=seed, max_tokens=40, mode=MODES[seed % 3]).tokens

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(reply, range(12))) == list(map(reply, range(12)))


def test_exit_during_a_stream_is_silent(long_target, tiny_draft):
    program = (
        "import sys, ssd_local\n"
        "engine = ssd_local.Engine(*sys.argv[1:], ctx_size=100_000, mode='ssd')\n"
        "stream = engine.stream('Hello')\n"
        "next(stream)"
    )
    done = command.python(program, long_target, tiny_draft)
    assert (done.returncode, done.stdout, done.stderr) == (0, "", "")


def test_only_our_kernels_promise_the_same_tokens(tiny_target, tmp_path, caplog):
    def reproducible(model, **options):
        with Engine(model, **options) as engine:
            return engine.generate("Hello", max_tokens=3).stats.reproducible

    load_on_our_kernels(tiny_target)
    assert reproducible(tiny_target)
    assert not reproducible(tiny_target, kernels="stock")
    with caplog.at_level(logging.INFO, "ssd_local"):
        # Rows of that one matrix are too short for Q1_0, so a large vocabulary outweighs it.
        kinds = {"kind": Type.Q1_0, "kinds": {"blk.0.ffn_down.weight": Type.Q4_0}}
        uncovered = tiny.write_model(tmp_path / "q1.gguf", layers=1, padding=20_000, **kinds)
        assert not reproducible(uncovered)
    assert "do not cover its weight types" in caplog.text


def test_weights_that_are_not_numbers_give_an_error_or_a_warning(tiny_target, tmp_path, caplog):
    broken = tiny.write_model(tmp_path / "nan.gguf", norm=float("nan"))
    with Engine(broken) as engine, pytest.raises(ssd_local.GenerationError, match="not finite"):
        engine.generate("Hello")

    with Engine(tiny_target, draft=broken) as engine:
        plain, *others = (engine.generate("Hi", seed=1, max_tokens=9, mode=mode) for mode in MODES)
    assert [result.tokens for result in others] == [plain.tokens] * 2
    assert caplog.text.count("target went on alone") == 2
