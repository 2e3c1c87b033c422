"""Logits from llama-cpp-python and from our models, and how to compare them."""

import os

import llama_cpp
import numpy as np
import pytest
from scipy.special import log_softmax

from ssd_local._native import core

# The penalty keeps a random model out of short loops, which any draft would guess.
GREEDY = {"temperature": 0, "frequency_penalty": 2}
# Wrong bookkeeping misses by about 1 or more. Attention in half precision rounds by 0.01.
ROUNDING = 0.05

# A test must not ask the engine, whose "no" may be the very fault.
HAS_OUR_KERNELS = core.native_kernels() is not None
needs_our_kernels = pytest.mark.skipif(not HAS_OUR_KERNELS, reason="our kernels cannot run here")


def llama(path, **options):
    core.backends()  # starting llama.cpp through us withdraws its AMX code, if that would crash
    return llama_cpp.Llama(
        str(path), **{"n_ctx": 1024, "verbose": False, "op_offload": False, **options}
    )


def reference_logits(path, tokens, **options):
    model = llama(path, logits_all=True, n_ctx=max(1024, len(tokens)), **options)
    model.eval(tokens)
    return model.scores[: len(tokens)].copy()


def load_on_our_kernels(path, threads=2, **options):
    if not HAS_OUR_KERNELS:
        pytest.skip("our kernels cannot run here")
    model, why_stock = core.load(
        core.WeightsSettings(os.fsencode(path)),
        core.ContextSettings(512, threads=threads, **options),
        True,
    )
    assert model.kernels != "stock", why_stock
    return model


def divergence(logits, reference):
    """Mean Kullback-Leibler divergence, in nats."""
    ours, theirs = (log_softmax(x.astype(np.float64), axis=-1) for x in (logits, reference))
    return (np.exp(theirs) * (theirs - ours)).sum(axis=-1).mean()


def together(engine, prompts, **options):
    """The results of replies that are all started before any is read."""
    streams = [engine.stream(prompt, **options) for prompt in prompts]
    for stream in streams:
        list(stream)
    return [stream.result for stream in streams]


def extend_as_alone(engine, plain, texts, chosen, mode, **options):
    """Replies to the chosen texts together, and checks each reply against what `plain` gives from
    an empty cache. Each text then gains its reply. Returns the results."""
    results = together(engine, [texts[index] for index in chosen], mode=mode, **options)
    for index, result in zip(chosen, results, strict=True):
        plain.reset()
        assert result.tokens == plain.generate(texts[index], **options).tokens
        texts[index] += result.tokens
    return results


def shortfall(path, prompt, tokens):
    """The most by which a token of a GREEDY reply is not llama-cpp-python's best, in logits."""
    text = [*prompt, *tokens]
    rows = reference_logits(path, text[:-1])[len(prompt) - 1 :]
    for end, row in enumerate(rows, len(prompt)):
        np.subtract.at(row, text[len(prompt) : end], GREEDY["frequency_penalty"])
    return (rows.max(axis=1) - rows[range(len(tokens)), tokens]).max()
