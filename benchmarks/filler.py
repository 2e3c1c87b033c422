"""Ordinary text of a given length: the language reference that comes with Python."""

from pathlib import Path
from pydoc_data.topics import topics

from llama_cpp import Llama


def filler(model: Path, tokens: int, skip: int = 0) -> str:
    vocabulary = Llama(str(model), vocab_only=True, verbose=False)
    text = "\n\n".join(topics[name] for name in ("objects", "execmodel", "types", "compound"))
    ids = vocabulary.tokenize(text.encode(), add_bos=False)
    if skip + tokens > len(ids):
        raise SystemExit(f"The text has only {len(ids)} tokens. Ask for fewer.")
    return vocabulary.detokenize(ids[skip : skip + tokens]).decode(errors="ignore")
