"""Logits from llama-cpp-python and from our models, and how to compare them."""

import os

import llama_cpp
import numpy as np
import pytest
from scipy.special import log_softmax

from ssd_local._native import core


def llama(path, **options):
    return llama_cpp.Llama(str(path), n_ctx=512, verbose=False, **options)


def reference_logits(path, tokens):
    model = llama(path, logits_all=True)
    model.eval(tokens)
    return model.scores[: len(tokens)].copy()


def load_on_our_kernels(path, threads=2):
    model, why_stock = core.load(os.fsencode(path), 512, False, threads, True)
    if "processor" in why_stock or "build" in why_stock:
        pytest.skip(why_stock)
    assert model.kernels != "stock", why_stock
    return model


def divergence(logits, reference):
    """Mean Kullback-Leibler divergence, in nats."""
    ours, theirs = (log_softmax(x.astype(np.float64), axis=-1) for x in (logits, reference))
    return (np.exp(theirs) * (theirs - ours)).sum(axis=-1).mean()
