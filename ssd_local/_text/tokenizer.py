"""Between plain text and tokens, with no template."""

from collections.abc import Iterable
from functools import cached_property
from numbers import Integral
from typing import Any

from .._errors import quoted
from .._native import core


class Tokenizer:
    def __init__(self, vocabulary: core.Vocabulary) -> None:
        self._vocabulary = vocabulary
        bos, eos = vocabulary.bos, vocabulary.eos
        self.opening = [bos] if vocabulary.adds_bos and bos is not None else []
        """What the model expects before a text."""
        self.ending = [eos] if vocabulary.adds_eos and eos is not None else []

    def tokenize(self, text: bytes, framed: bool, control_tokens: bool) -> list[int]:
        """`framed` adds `opening` and `ending`. `control_tokens` reads their spellings as them."""
        tokens = self._vocabulary.tokenize(text, control_tokens=control_tokens)
        return [*self.opening, *tokens, *self.ending] if framed else tokens

    def piece(self, token: int, control_tokens: bool = True) -> bytes:
        piece = self._vocabulary.piece(token)
        return piece if piece or not control_tokens else self._vocabulary.spelling(token).encode()

    def decode(self, tokens: list[int]) -> str:
        """Leaves out what `tokenize` adds."""
        is_framed = bool(self.opening) and tokens[:1] == self.opening
        ends = bool(self.ending) and tokens[-1:] == self.ending
        text = b"".join(map(self.piece, tokens[is_framed : len(tokens) - ends]))
        text = text.removeprefix(b" ") if is_framed and self.adds_a_space else text
        return text.decode(errors="replace")

    def checked(self, tokens: Iterable[Any], where: str) -> list[int]:
        size, given = self._vocabulary.size, list(tokens)
        for token in given:
            if not isinstance(token, Integral) or not 0 <= int(token) < size:
                raise ValueError(
                    f"{where} holds {quoted(token)}; token ids are from 0 to {size - 1}"
                )
        return [int(token) for token in given]

    @cached_property
    def adds_a_space(self) -> bool:
        """SentencePiece begins a text with one."""
        return b"".join(map(self.piece, self.tokenize(b"\n", False, False))) == b" \n"
