"""Ordinary text of a given length: the language reference that comes with Python."""

from pathlib import Path
from pydoc_data.topics import topics

from llama_cpp import Llama


def filler(model: Path, tokens: int, skip: int = 0) -> str:
    vocabulary = Llama(str(model), vocab_only=True, verbose=False)
    return vocabulary.detokenize(_first(vocabulary, skip + tokens)[skip:]).decode(errors="ignore")


def passages(model: Path, tokens: int, count: int) -> list[list[int]]:
    """Different ones, each of exactly that many token ids."""
    ids = _first(Llama(str(model), vocab_only=True, verbose=False), count * tokens)
    return [ids[start : start + tokens] for start in range(0, len(ids), tokens)]


def _first(vocabulary: Llama, tokens: int) -> list[int]:
    names = dict.fromkeys(["objects", "execmodel", "types", "compound", *topics])
    text = "\n\n".join(topics[name] for name in names)
    ids = vocabulary.tokenize(text.encode(), add_bos=False)
    if tokens > len(ids):
        raise SystemExit(f"The text has only {len(ids)} tokens. Ask for fewer.")
    return ids[:tokens]
