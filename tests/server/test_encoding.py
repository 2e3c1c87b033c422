"""`/v1/embeddings` and `/v1/rerank`."""

import numpy as np
import openai
import pytest

from ssd_local import Embedder

from support.command import fail
from support.encoders import QUERY, RECORDED, TEXTS
from support.server import HELLO, serving


@pytest.fixture(scope="module")
def server(real_embedder):
    with serving("-m", real_embedder) as running:
        yield running


@pytest.mark.parametrize("form", [openai.omit, "float"])
def test_openais_client_gets_the_embedders_vectors(server, real_embedder, form):
    """By default it asks for base64."""
    with Embedder(real_embedder) as embedder:
        ids = [embedder.encode(text) for text in TEXTS]
        for given, texts in [
            (TEXTS, TEXTS),
            (ids, TEXTS),
            (TEXTS[0], TEXTS[:1]),
            (ids[0], ids[:1]),
        ]:
            reply = server.client().embeddings.create(
                input=given, model="any", encoding_format=form, dimensions=100
            )
            vectors = np.array([each.embedding for each in reply.data])
            assert np.array_equal(vectors, embedder.embed(texts, dimensions=100))
            assert [each.index for each in reply.data] == [*range(len(texts))]
            assert reply.usage.prompt_tokens == sum(map(len, ids[: len(texts)]))


@pytest.mark.parametrize(
    ("path", "body", "message"),
    [
        ("embeddings", {}, "input must hold"),
        ("embeddings", {"input": ["a"] * 2049}, "from 1 to 2048"),
        ("embeddings", {"input": ["a", {}]}, "input[1] must be"),
        ("embeddings", {"input": ["a", "b " * 600]}, "input[1] is longer"),
        ("embeddings", {"input": "a", "dimensions": 0}, "dimensions must be"),
        ("embeddings", {"input": "a", "encoding_format": "hex"}, "float or base64"),
        ("embeddings", {"input": "a", "task": "query"}, "'task' is not supported"),
        ("rerank", {"query": "a", "documents": ["b"]}, "needs a reranker"),
        ("chat/completions", {"messages": HELLO}, "is an embedder"),
    ],
    ids=range(9),
)
def test_a_bad_request_is_explained(server, path, body, message):
    status, reply = server.ask("POST", f"/v1/{path}", body)
    assert (status, message in reply["error"]["message"]) == (400, True), reply


def test_a_long_text_is_cut_on_request(server):
    _, reply = server.ask("POST", "/v1/embeddings", {"input": "b " * 600, "truncate": True})
    assert reply["usage"]["prompt_tokens"] == 512


def test_documents_come_back_best_first(real_reranker):
    documents = [*TEXTS[:0:-1], {"text": TEXTS[0]}]
    body = {"query": QUERY, "documents": documents, "top_n": 2, "return_documents": True}
    with serving("-m", real_reranker) as server:
        best, second = server.ask("POST", "/v1/rerank", body)[1]["results"]
        assert server.ask("POST", "/v1/rerank", {"documents": ["a"]})[0] == 400
    assert (best["index"], best["document"]) == (len(TEXTS) - 1, {"text": TEXTS[0]})
    assert best["relevance_score"] == pytest.approx(RECORDED["scores"][0], abs=0.05)
    assert best["relevance_score"] > second["relevance_score"]


def test_a_flag_for_replies_is_refused(real_embedder):
    said = fail(2, "serve", "--port", 0, "-m", real_embedder, "--top-k", 3)
    assert "--top-k is only for a model that writes text" in said
