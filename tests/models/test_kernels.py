"""Our kernels in whole models of each architecture and weight type, against llama-cpp-python."""

import numpy as np
import pytest
from gguf import GGMLQuantizationType as Type

from ssd_local import Engine

from support import command, tiny
from support.families import FAMILIES, FORKING, PLANNED, VARIANTS
from support.reference import divergence, load_on_our_kernels, reference_logits

# Long enough that norms and sums are shared among the threads too.
TOKENS = [*np.random.RandomState(0).bytes(150)]
WHOLLY_OURS = [*FORKING, *PLANNED, "granitemoe", "gpt-oss", "gemma2", "gemma4"]


@pytest.mark.parametrize("family", FAMILIES | VARIANTS)
def test_unrounded_weights_give_their_very_logits(tmp_path, family):
    path = tiny.write_model(tmp_path / "model.gguf", family=family, kind=Type.F32)
    ours, theirs = load_on_our_kernels(path), reference_logits(path, TOKENS)
    # A sink or a soft cap that was left out would give a hundred times this.
    assert divergence(ours.logits(TOKENS[:40], batch=5), theirs[:40]) < 2e-5
    assert divergence(ours.logits(TOKENS, batch=1, start=140), theirs[140:]) < 2e-5


@pytest.mark.parametrize(
    ("family", "kind"),
    [
        *((family, Type.Q8_0) for family in FAMILIES),
        *(("llama", kind) for kind in (Type.Q4_1, Type.Q5_1, Type.F16, Type.BF16)),
        ("gpt-oss", Type.MXFP4),
    ],
)
def test_rounded_weights_give_their_logits_within_rounding(tmp_path, family, kind):
    path, tokens = tiny.write_model(tmp_path / "model.gguf", family=family, kind=kind), TOKENS[:50]
    ours = load_on_our_kernels(path).logits(tokens, batch=5)
    assert divergence(ours, reference_logits(path, tokens)) < 0.02


@pytest.mark.parametrize("kind", tiny.GRID_TYPES)
def test_two_and_three_bit_grids_are_ours(tmp_path, kind):
    kinds = {f"blk.{layer}.ssm_out.weight": kind for layer in range(2)}
    path = tiny.write_model(tmp_path / "model.gguf", family="mamba2", kind=Type.F32, kinds=kinds)
    ours = load_on_our_kernels(path).logits(TOKENS, batch=5)
    assert divergence(ours, reference_logits(path, TOKENS)) < 0.02
    with Engine(path) as engine:
        assert engine.generate("Hi", max_tokens=2).stats.reproducible


@pytest.mark.parametrize("family", WHOLLY_OURS)
def test_logits_have_the_same_bits_in_any_batch_on_any_threads(tmp_path, family):
    path = tiny.write_model(tmp_path / "model.gguf", family=family)
    alone = load_on_our_kernels(path, threads=1).logits(TOKENS, batch=1)
    shared = load_on_our_kernels(path, threads=3)
    assert np.array_equal(shared.logits(TOKENS, batch=33), alone)
    assert np.array_equal(shared.logits(TOKENS, batch=3, start=140), alone[140:])


@pytest.mark.parametrize("family", ["qwen3moe", "granitemoe", "gpt-oss"])
def test_a_mixture_of_experts_gives_one_text_for_a_seed(tmp_path, family):
    target = tiny.write_model(tmp_path / "target.gguf", family=family)
    draft = tiny.write_model(tmp_path / "draft.gguf", family=family, noise=0.1)
    with Engine(target, draft) as engine:
        results = [
            engine.generate(TOKENS, seed=3, max_tokens=60, mode=mode)
            for mode in ("ar", "ar", "sd", "ssd", "auto")
        ]
    assert [result.stats.cached_prompt_tokens > 0 for result in results[:2]] == [False, True]
    assert results[2].stats.accepted_tokens > 0
    assert all(result.stats.reproducible for result in results)
    assert [result.tokens for result in results] == [results[0].tokens] * 5


def test_an_uncovered_tensor_leaves_the_rest_to_us_and_is_named(tmp_path):
    kinds = {"blk.1.ffn_up.weight": Type.Q1_0, "token_embd.weight": Type.Q1_0}
    path = tiny.write_model(tmp_path / "mixed.gguf", kinds=kinds)
    ours = load_on_our_kernels(path).logits(TOKENS, batch=5)
    assert divergence(ours, reference_logits(path, TOKENS)) < 0.02
    with Engine(path) as engine:
        assert not engine.generate("Hi", max_tokens=2).stats.reproducible

    said = command.succeed("doctor", "-m", path)
    assert "Uncovered  mixed.gguf has Q1_0 in 'blk.1.ffn_up.weight'. " in said
