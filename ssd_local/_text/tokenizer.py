"""Between plain text and tokens, with no template."""

from collections.abc import Iterable, Iterator
from functools import cached_property, partial
from numbers import Integral
from typing import Any

from .._deadline import Deadline
from .._errors import PromptError, quoted
from .._limits import MOST_TOKENIZING_SECONDS
from .._native import core
from .windows import in_windows


def collect(batches: Iterable[list[int]], most: int | None = None) -> list[int]:
    """Stops early once it has over `most` tokens."""
    deadline = Deadline(
        MOST_TOKENIZING_SECONDS,
        lambda: PromptError(
            f"The text takes over {MOST_TOKENIZING_SECONDS} seconds to tokenize. Shorten it."
        ),
    )
    tokens: list[int] = []
    for batch in batches:
        tokens += batch
        deadline.check()
        if most is not None and len(tokens) > most:
            break
    return tokens


class Tokenizer:
    def __init__(self, vocabulary: core.Vocabulary) -> None:
        self._vocabulary = vocabulary
        bos, eos = vocabulary.bos, vocabulary.eos
        self.opening = [bos] if vocabulary.adds_bos and bos is not None else []
        """What the model expects before a text."""
        self.ending = [eos] if vocabulary.adds_eos and eos is not None else []

    def tokenize(self, text: bytes, framed: bool, control_tokens: bool) -> list[int]:
        """`framed` adds `opening` and `ending`. `control_tokens` reads their spellings as them."""
        tokens = collect(self.batches(text, control_tokens))
        return [*self.opening, *tokens, *self.ending] if framed else tokens

    def batches(self, text: bytes, control_tokens: bool) -> Iterator[list[int]]:
        """Each takes a short time, however long the text is."""
        tokenize = partial(self._vocabulary.tokenize, control_tokens=control_tokens)
        return in_windows(text, tokenize, self._resume)

    def continuing_batches(self, text: bytes) -> Iterator[list[int]]:
        """For the rest of a text, before which SentencePiece must add no space."""
        return in_windows(text, self._resume, self._resume)

    def piece(self, token: int, control_tokens: bool = True) -> bytes:
        piece = self._vocabulary.piece(token)
        return piece if piece or not control_tokens else self._controls.get(token, b"")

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

    @cached_property
    def _controls(self) -> dict[int, bytes]:
        special = self._vocabulary.special_tokens()
        return {each.token: each.spelling.encode() for each in special if each.is_control}

    def _resume(self, text: bytes) -> list[int]:
        return self._pieces.tokenize(text)

    @cached_property
    def _pieces(self) -> core.PieceIndex:
        return core.PieceIndex(self._vocabulary)
