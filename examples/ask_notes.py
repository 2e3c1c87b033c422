"""Answers a question about a folder of notes: python ask_notes.py FOLDER QUESTION [MODEL]"""

import sys
from pathlib import Path

from ssd_local import Embedder, Engine, Reranker

EMBEDDER = "sentence-transformers/all-MiniLM-L6-v2"
RERANKER = "cross-encoder/ms-marco-MiniLM-L6-v2"
CANDIDATES, QUOTED = 20, 3


def paragraphs_in(folder: Path) -> list[str]:
    files = sorted(file for pattern in ("*.md", "*.txt") for file in folder.rglob(pattern))
    return [
        f"{file.name}: {paragraph.strip()}"
        for file in files
        for paragraph in file.read_text("utf-8-sig", errors="replace").split("\n\n")
        if paragraph.strip()
    ]


def best_for(question: str, paragraphs: list[str]) -> list[str]:
    """The embedder quickly finds what is near, and the reranker reads those few closely."""
    with Embedder(EMBEDDER) as embedder:
        nearness = embedder.embed(paragraphs, truncate=True) @ embedder.embed(question)
    near = [paragraphs[index] for index in (-nearness).argsort()[:CANDIDATES]]
    with Reranker(RERANKER) as reranker:
        scores = reranker.score(question, near, truncate=True)
    return [near[index] for index in (-scores).argsort()[:QUOTED]]


def main(folder: str, question: str, model: str | None = None) -> None:
    if not (paragraphs := paragraphs_in(Path(folder))):
        sys.exit(f"There are no .md or .txt notes in {folder}.")
    notes = "\n\n".join(best_for(question, paragraphs))
    print(f"{notes}\n")
    message = f"{notes}\n\nAnswer from these notes alone: {question}"
    with Engine(model) as engine:
        for chunk in engine.stream([{"role": "user", "content": message}], max_tokens=200):
            print(chunk.text, end="", flush=True)
    print()


if __name__ == "__main__":
    if len(sys.argv) not in (3, 4):
        sys.exit(__doc__)
    main(*sys.argv[1:])
