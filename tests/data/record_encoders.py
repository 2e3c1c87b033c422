"""Writes encoders.json. It needs sentence-transformers, which the tests do not."""

import json
from pathlib import Path

from sentence_transformers import CrossEncoder, SentenceTransformer

EMBEDDERS = [
    "sentence-transformers/all-MiniLM-L6-v2",
    "intfloat/e5-small-v2",
    "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2",
]
QUERY = "When is high water?"
TEXTS = [
    "High water is at 6:40 today.",
    "The café's naïve façade, über São Paulo — İstanbul",
    "东京塔は高いです。カタカナとひらがな、が・ぱ",
    "안녕하세요, 서울 날씨가 좋네요",
    "नमस्ते दुनिया, आप कैसे हैं? Привет, Йод и ёж",
    "def f(x):\n\treturn x**2  # ﬁve ½ 🙂",
    "",
    "The ferry leaves at six. " * 50,
]

embedders = {}
for name in EMBEDDERS:
    model = SentenceTransformer(name)
    model.max_seq_length = 512
    vectors = model.encode(TEXTS, normalize_embeddings=True)
    embedders[name] = {
        "tokens": model.tokenizer(TEXTS)["input_ids"],
        "thousandths": (1000 * vectors).round().astype(int).tolist(),
    }
reranker = CrossEncoder("cross-encoder/ms-marco-MiniLM-L6-v2")
scores = reranker.predict([(QUERY, text) for text in [*TEXTS, "High tide at noon. " * 200]])
recorded = {"query": QUERY, "texts": TEXTS, "embedders": embedders, "scores": scores.tolist()}
text = json.dumps(recorded, ensure_ascii=False, separators=(",", ":"))
Path(__file__).with_name("encoders.json").write_text(text + "\n", "utf-8")
