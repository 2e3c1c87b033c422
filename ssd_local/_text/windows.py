"""Tokenizes a long text in overlapping windows, and joins them where their tokens agree.

One call of llama.cpp's tokenizer cannot be interrupted. Its time is quadratic in the number of
special tokens and of characters that have no token, and its stack grows with the longest word.
"""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from itertools import takewhile

from .._deadline import check_cancellation

Tokenize = Callable[[bytes], list[int]]

WINDOW_BYTES = 8192
_OVERLAP_BYTES = (256, 2048)
# A run of one character is cut into tokens from its start, so a window must begin in step with it.
_MOST_SHIFTS = 512
_FEWEST_SHARED_TOKENS = 8


def in_windows(text: bytes, tokenize: Tokenize, resume: Tokenize) -> Iterator[list[int]]:
    """The tokens, in batches. Where no overlap agrees, `resume` reads on and adds no space."""
    if len(text) <= WINDOW_BYTES:
        yield tokenize(text)
        return
    end = _character_start(text, WINDOW_BYTES)
    tokens, shifts = tokenize(text[:end]), deque(range(_MOST_SHIFTS))
    while end < len(text):
        further = _character_start(text, end + WINDOW_BYTES)
        before, after = text[end - WINDOW_BYTES // 2 : end], text[end:further]
        replaced, following = _join(before, tokens, after, tokenize, shifts) or (0, resume(after))
        yield tokens[: len(tokens) - replaced]
        tokens, end = following, further
    yield tokens


def _join(
    before: bytes, tokens: list[int], after: bytes, tokenize: Tokenize, shifts: deque[int]
) -> tuple[int, list[int]] | None:
    """How many of the last `tokens` to drop, and the tokens from there to the end of `after`.

    The shift that worked is left first in `shifts`, as a run that goes on needs it again.
    """
    for size in _OVERLAP_BYTES:
        for _ in range(len(shifts)):
            check_cancellation()
            overlap = before[_character_start(before, len(before) - size - shifts[0]) :]
            alone = tokenize(overlap)
            shared = _shared_length(alone[::-1], tokens[: -len(alone) - 1 : -1])
            head = len(alone) - shared  # These differ because the overlap begins in mid-text.
            if head == 0 or shared >= max(head, _FEWEST_SHARED_TOKENS):
                window = tokenize(overlap + after)
                if head == 0 or _shared_length(alone, window) > head:
                    return shared, window[head:]
                break
            shifts.rotate(-1)
    return None


def _shared_length(first: Sequence[int], second: Sequence[int]) -> int:
    return sum(takewhile(bool, map(int.__eq__, first, second)))


def _character_start(text: bytes, at: int) -> int:
    """Of the UTF-8 character that has this byte."""
    if at >= len(text):
        return len(text)
    return next((start for start in range(at, at - 4, -1) if text[start] >> 6 != 0b10), at)
