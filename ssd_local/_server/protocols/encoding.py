"""OpenAI's `/v1/embeddings`, and llama-server's `/v1/rerank`."""

import base64
from collections.abc import Sequence
from typing import Any

from ..._encoding.texts import EncoderInput
from ..._errors import quoted
from ..._limits import MOST_SERVED_TEXTS
from ..._openai.responses import Json
from ..requests import Served, take_list, take_switch


def embeddings(fields: Json, served: Served) -> Json:
    embedder = served.encoder
    given, truncate = fields.pop("input", None), take_switch(fields, "truncate")
    is_one = isinstance(given, str) or (isinstance(given, list) and given and type(given[0]) is int)
    texts = _some([given] if is_one else given, "input")
    if (form := fields.pop("encoding_format", "float")) not in ("float", "base64"):
        raise ValueError(f"encoding_format must be float or base64, not {quoted(form)}")
    if (norm := fields.pop("embd_normalize", 2)) not in (2, -1):
        raise ValueError("embd_normalize must be 2, or -1 for vectors that are not normalized")
    dimensions = fields.pop("dimensions", None)
    _refuse_the_rest(fields)

    inputs = embedder.texts.singles(texts, "input", truncate)
    data = [
        {
            "object": "embedding",
            "index": index,
            "embedding": row.tolist() if form == "float" else base64.b64encode(row.data).decode(),
        }
        for index, row in enumerate(embedder.vectors(inputs, norm == 2, dimensions))
    ]
    return _listing(served, inputs) | {"data": data}


def rerank(fields: Json, served: Served) -> Json:
    reranker = served.encoder
    query, truncate = fields.pop("query", None), take_switch(fields, "truncate")
    given = _some(take_list(fields, "documents"), "documents")
    documents = [each.get("text", each) if isinstance(each, dict) else each for each in given]
    if type(best := fields.pop("top_n", len(documents))) is not int or best < 1:
        raise ValueError(f"top_n must be 1 or more, not {quoted(best)}")
    echoes = take_switch(fields, "return_documents")
    _refuse_the_rest(fields)

    inputs = reranker.texts.pairs(query, documents, truncate)
    scores = reranker.scores(inputs).tolist()
    results = [
        {"index": index, "relevance_score": scores[index]}
        | ({"document": {"text": documents[index]}} if echoes else {})
        for index in sorted(range(len(scores)), key=lambda index: -scores[index])[:best]
    ]
    return _listing(served, inputs) | {"results": results}


def _some(given: object, name: str) -> list[Any]:
    if not isinstance(given, list) or not 0 < len(given) <= MOST_SERVED_TEXTS:
        raise ValueError(f"{name} must hold from 1 to {MOST_SERVED_TEXTS} texts")
    return given


def _refuse_the_rest(fields: Json) -> None:
    if unknown := sorted(fields.keys() - {"model", "user"}):
        raise ValueError(f"{quoted(unknown[0])} is not supported here; leave it out")


def _listing(served: Served, inputs: Sequence[EncoderInput]) -> Json:
    tokens = sum(len(each.tokens) for each in inputs)
    usage = {"prompt_tokens": tokens, "total_tokens": tokens}
    return {"object": "list", "model": served.model, "usage": usage}
