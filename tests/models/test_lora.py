"""Adapters, against llama-cpp-python."""

import os
import re

import gguf
import numpy as np
import pytest
from gguf import GGMLQuantizationType as Type

from ssd_local import Engine, ModelError

from support import command, tiny
from support.reference import HAS_OUR_KERNELS, divergence, load_on_our_kernels, reference_logits

TEXT = [*b"Count: 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, "]


def write_adapter(path, base, family="llama", rank=8, kind=Type.F16, wider=0):
    writer = gguf.GGUFWriter(path, family)
    writer.add_type("adapter")
    writer.add_string("adapter.type", "lora")
    writer.add_float32("adapter.lora.alpha", rank)
    for tensor in gguf.GGUFReader(base).tensors:
        if re.search(r"attn_[qv]\.|ffn_(up|down)|^output\.", tensor.name):
            depth, rows, *experts = map(int, tensor.shape)
            for half, shape in {"a": (rank, depth + wider), "b": (rows, rank)}.items():
                name = f"{tensor.name}.lora_{half}"
                values = tiny.random_tensor(name, (*experts, *shape), 0.8)
                writer.add_tensor(name, gguf.quantize(values, kind), raw_dtype=kind)
    return tiny.finish(writer)


@pytest.mark.parametrize(
    ("family", "rank", "kind"),
    [("llama", 8, Type.F16), ("llama", 64, Type.Q8_0), ("qwen3moe", 20, Type.F32)],
)
def test_our_kernels_give_llama_cpps_logits_in_any_batch(tmp_path, family, rank, kind):
    base = tiny.write_model(tmp_path / "base.gguf", family=family, kind=Type.F32)
    adapter = write_adapter(tmp_path / "adapter.gguf", base, family, rank, kind)
    model = load_on_our_kernels(base, lora=os.fsencode(adapter))
    logits, expected = model.logits(TEXT, 1), reference_logits(base, TEXT, lora_path=str(adapter))
    assert (
        divergence(logits, expected)
        < 0.005
        < 0.2
        < divergence(reference_logits(base, TEXT), expected)
    )
    assert np.array_equal(model.logits(TEXT, 13), logits)


def test_every_mode_says_the_same_and_the_flag_works(tiny_target, tiny_draft, engine, tmp_path):
    adapter = write_adapter(tmp_path / "adapter.gguf", tiny_target)
    options = {"seed": 1, "max_tokens": 40}
    with Engine(tiny_target, tiny_draft, lora=adapter) as adapted:
        plain, ahead = (adapted.generate("Hi", mode=mode, **options) for mode in ("ar", "ssd"))
    assert plain.tokens != engine.generate("Hi", **options).tokens
    assert ahead.stats.reproducible == HAS_OUR_KERNELS
    assert plain.tokens == ahead.tokens or not HAS_OUR_KERNELS
    flags = ["-m", tiny_target, "--lora", adapter, "--raw", "--seed", 1, "-n", 40, "--mode", "ar"]
    assert command.in_process("run", "Hi", *flags).stdout_bytes.decode() == plain.text + "\n"


def test_a_wrong_adapter_is_explained(tiny_target, tmp_path):
    whole = write_adapter(tmp_path / "whole.gguf", tiny_target).read_bytes()
    (tmp_path / "cut.gguf").write_bytes(whole[:-500])
    for adapter, words in [
        (tiny_target, "no LoRA adapter"),
        (tmp_path / "missing.gguf", "does not exist"),
        (tmp_path / "cut.gguf", "again"),
        (write_adapter(tmp_path / "a.gguf", tiny_target, family="gemma3"), "for a gemma3 model"),
        (write_adapter(tmp_path / "b.gguf", tiny_target, wider=32), "shape.*this very model"),
    ]:
        with pytest.raises(ModelError, match=words):
            Engine(tiny_target, lora=adapter)
