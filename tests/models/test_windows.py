"""Texts far longer than the cells that sliding-window layers keep."""

from random import Random

import pytest
from gguf import GGMLQuantizationType as Type

from ssd_local import Engine

from support import tiny
from support.reference import GREEDY, ROUNDING, extend_as_alone, needs_our_kernels, shortfall
from support.workers import running_worker

CONTEXT = 4096
# With a window of 8, those layers have between 600 and 900 cells.
FAMILIES = ["gemma2", "gemma4", "gpt-oss"]


def model(path, family="gemma4", **details):
    return tiny.write_model(path, family=family, trained_context=CONTEXT, **details)


def text(seed, length):
    return [*Random(seed).randbytes(length)]


@pytest.mark.parametrize("family", FAMILIES)
def test_a_long_text_gives_llama_cpps_tokens(tmp_path, family):
    target, prompt = model(tmp_path / "t.gguf", family, kind=Type.F32), text(0, 1500)
    with Engine(target, model(tmp_path / "d.gguf", family, noise=0.1), kernels="stock") as engine:
        result = engine.generate(prompt, max_tokens=700, mode="sd", **GREEDY)
    assert shortfall(target, prompt, result.tokens) <= ROUNDING


def test_so_it_does_on_a_device_with_steady_shapes(tmp_path, monkeypatch):
    monkeypatch.setenv("SSD_LOCAL_STEADY_SHAPES", "1")
    target, prompt = model(tmp_path / "t.gguf", kind=Type.F32), text(0, 2500)
    with running_worker() as worker, Engine(target, rpc=worker.address, device="RPC0") as engine:
        result = engine.generate(prompt, max_tokens=100, mode="sd", **GREEDY)
        assert engine.generate(prompt[:300], max_tokens=1).stats.cached_prompt_tokens == 0
    assert shortfall(target, prompt, result.tokens) <= ROUNDING


def test_a_retry_and_an_edit_go_back_to_checkpoints_and_an_earlier_cut_reads_again(tmp_path):
    history, question = text(0, 1200), text(1, 900)
    with Engine(model(tmp_path / "t.gguf")) as engine:

        def reused(prompt):
            return engine.generate(prompt, max_tokens=900).stats.cached_prompt_tokens

        history += engine.generate(history, max_tokens=10).tokens
        assert reused(history + question) == len(history) - 1
        assert reused(history + question) == len(history + question) - 1
        assert reused(history + question[:-20] + text(2, 5)) == len(history + question) - 20
        assert reused(history + text(3, 30)) == len(history) - 1
        assert reused(history[:300]) == 0


def test_several_conversations_stay_cached(tmp_path):
    chats = [text(seed, 900) for seed in range(3)]
    with Engine(model(tmp_path / "t.gguf"), prefix_cache="auto") as engine:
        for _ in range(3):
            for chat in chats:
                known = len(chat) - 1 if len(chat) > 900 else 0
                chat += text(len(chat), 40)
                result = engine.generate(chat, max_tokens=100)
                assert result.stats.cached_prompt_tokens == known
                chat += result.tokens


@needs_our_kernels
@pytest.mark.parametrize("seed", [0, *(pytest.param(n, marks=pytest.mark.slow) for n in (1, 2))])
def test_a_seed_gives_one_text_whatever_was_evicted(tmp_path, seed, caplog):
    """The replies outgrow their shared context, so some are set aside and lose cells."""
    random = Random(seed)
    target, draft = model(tmp_path / "t.gguf"), model(tmp_path / "d.gguf", noise=0.1)
    texts = [text(index, 800) for index in range(4)]
    serving = {"ctx_size": 2048, "parallel": 3, "prefix_cache": random.choice([0, 1500])}
    with Engine(target, draft, **serving) as engine, Engine(target, mode="ar") as plain:
        for _ in range(5):
            chosen = random.sample(range(len(texts)), random.randint(1, 4))
            for index in chosen:
                old = texts[random.choice([index, chosen[0]])][:1100]
                kept = max(1, len(old) - random.choice([0, 3, 70, 400]))
                texts[index] = [*old[:kept], *random.randbytes(random.choice([0, 7, 400]))]
            options = {"seed": seed, "max_tokens": random.choice([9, 200])}
            mode = random.choice(["ar", "sd", "ssd"])
            with engine.stream(texts[chosen[0]], mode=mode) as cancelled:
                next(cancelled, None)
            extend_as_alone(engine, plain, texts, chosen, mode, **options)
    assert not caplog.messages
