"""What a round costs on a device: the graphs that are built, and the bytes that come back."""

import os
from contextlib import contextmanager

import numpy as np
import pytest
from gguf import GGMLQuantizationType as Type

from ssd_local import Engine, GenerationError
from ssd_local._devices.hardware import Hardware
from ssd_local._native import core
from ssd_local._options import DeviceRequest

from support import heads, tiny
from support.reference import GREEDY, ROUNDING, shortfall, together
from support.workers import cable, listener, running_worker

VOCABULARY = 248_320
ROW = 4 * VOCABULARY
ON_THE_WORKER = {"device": "RPC0", "draft_device": "cpu"}


def text(seed, length):
    return np.random.default_rng(seed).integers(256, size=length).tolist()


@pytest.fixture(scope="module")
def worker():
    with running_worker() as process:
        yield process


@pytest.fixture(scope="module")
def wordy_model(tmp_path_factory):
    """It has Qwen3.5's vocabulary."""
    path = tmp_path_factory.mktemp("wordy") / "m.gguf"
    return tiny.write_model(path, layers=1, padding=VOCABULARY - tiny.TURN - 1, norm=4.0)


@contextmanager
def counting_returns(worker, *models, **options):
    returned = []
    with (
        listener(cable(worker, 2**60, [], returned=returned)) as address,
        Engine(*models, rpc=address, **options) as engine,
    ):
        yield engine, returned


@pytest.mark.parametrize("sampling", [{}, {"top_k": 0}, {"repeat_penalty": 1.1}], ids=str)
@pytest.mark.parametrize("remote", ["device", "draft_device"])
def test_under_a_hundredth_of_the_logits_come_back(worker, wordy_model, remote, sampling):
    placed = {"device": "cpu", "draft_device": "cpu", remote: "RPC0"}
    chains = {"mode": "sd", "lookahead": 7, "tree_width": 1, "lookup": False}
    with counting_returns(worker, wordy_model, wordy_model, **placed, **chains) as (engine, sizes):
        sizes.clear()
        stats = engine.generate("Hello", max_tokens=40, seed=1, **sampling).stats
    assert stats.accepted_tokens > 0
    rows = stats.drafted_tokens + (stats.rounds if remote == "device" else 0)
    assert 0 < sum(sizes) < 0.01 * rows * ROW


SAMPLINGS = [
    {},
    {"temperature": 0, "presence_penalty": 3},
    {"top_k": 127, "top_p": 1, "min_p": 0, "temperature": 9, "frequency_penalty": 5},
    {"top_k": 0, "min_p": 0, "top_p": 0.6},
    {"top_k": 0, "min_p": 0, "top_p": 1, "temperature": 3},
    {"top_k": 0, "min_p": 0, "repeat_penalty": 2},
    {"presence_penalty": -9},
    {"logit_bias": {7: 12.0, 9: 12.0}},
    {"grammar": 'root ::= [0-3]* "."'},
    {"typical_p": 0.5, "xtc_probability": 0.5},
    {"logprobs": 3},
]


def test_reduced_rows_give_the_replies_of_whole_ones(worker, tmp_path, monkeypatch):
    path = tiny.write_model(tmp_path / "m.gguf", kind=Type.F32, padding=2000)
    replies, returned = {}, {}
    for reduced in "01":
        monkeypatch.setenv("SSD_LOCAL_REDUCED_LOGITS", reduced)
        with counting_returns(worker, path, device="RPC0", mode="ar") as (engine, sizes):
            sizes.clear()
            results = [engine.generate("Hi", max_tokens=60, seed=5, **each) for each in SAMPLINGS]
        replies[reduced] = [(result.tokens, result.logprobs) for result in results]
        returned[reduced] = sum(sizes)
    assert replies["1"] == replies["0"]
    assert returned["1"] < returned["0"]


def test_one_logit_that_is_no_number_is_still_noticed(worker, tmp_path):
    output = tiny.random_tensor("output.weight", (tiny.TURN + 1, tiny.WIDTH), 3)
    output[200] = np.nan
    path = tiny.write_model(
        tmp_path / "m.gguf",
        left_out=["output.weight"],
        add_tensors=lambda put: put("output.weight", output.shape, output),
    )
    with (
        Engine(path, rpc=worker.address, device="RPC0") as engine,
        pytest.raises(GenerationError, match="not finite"),
    ):
        engine.generate("Hi")


def test_a_model_goes_on_when_another_frees_memory_on_its_worker(worker, tiny_target):
    with Hardware([DeviceRequest()], [worker.address]) as hardware:
        remote = core.Offload(hardware.handle(hardware.machine.devices[-1]), 99)
        weights = core.WeightsSettings(os.fsencode(tiny_target), [remote])
        kept, other = (core.load(weights, core.ContextSettings(64), False)[0] for _ in range(2))
        before = kept.logits([1, 2], batch=1)
        del other
        reused = kept.reused_graphs
        assert np.array_equal(kept.logits([1, 2], batch=1), before)
        assert kept.reused_graphs == reused + 2


def test_a_padded_hybrid_goes_on_goes_back_and_is_stored(worker, tmp_path, monkeypatch):
    monkeypatch.setenv("SSD_LOCAL_STEADY_SHAPES", "1")
    target, _ = write_pair(tmp_path, "qwen35")
    options = {"rpc": worker.address, "device": "RPC0", "mode": "sd", "cache_dir": tmp_path / "c"}
    history = text(0, 1500)

    def reply(engine, prompt, length):
        result = engine.generate(prompt, max_tokens=length, **GREEDY)
        assert shortfall(target, prompt, result.tokens) <= ROUNDING
        return result

    with Engine(target, **options) as engine:
        for length in range(5, 12):
            result = reply(engine, history, length)
            assert length == 5 or result.stats.cached_prompt_tokens >= len(history) - 9
            history += result.tokens + text(length, 1)
        reply(engine, history[:-3], 9)
    with Engine(target, **options) as engine:
        assert reply(engine, history, 20).stats.cached_prompt_tokens > 1500


def write_pair(folder, family):
    details = {"kind": Type.F32, "trained_context": 8192}
    if family == "qwen35":
        return heads.write_mtp(folder / "t.gguf", made_to_agree=True, **details), None
    if family == "gemma3":
        details["header"] = {"gemma3.attention.sliding_window": 512}
    return (
        tiny.write_model(folder / "t.gguf", family=family, embedding_gain=30, **details),
        tiny.write_model(folder / "d.gguf", kind=Type.F32, embedding_gain=90, trained_context=8192),
    )


@pytest.mark.parametrize("replies", [1, 3])
@pytest.mark.parametrize("family", ["llama", "gemma3", "qwen35"])
def test_nine_passes_in_ten_reuse_their_graph(worker, tmp_path, monkeypatch, family, replies):
    monkeypatch.setenv("SSD_LOCAL_STEADY_SHAPES", "1")
    target, draft = write_pair(tmp_path, family)
    serving = {"parallel": replies, "prefix_cache": 6000, "mode": "sd", "lookahead": 6}
    with Engine(target, draft, rpc=worker.address, device="RPC0", **serving) as engine:
        for seed in range(3):
            engine.generate(text(seed, 1500), max_tokens=2)
        model = engine._generator.model.target
        prompts, before = [text(9 + seed, 600) for seed in range(replies)], model.reused_graphs
        results = together(engine, prompts, max_tokens=500, **GREEDY)
        reused = model.reused_graphs - before
        passes = (max if engine.parallel > 1 else sum)(result.stats.rounds for result in results)
    assert reused >= 0.9 * passes
    for prompt, result in zip(prompts, results, strict=True):
        assert shortfall(target, prompt, result.tokens) <= ROUNDING
