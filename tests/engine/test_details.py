"""What a reply tells beside its text."""

import numpy as np
import pytest
from scipy.special import log_softmax

from ssd_local import Engine

from support.reference import ROUNDING, reference_logits


@pytest.mark.parametrize("mode", ["ar", "sd", "ssd"])
def test_logits_and_logprobs_are_the_targets_own(engine, tiny_target, mode):
    shaping = {
        "seed": 1,
        "frequency_penalty": 1,
        "logit_bias": {65: 3},
        "grammar": "root ::= [ -~]+",
    }
    result = engine.generate("Hello", max_tokens=50, logprobs=3, logits=True, mode=mode, **shaping)
    assert (result.stats.accepted_tokens > 0) == (mode != "ar")

    theirs = reference_logits(tiny_target, engine.encode("Hello") + result.tokens[:-1])[4:]
    assert result.logits.dtype == np.float32
    np.testing.assert_allclose(result.logits, theirs, atol=4 * ROUNDING)
    rows = log_softmax(result.logits.astype(np.float64), axis=1)
    for token, own, row in zip(result.tokens, result.logprobs, rows, strict=True):
        assert [each.token for each in (own, *own.top)] == [token, *np.argsort(-row)[:3]]
        for each in (own, *own.top):
            assert each.logprob == pytest.approx(row[each.token], abs=1e-4)
    assert b"".join(own.piece for own in result.logprobs).decode() == result.text


def test_a_stream_hands_out_logits_and_keeps_none(engine):
    options = {"seed": 1, "max_tokens": 20, "logits": True, "mode": "sd"}
    stream = engine.stream("Hello", **options)
    rows = np.concatenate([chunk.logits for chunk in stream])
    assert (stream.result.logits, stream.result.logprobs) == (None, None)
    np.testing.assert_array_equal(rows, engine.generate("Hello", **options).logits)
    assert engine.generate("Hello", grammar='root ::= ""', logits=True).logits.shape == (0, 260)


def origins_of(engine, **options):
    stream = engine.stream("Hello", temperature=0, max_tokens=300, **options)
    origins = [origin for chunk in stream for origin in chunk.origins]
    assert len(origins) - origins.count("target") == stream.result.stats.accepted_tokens
    return set(origins)


def test_each_token_names_who_proposed_it(engine, tiny_target):
    assert origins_of(engine, mode="ar") == {"target"}
    assert origins_of(engine, mode="sd", lookup=False) == {"target", "draft"}
    assert "branch" in origins_of(engine, mode="ssd", lookup=False)
    with Engine(tiny_target) as alone:
        assert origins_of(alone, mode="sd") == {"target", "lookup"}


def test_characters_that_span_tokens_are_streamed_whole(engine):
    text = "🙂日本語é🙂"
    chunks = list(engine.stream("Hello", grammar=f'root ::= "{text}"', mode="ar"))
    assert [chunk.text for chunk in chunks if chunk.text] == list(text)
    assert [piece for chunk in chunks for piece in chunk.pieces] == [
        bytes([byte]) for byte in text.encode()
    ]
