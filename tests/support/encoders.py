"""The real embedder and reranker, and what sentence-transformers gave for them."""

import json
from pathlib import Path

EMBEDDER = "sentence-transformers/all-MiniLM-L6-v2"
RERANKER = "cross-encoder/ms-marco-MiniLM-L6-v2"
RECORDED = json.loads((Path(__file__).parents[1] / "data" / "encoders.json").read_bytes())
QUERY, TEXTS = RECORDED["query"], RECORDED["texts"]
