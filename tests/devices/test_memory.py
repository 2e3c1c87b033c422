"""Models that only just fit: an 8-bit cache, experts in RAM, and weights left on the disk."""

import logging
import os

import llama_cpp
import numpy as np
import pytest
from gguf import GGMLQuantizationType as Type

from ssd_local import Engine, ModelError
from ssd_local._devices import hardware
from ssd_local._devices.footprint import footprint_of, most_states
from ssd_local._devices.hardware import Hardware
from ssd_local._models.header import Header
from ssd_local._native import core
from ssd_local._options import DeviceRequest

from support import tiny
from support.families import FAMILIES, VARIANTS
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
    footprint = footprint_of(Header(path), 256, "target", states=most_states(1, 0))
    needed = sum(footprint.layers) + footprint.scratch
    for spare, is_ours in ((growth, True), (growth - 1, False)):
        monkeypatch.setattr(hardware, "free_ram", lambda _, free=needed + spare: free)
        with Engine(path, ctx_size=256) as engine:
            assert engine.generate("Hi", max_tokens=2).stats.reproducible == is_ours


def test_an_8_bit_cache_is_counted_at_its_size_and_refused_for_small_heads(tiny_target, tmp_path):
    half, byte = (
        sum(footprint_of(Header(tiny_target), 512, "target", 0, kind).caches)
        for kind in ("f16", "q8_0")
    )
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
    experts = footprint_of(Header(path), 512, "target").experts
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


def test_a_model_larger_than_the_ram_runs_only_on_request(tmp_path, monkeypatch):
    path = tiny.write_model(tmp_path / "m.gguf", kind=Type.F32)
    needs = footprint_of(Header(path), 4096, "target")
    room = needs.scratch + sum(needs.caches)
    monkeypatch.setattr("ssd_local._devices.hardware.free_ram", lambda _: room)
    with pytest.raises(ModelError, match="--from-disk on"):
        Engine(path)
    with Engine(path, from_disk=True) as engine:
        assert not reply_is_right(engine, path, modes=("ar", "sd")).reproducible
