"""Models that only just fit: an 8-bit cache, experts in RAM, and weights left on the disk."""

import logging
import os
import re
import subprocess
import sys

import llama_cpp
import numpy as np
import pytest
from gguf import GGMLQuantizationType as Type

from ssd_local import Engine, ModelError
from ssd_local._devices import hardware
from ssd_local._devices.footprint import dry_run, footprint_of
from ssd_local._devices.hardware import Hardware
from ssd_local._models.header import Header
from ssd_local._native import core
from ssd_local._options import DeviceRequest

from support import tiny
from support.families import FAMILIES, VARIANTS, WIDTH, Layer
from support.reference import (
    GREEDY,
    ROUNDING,
    divergence,
    load_on_our_kernels,
    needs_our_kernels,
    reference_logits,
    shortfall,
)
from support.workers import cable, listener, running_worker

TOKENS = [*np.random.RandomState(0).bytes(150)]
THEIR_Q8 = {**dict.fromkeys(["type_k", "type_v"], llama_cpp.GGML_TYPE_Q8_0), "flash_attn": True}
# llama.cpp rotates heads of 64 values before it rounds them.
WIDE_HEADS = {"llama.attention.head_count": 2, "llama.attention.head_count_kv": 1}


def estimate(path, tokens, our_kernels=True, **settings):
    header = Header(path)
    run = dry_run(header, core.ContextSettings(tokens, **settings), our_kernels)
    assert run is not None
    return footprint_of(header, run)


def caches_of_llama_cpp(path, **options):
    """Returns the bytes of keys and values, and of states, that llama-cpp-python allocates."""
    # It runs in another process, because an engine holds this one's log.
    load = f"import llama_cpp, sys; llama_cpp.Llama(sys.argv[1], flash_attn=True, **{options})"
    log = subprocess.run([sys.executable, "-c", load, path], capture_output=True, check=True).stderr
    buffers = re.findall(r"(KV|RS) buffer size = +([\d.]+) MiB", log.decode())
    return [
        sum(2**20 * float(size) for own, size in buffers if own == kind) for kind in ("KV", "RS")
    ]


@pytest.mark.parametrize("family", [*FAMILIES, "deepseek2", "gemma4"])
def test_the_estimated_cache_is_what_llama_cpp_allocates(tmp_path, family):
    path = tiny.write_model(tmp_path / "m.gguf", family=family, trained_context=2**16)
    cells, state = caches_of_llama_cpp(path, n_ctx=2**15, swa_full=False)
    states = 8 if family in ("qwen35", "lfm2") else 1  # llama.cpp keeps seven snapshots of these.
    caches = estimate(path, 2**15, our_kernels=False).caches
    assert sum(caches) == pytest.approx(cells + states * state, rel=0.05, abs=2**13)
    if family == "jamba":
        assert caches[0] < 2**16 < caches[1]


def test_gemma_4_31b_needs_a_cache_close_to_llama_servers(tmp_path):
    """The file has that model's layers of attention, and tiny ones around them."""
    slides = [layer % 6 != 5 for layer in range(60)]
    settings = {
        "block_count": 60,
        "embedding_length_per_layer_input": 0,
        "attention.head_count": 16,
        "attention.head_count_kv": [16 if each else 4 for each in slides],
        "attention.sliding_window": 1024,
        "attention.sliding_window_pattern": slides,
    }
    for name in ("attention.key_length", "attention.value_length", "rope.dimension_count"):
        settings |= {name: 512, f"{name}_swa": 256}

    def add_layers(put):
        put("rope_freqs.weight", (256,), None)
        for index, head in enumerate(256 if each else 512 for each in slides):
            layer, keys = Layer(index, put), head * settings["attention.head_count_kv"][index]
            layer.norms(WIDTH, "attn", "ffn", "post_attention", "post_ffw")
            layer.norms(head, "attn_q", "attn_k")
            layer.feed_forward()
            shapes = {"q": (16 * head, WIDTH), "k": (keys, WIDTH), "output": (WIDTH, 16 * head)}
            for name, shape in shapes.items():
                layer.add(f"attn_{name}.weight", *shape, gain=np.zeros(1))

    path = tiny.write_model(
        tmp_path / "m.gguf",
        family="gemma4",
        layers=0,
        trained_context=2**18,
        add_tensors=add_layers,
        header={f"gemma4.{name}": value for name, value in settings.items()},
    )
    serving = estimate(path, 2**15, replies=4, prefix_cache=8192)
    assert 6 < sum(serving.caches) / 2**30 < 7.6  # llama-server takes 6.
    assert sum(estimate(path, 2**15).caches) / 2**30 < 6.1


def reply_is_right(engine, target, rounding=ROUNDING, modes=("ar", "sd", "ssd")):
    for mode in modes:
        result = engine.generate(TOKENS[:40], max_tokens=40, mode=mode, **GREEDY)
        assert shortfall(target, TOKENS[:40], result.tokens) <= rounding
    return result.stats


@pytest.mark.parametrize(
    ("family", "header"), [*((name, {}) for name in FAMILIES | VARIANTS), ("llama", WIDE_HEADS)]
)
def test_an_8_bit_cache_gives_llama_cpps_logits(tmp_path, family, header):
    path = tiny.write_model(tmp_path / "m.gguf", family=family, kind=Type.F32, header=header)
    ours = load_on_our_kernels(path, q8_cache=True).logits(TOKENS, batch=5)
    assert divergence(ours, reference_logits(path, TOKENS, **THEIR_Q8)) < 1e-3
    has_cache = family not in ("mamba", "mamba2")
    assert np.array_equal(ours, load_on_our_kernels(path).logits(TOKENS, batch=5)) != has_cache


@needs_our_kernels
@pytest.mark.parametrize("header", [{}, WIDE_HEADS])
def test_an_8_bit_cache_stays_reproducible(tmp_path, tiny_draft, header):
    path = tiny.write_model(tmp_path / "m.gguf", header=header)
    alone = load_on_our_kernels(path, threads=1, q8_cache=True).logits(TOKENS, batch=1)
    shared = load_on_our_kernels(path, threads=3, q8_cache=True)
    assert np.array_equal(shared.logits(TOKENS, batch=33), alone)
    with Engine(path, tiny_draft, cache_type="q8_0") as engine:
        results = [
            engine.generate(TOKENS, seed=3, max_tokens=60, mode=mode, logits=True)
            for mode in ("ar", "ar", "sd", "ssd")
        ]
    assert np.array_equal(results[0].logits[0], alone[-1])
    assert all(result.stats.reproducible for result in results)
    assert [result.tokens for result in results] == [results[0].tokens] * 4


@needs_our_kernels
def test_widened_weights_are_counted_and_given_up_where_they_would_not_fit(tmp_path, monkeypatch):
    kinds = {"blk.0.ssm_out.weight": Type.IQ3_XXS}
    path = tiny.write_model(tmp_path / "m.gguf", family="mamba2", kinds=kinds)
    growth = Header(path).growth_when_packed()
    assert growth == 128 * (2 + 4 + 128 - 98)  # Each row is one group, now of four bits a weight.
    footprint = estimate(path, 256)
    needed = sum(footprint.layers) + footprint.scratch
    for spare, is_ours in ((growth, True), (growth - 1, False)):
        monkeypatch.setattr(hardware, "free_ram", lambda _, free=needed + spare: free)
        with Engine(path, ctx_size=256) as engine:
            assert engine.generate("Hi", max_tokens=2).stats.reproducible == is_ours


def test_an_8_bit_cache_is_counted_at_its_size_and_refused_for_small_heads(tiny_target, tmp_path):
    half, byte = (sum(estimate(tiny_target, 512, q8_cache=is_q8).caches) for is_q8 in (False, True))
    assert byte / half == 34 / 64
    small = {"llama.attention.head_count": 8, "llama.attention.head_count_kv": 4}
    with pytest.raises(ModelError, match=r"block size 32.*Leave out cache_type"):
        Engine(tiny.write_model(tmp_path / "m.gguf", header=small), cache_type="q8_0")


def test_an_8_bit_cache_works_on_a_device(tmp_path, tiny_draft):
    path = tiny.write_model(tmp_path / "m.gguf", kind=Type.F32, header=WIDE_HEADS)
    options = {"device": "RPC0", "draft_device": "cpu", "cache_type": "q8_0"}
    with running_worker() as worker, Engine(path, tiny_draft, rpc=worker.address, **options) as e:
        reply_is_right(e, path, rounding=0.25)


@pytest.mark.parametrize("family", ["qwen3moe", "granitemoe", "gpt-oss"])
def test_experts_that_stay_in_ram_are_not_sent_and_run_on_our_kernels(tmp_path, family):
    path = tiny.write_model(tmp_path / "m.gguf", family=family, kind=Type.F32, layers=4)
    experts = estimate(path, 512).experts
    sent = {}
    with running_worker() as worker:
        for kept in (1, 4):
            carried = []
            with (
                listener(cable(worker, 2**40, carried)) as address,
                Hardware([DeviceRequest()], [address]) as hardware,
            ):
                remote = [core.Offload(hardware.handle(hardware.machine.devices[-1]), 500)]
                model, _ = core.load(
                    core.WeightsSettings(os.fsencode(path), remote, kept),
                    core.ContextSettings(512, threads=2),
                    True,
                )
                sent[kept] = sum(carried)
                logits = model.logits(TOKENS, batch=5)
    assert sent[1] - sent[4] == pytest.approx(sum(experts[1:4]), rel=0.2)
    assert model.kernels == (core.native_kernels() or "stock")
    assert divergence(logits, reference_logits(path, TOKENS)) < 1e-4


def test_an_engine_keeps_experts_in_ram(tmp_path, tiny_draft, caplog):
    caplog.set_level(logging.INFO, "ssd_local")
    path = tiny.write_model(tmp_path / "m.gguf", family="qwen3moe", kind=Type.F32)
    options = {"device": "RPC0", "draft_device": "cpu", "cpu_experts": "all"}
    with running_worker() as worker, Engine(path, tiny_draft, rpc=worker.address, **options) as e:
        reply_is_right(e, path)
    assert "target on RPC0 but for the experts of 2 layers with " in caplog.text


def test_a_cache_of_experts_may_be_too_small_but_never_too_large(tmp_path, tiny_target):
    path = tiny.write_model(tmp_path / "m.gguf", family="qwen3moe", kind=Type.F32)
    with running_worker() as worker:
        placed = {"rpc": worker.address, "device": "RPC0"}
        with pytest.raises(ModelError, match=r"too small .* Raise expert_cache"):
            Engine(path, expert_cache=1000, **placed)
        for model in (path, tiny_target):  # No more is taken than the experts have.
            with Engine(model, expert_cache=2**50, **placed) as engine:
                assert len(engine.generate("Hi", max_tokens=5).tokens) == 5


def test_a_model_larger_than_the_ram_runs_only_on_request(tmp_path, monkeypatch):
    path = tiny.write_model(tmp_path / "m.gguf", kind=Type.F32)
    needs = estimate(path, 4096)
    room = needs.scratch + sum(needs.caches)
    monkeypatch.setattr("ssd_local._devices.hardware.free_ram", lambda _: room)
    with pytest.raises(ModelError, match="--from-disk on"):
        Engine(path)
    with Engine(path, from_disk=True) as engine:
        assert not reply_is_right(engine, path, modes=("ar", "sd")).reproducible
