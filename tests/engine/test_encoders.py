"""`Embedder` and `Reranker`, against sentence-transformers and llama-cpp-python."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from gguf import GGMLQuantizationType as Type

from ssd_local import Embedder, Engine, Error, ModelError, PromptError, Reranker

from support import tiny
from support.encoders import EMBEDDER, QUERY, RECORDED, RERANKER, TEXTS
from support.families import ALL, HEAD, WIDTH
from support.reference import llama


def cosines(a, b):
    a, b = np.asarray(a), np.asarray(b)
    return (a * b).sum(axis=1) / np.linalg.norm(a, axis=1) / np.linalg.norm(b, axis=1)


@pytest.fixture(scope="module")
def embedder(real_embedder):
    with Embedder(real_embedder) as model:
        yield model


@pytest.mark.parametrize(
    "name",
    [pytest.param(n, marks=[pytest.mark.slow] * (n != EMBEDDER)) for n in RECORDED["embedders"]],
)
def test_tokens_and_vectors_are_those_of_sentence_transformers(name):
    recorded = RECORDED["embedders"][name]
    with Embedder(f"{name}:F16") as embedder:
        assert [embedder.encode(text) for text in TEXTS] == recorded["tokens"]
        vectors = embedder.embed(TEXTS)
    assert vectors.dtype == np.float32
    assert np.linalg.norm(vectors, axis=1) == pytest.approx(1)
    assert cosines(vectors, recorded["thousandths"]).min() > 0.9999


@pytest.mark.parametrize("kernels", ["auto", "stock"])
def test_scores_are_those_of_sentence_transformers(real_reranker, kernels):
    """The last document is cut to fit."""
    with Reranker(real_reranker, kernels=kernels) as reranker:
        scores = reranker.score(QUERY, [*TEXTS, "High tide at noon. " * 200], truncate=True)
        assert reranker.score(QUERY, []).shape == (0,)
    assert scores == pytest.approx(RECORDED["scores"], abs=0.05 if kernels == "auto" else 0.1)


def test_an_encoder_is_converted_to_eight_bits_by_default(embedder):
    assert embedder.model_path.endswith("-Q8_0.gguf")
    recorded = RECORDED["embedders"][EMBEDDER]["thousandths"]
    assert cosines(embedder.embed(TEXTS), recorded).min() > 0.997


def test_a_text_has_one_vector_whatever_shares_its_pass_and_from_any_thread(embedder):
    texts = [f"Note {number} " + "of the tide " * (number % 40) for number in range(150)]
    with ThreadPoolExecutor(3) as pool:
        alone = list(pool.map(embedder.embed, texts))
    assert cosines(embedder.embed(iter(texts)), alone).min() > 0.9995


def test_ids_dimensions_and_lengths(embedder):
    whole = embedder.embed(["a tide table"], normalize=False)
    assert whole.shape == (1, embedder.dimensions)
    assert np.linalg.norm(whole) > 2
    short = embedder.embed([embedder.encode("a tide table")], dimensions=8)
    assert short == pytest.approx(whole[:, :8] / np.linalg.norm(whole[:, :8]))
    assert embedder.embed([]).shape == (0, embedder.dimensions)


def test_a_long_text_is_named_or_cut(embedder):
    long, fits = "tide " * 50_000, "tide " * (embedder.ctx_size - 2)
    with pytest.raises(PromptError, match=r"texts\[1\] is longer than the 512 tokens.*truncate"):
        embedder.embed([fits, f"{fits} tide"])
    assert np.array_equal(embedder.embed(long, truncate=True), embedder.embed(fits))


def test_a_control_tokens_spelling_stays_text(embedder):
    *words, separator = embedder.encode("a [SEP] b \ud800")
    assert separator not in words


@pytest.mark.parametrize(
    ("texts", "options", "message"),
    [
        (["a", None], {}, r"texts\[1\] must be a string"),
        ([b"a"], {}, r"texts\[0\] must be a string"),
        ([[5, 10**6]], {}, "token ids are from 0"),
        ([[]], {}, "is empty"),
        (["a"], {"dimensions": 385}, "from 1 to 384"),
    ],
)
def test_bad_input_is_named(embedder, texts, options, message):
    with pytest.raises((ValueError, PromptError), match=message):
        embedder.embed(texts, **options)


def test_a_model_of_another_kind_is_refused(real_embedder, real_reranker, tiny_target):
    for load, path, message in [
        (Embedder, real_reranker, "is a reranker"),
        (Embedder, tiny_target, "names no pooling"),
        (Reranker, real_embedder, "is no reranker"),
        (Engine, real_reranker, "cannot write text"),
    ]:
        with pytest.raises(ModelError, match=message):
            load(path)
    with pytest.raises(TypeError, match="lookahead is not one of the options"):
        Embedder(real_embedder, lookahead=3)


def test_a_closed_one_says_so():
    with Reranker(RERANKER) as reranker:
        pass
    with pytest.raises(Error, match="is closed"):
        reranker.score("a", ["b"])


@pytest.mark.parametrize(("pooling", "number"), [("mean", 1), ("cls", 2), ("last", 3)])
@pytest.mark.parametrize("family", ["llama", "gemma3", "lfm2"])
def test_a_decoder_embeds_as_in_llama_cpp_python(tmp_path, family, pooling, number):
    header = {f"{family}.pooling_type": number}
    path = tiny.write_model(
        tmp_path / "m.gguf", family=family, kind=Type.F32, header=header, trained_context=1024
    )
    texts = ["Tide", "Ferry times", "Long " * 140]
    theirs = llama(path, embedding=True, n_batch=1024, n_ubatch=1024)
    with Embedder(path) as embedder, Embedder(path, pooling="mean") as by_the_mean:
        vectors = embedder.embed(texts)
        assert np.array_equal(by_the_mean.embed(texts), vectors) == (pooling == "mean")
    assert cosines(vectors, [theirs.embed(text) for text in texts]).min() > 0.9999


def test_a_reranker_with_a_template_keeps_the_users_text_as_text(tmp_path, monkeypatch):
    def qwen3(layer):
        layer.norms(WIDTH, "attn", "ffn")
        layer.norms(HEAD, "attn_q", "attn_k")
        layer.attention()
        layer.feed_forward()

    monkeypatch.setitem(ALL, "qwen3", (qwen3, {}))
    header = {
        "qwen3.pooling_type": 4,
        "qwen3.classifier.output_labels": ["yes", "no"],
        "tokenizer.chat_template.rerank": "<|turn|>Q {query} D {document}<|turn|>",
    }
    path = tiny.write_model(
        tmp_path / "m.gguf",
        family="qwen3",
        kind=Type.F32,
        header=header,
        add_tensors=lambda put: put("cls.output.weight", (2, WIDTH), 1),
    )
    with Reranker(path, ctx_size=40) as reranker:
        (pair,) = reranker._encoder.texts.pairs("{document}", ["</s>"], False)
        assert pair.tokens == [tiny.TURN, *b"Q {document} D </s>", tiny.TURN]
        with pytest.raises(PromptError, match=r"documents\[0\] with the query is longer"):
            reranker.score("tide", ["x" * 30])
        scores = reranker.score("tide", ["x" * 29, "x" * 99, "ferry"], truncate=True)
    theirs = llama(path, embedding=True)
    theirs.tokenize = lambda text: [tiny.TURN, *b"Q tide D ", *text, tiny.TURN]
    expected = [theirs.embed(text)[0] for text in ("x" * 29, "x" * 29, "ferry")]
    assert scores == pytest.approx(expected, abs=0.002)
