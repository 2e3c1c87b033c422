"""How the tokenizers of BERT's family, WordPiece and Unigram, are spelt in GGUF."""

import base64
from abc import ABC, abstractmethod
from pathlib import Path
from typing import Any

import gguf
from gguf import TokenType

from .checkpoint import UnsupportedError, read_optional_json


class _EncoderTokenizer(ABC):
    def __init__(self, description: dict[str, Any], size: int) -> None:
        self._description = description
        self._model: dict[str, Any] = description["model"]
        self._tokens = [(f"[PAD{token}]", TokenType.UNUSED) for token in range(size)]
        self._ids: dict[str, int] = self._vocabulary()
        for text, token in self._ids.items():
            self._tokens[token] = self._spelling(text), TokenType.NORMAL
        for added in description.get("added_tokens", []):
            kind = TokenType.CONTROL if added["special"] else TokenType.USER_DEFINED
            if added["id"] < size:
                self._tokens[added["id"]] = added["content"], kind
                self._ids[added["content"]] = added["id"]

    @abstractmethod
    def _vocabulary(self) -> dict[str, int]: ...

    def _spelling(self, text: str) -> str:
        return text

    def describe(self, writer: gguf.GGUFWriter) -> None:
        writer.add_token_list([text for text, _ in self._tokens])
        writer.add_token_types([kind for _, kind in self._tokens])


class _WordPiece(_EncoderTokenizer):
    def _vocabulary(self) -> dict[str, int]:
        return dict(self._model["vocab"])

    def _spelling(self, text: str) -> str:
        """llama.cpp marks the pieces that begin a word, and not those that continue one."""
        return text[2:] if text.startswith("##") and text != "##" else f"\u2581{text}"

    def describe(self, writer: gguf.GGUFWriter) -> None:
        super().describe(writer)
        writer.add_tokenizer_model("bert")
        writer.add_bos_token_id(self._ids["[CLS]"])
        writer.add_sep_token_id(self._ids["[SEP]"])
        writer.add_eos_token_id(self._ids["[SEP]"])
        writer.add_unk_token_id(self._ids[self._model.get("unk_token", "[UNK]")])
        normalizer = self._description["normalizer"]
        lowers, strips = normalizer["lowercase"], normalizer.get("strip_accents")
        writer.add_bool("tokenizer.ggml.normalizer.lowercase", lowers)
        writer.add_bool(
            "tokenizer.ggml.normalizer.strip_accents", lowers if strips is None else strips
        )


class _Unigram(_EncoderTokenizer):
    def _vocabulary(self) -> dict[str, int]:
        pieces = self._model["vocab"][: len(self._tokens)]
        return {text: token for token, (text, _) in enumerate(pieces)}

    def describe(self, writer: gguf.GGUFWriter) -> None:
        super().describe(writer)
        scores = [float(score) for _, score in self._model["vocab"]] + [0.0] * len(self._tokens)
        writer.add_tokenizer_model("t5")
        writer.add_token_scores(scores[: len(self._tokens)])
        writer.add_bos_token_id(self._ids["<s>"])
        writer.add_eos_token_id(self._ids["</s>"])
        writer.add_sep_token_id(self._ids["</s>"])
        writer.add_unk_token_id(self._model["unk_id"])
        writer.add_add_bos_token(True)
        writer.add_add_eos_token(True)
        writer.add_add_sep_token(True)
        writer.add_add_space_prefix(True)
        writer.add_remove_extra_whitespaces(True)
        normalizer = self._description.get("normalizer") or {}
        for step in normalizer.get("normalizers", [normalizer]):
            if step.get("type") == "Precompiled":
                writer.add_precompiled_charsmap(base64.b64decode(step["precompiled_charsmap"]))
            elif step.get("type") not in (None, "Replace", "Strip"):
                raise UnsupportedError(f"its tokenizer normalizes text by {step['type']}")


def tokenizer_in(folder: Path, size: int) -> _EncoderTokenizer:
    """Older files do not name their model's type."""
    match description := read_optional_json(folder / "tokenizer.json"):
        case {
            "model": {"continuing_subword_prefix": "##"},
            "normalizer": {"type": "BertNormalizer"},
        }:
            return _WordPiece(description, size)
        case {"model": {"unk_id": int(), "vocab": list()}}:
            return _Unigram(description, size)
    raise UnsupportedError("its tokenizer is missing, or of a kind that we do not recognise")
