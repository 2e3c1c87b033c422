"""How a checkpoint's tokenizer is spelt in GGUF."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import gguf
from gguf import TokenType

from .checkpoint import UnsupportedError, read_optional_json

TOKENIZER_FILES = (
    "tokenizer.json",
    "tokenizer.model",
    "tokenizer_config.json",
    "added_tokens.json",
    "chat_template.jinja",
    "chat_template.json",
)

_LLAMA3_SPLIT = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}|"
    r" ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)
# llama.cpp knows each way of splitting text into words by a name. A wrong one would change tokens
# silently, so any other is refused.
_PRE_TOKENIZERS = {
    ("words",): "gpt-2",
    ("digits", "words"): "smollm",
    (_LLAMA3_SPLIT, "bytes"): "dbrx",
}
_LOOKS_LIKE_CONTROL = re.compile(r"<[|\uff5c].*[|\uff5c]>|<unused.*>|<pad>|<mask>")
_ADDED_SCORE = -1000.0
_PADDING_SCORE = -10000.0


@dataclass(frozen=True)
class _Entry:
    text: str
    type: TokenType
    score: float = 0.0


class Tokenizer:
    def __init__(self, folder: Path, size: int) -> None:
        self._config = read_optional_json(folder / "tokenizer_config.json")
        description = read_optional_json(folder / "tokenizer.json")
        added = {token["id"]: token for token in description.get("added_tokens", [])}
        for text, token in read_optional_json(folder / "added_tokens.json").items():
            added.setdefault(token, {"content": text})
        for token, details in self._config.get("added_tokens_decoder", {}).items():
            added[int(token)] = details

        self._is_sentencepiece = (folder / "tokenizer.model").is_file()
        if self._is_sentencepiece:
            self._pre_tokenizer = "default"
            pieces = gguf.SentencePieceVocab(folder).sentencepiece_tokens()
            entries = {
                token: _Entry(text.decode(), kind, score)
                for token, (text, score, kind) in enumerate(pieces)
            }
        else:
            self._pre_tokenizer = _name_pre_tokenizer(description)
            vocabulary = description["model"]["vocab"]
            entries = {token: _Entry(text, TokenType.NORMAL) for text, token in vocabulary.items()}
        entries |= {token: _added_entry(details) for token, details in added.items()}

        self._entries = [
            entries.get(token) or _Entry(f"[PAD{token}]", TokenType.UNUSED, _PADDING_SCORE)
            for token in range(size)
        ]
        self._special = gguf.SpecialVocab(folder, not self._is_sentencepiece, n_vocab=size)

    def describe(self, writer: gguf.GGUFWriter) -> None:
        writer.add_tokenizer_model("llama" if self._is_sentencepiece else "gpt2")
        writer.add_tokenizer_pre(self._pre_tokenizer)
        writer.add_token_list([entry.text for entry in self._entries])
        writer.add_token_types([entry.type for entry in self._entries])
        if self._is_sentencepiece:
            writer.add_token_scores([entry.score for entry in self._entries])
        else:
            self._special.add_special_token.setdefault("bos", False)
        if (prefix := self._config.get("add_prefix_space")) is not None:
            writer.add_add_space_prefix(prefix)
        if (clean := self._config.get("clean_up_tokenization_spaces")) is not None:
            writer.add_bool("tokenizer.ggml.clean_spaces", clean)
        self._special.add_to_gguf(writer, quiet=True)


def _added_entry(details: dict[str, Any]) -> _Entry:
    text = details["content"]
    if details.get("special") or _LOOKS_LIKE_CONTROL.fullmatch(text):
        return _Entry(text, TokenType.CONTROL, _ADDED_SCORE)
    return _Entry(text.replace("\u2581", " "), TokenType.USER_DEFINED, _ADDED_SCORE)


def _name_pre_tokenizer(description: dict[str, Any]) -> str:
    stages = description.get("pre_tokenizer") or {}
    name = _PRE_TOKENIZERS.get(tuple(map(_name_stage, stages.get("pretokenizers", [stages]))))
    if (
        name is None
        or description["model"].get("type", "BPE") != "BPE"
        or description.get("normalizer")
    ):
        raise UnsupportedError("its tokenizer is missing, or of a kind that we do not recognise")
    # These two differ only in whether a word that is in the vocabulary skips the merges.
    return "llama-bpe" if name == "dbrx" and description["model"].get("ignore_merges") else name


def _name_stage(stage: dict[str, Any]) -> str:
    match stage:
        case {"type": "Digits", "individual_digits": True}:
            return "digits"
        case {"type": "ByteLevel", "add_prefix_space": False}:
            return "words" if stage.get("use_regex", True) else "bytes"
        case {"type": "Split", "behavior": "Isolated", "pattern": {"Regex": str(pattern)}}:
            return pattern
        case {"type": "Split", "behavior": "Removed", "invert": True, "pattern": {"Regex": regex}}:
            return str(regex)  # it drops unmatched text, but the known patterns match all
    return "unknown"
