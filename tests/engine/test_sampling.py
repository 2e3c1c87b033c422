from collections import Counter

import numpy as np
import pytest
from gguf import GGMLQuantizationType
from scipy.special import softmax
from scipy.stats import chisquare

from ssd_local import Engine

from support import tiny
from support.reference import llama, needs_our_kernels, reference_logits


@pytest.fixture(scope="module")
def exact_model(tmp_path_factory):
    """In float32, where llama-cpp-python's logits are ours but for the last bits."""
    path = tmp_path_factory.mktemp("exact") / "exact.gguf"
    return tiny.write_model(path, kind=GGMLQuantizationType.F32)


def test_draws_follow_the_targets_distribution(exact_model):
    logits = reference_logits(exact_model, list(b"Hello"))[-1].astype(np.float64)
    best = np.argsort(-logits)[:12]
    with Engine(exact_model, threads=1) as engine:
        options = {"temperature": 1.5, "top_k": 12, "top_p": 1, "min_p": 0, "max_tokens": 1}
        counts = Counter(
            engine.generate("Hello", seed=seed, **options).tokens[0] for seed in range(4000)
        )
    assert set(counts) == set(best)

    def fit(temperature):
        return chisquare(
            [counts[t] for t in best], 4000 * softmax(logits[best] / temperature)
        ).pvalue

    assert fit(1.5) > 0.001
    assert fit(1.2) < 0.001


@pytest.mark.parametrize("saguaro_c", [1, 0.2])
def test_rejection_follows_it_through_llama_cpps_samplers(exact_model, tiny_draft, saguaro_c):
    def best_after(text):
        logits = reference_logits(exact_model, text)[-1].astype(np.float64)
        best = np.argsort(-logits)[:4]
        return dict(zip(best, softmax(logits[best] / 1.5), strict=True))

    prompt = list(b"Hello")
    exact = {
        (first, second): chance * then
        for first, chance in best_after(prompt).items()
        for second, then in best_after([*prompt, first]).items()
    }
    speculation = {"mode": "sd", "lookup": False, "acceptance": "rejection", "saguaro_c": saguaro_c}
    options = {"temperature": 1.5, "top_k": 4, "top_p": 1, "min_p": 0, "max_tokens": 3}
    with Engine(exact_model, tiny_draft, threads=1, draft_threads=1, **speculation) as engine:
        results = [engine.generate("Hello", seed=seed, **options) for seed in range(2000)]
    counts = Counter(tuple(result.tokens[:2]) for result in results)
    assert set(counts) <= set(exact)
    assert 0 < sum(result.stats.accepted_tokens for result in results) < len(results)
    assert not results[0].stats.reproducible
    assert (
        chisquare([counts[pair] for pair in exact], [2000 * p for p in exact.values()]).pvalue
        > 0.001
    )


@pytest.mark.parametrize("narrowing", [{"top_k": 1}, {"top_p": 0}, {"min_p": 1}])
def test_each_truncation_can_leave_the_greedy_token_alone(engine, narrowing):
    wide = {"temperature": 5, "top_k": 0, "top_p": 1, "min_p": 0, "max_tokens": 20, "seed": 1}
    greedy = engine.generate("Hello", temperature=0, max_tokens=20).tokens
    assert engine.generate("Hello", **wide).tokens != greedy
    assert engine.generate("Hello", **wide | narrowing).tokens == greedy


@pytest.mark.parametrize(
    "penalty",
    [
        {"repeat_penalty": 1.7},
        {"repeat_penalty": 1.7, "repeat_last_n": -1},
        {"presence_penalty": 2.0, "repeat_last_n": 3},
        {"frequency_penalty": 0.4},
    ],
)
def test_only_the_repeat_penalty_has_a_window_and_sees_the_prompt(exact_model, tiny_draft, penalty):
    reference = llama(exact_model, logits_all=True)
    text = list(b"The quick brown fox jumps over the lazy dog")
    start, window = len(text), penalty.get("repeat_last_n", 64)
    reference.eval(text)
    for _ in range(100):
        logits = reference.scores[len(text) - 1].copy()
        for token in set(text if window == -1 else text[-window:]):
            logits[token] *= penalty.get("repeat_penalty", 1) ** -np.sign(logits[token])
        for token, count in Counter(text[start:]).items():
            logits[token] -= penalty.get("presence_penalty", 0)
            logits[token] -= penalty.get("frequency_penalty", 0) * count
        text.append(int(logits.argmax()))
        reference.eval(text[-1:])

    with Engine(exact_model, draft=tiny_draft) as engine:
        prompt, options = text[:start], {"temperature": 0, "max_tokens": 100}
        assert engine.generate(prompt, **options).tokens != text[start:]
        for mode in ("ar", "sd", "ssd"):
            assert engine.generate(prompt, mode=mode, **options, **penalty).tokens == text[start:]


@needs_our_kernels
@pytest.mark.parametrize("temperature", [0, 1])
@pytest.mark.parametrize(
    "sampler",
    [
        {"typical_p": 0.3},
        {"xtc_probability": 0.5, "xtc_threshold": 0.02},
        {"dry_multiplier": 9, "dry_allowed_length": 1, "dry_penalty_last_n": -1},
    ],
    ids=["typical", "xtc", "dry"],
)
def test_a_sampler_changes_the_text_alike_in_every_mode(engine, sampler, temperature):
    options = {"temperature": temperature, "seed": 3, "max_tokens": 80}
    plain = engine.generate("Hello", mode="ar", **options, **sampler).tokens
    assert plain != engine.generate("Hello", **options).tokens
    for mode in ("sd", "ssd"):
        assert engine.generate("Hello", mode=mode, **options, **sampler).tokens == plain


def test_a_fresh_seed_is_reported_and_repeats_the_reply(engine):
    first, second = (engine.generate("Hello", max_tokens=30, temperature=2) for _ in range(2))
    assert first.seed != second.seed
    assert first.tokens != second.tokens
    assert (
        engine.generate("Hello", max_tokens=30, temperature=2, seed=first.seed).tokens
        == first.tokens
    )
