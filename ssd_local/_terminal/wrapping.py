"""Breaks lines between words while a text is still coming. A terminal would break them anywhere."""

import re

from rich.cells import cell_len
from rich.console import Console
from rich.text import Text

from .._result import Chunk
from .output import printable

# Chinese and Japanese have no spaces, and a line may end after any of their characters.
_LETTER = r"[^\s\u2e80-\ua4cf\uff00-\uffef]"
_PIECE = re.compile(rf"(?P<gap>[^\S\n]*)(?P<word>{_LETTER}+|\S|\n|\Z)")
_UNFINISHED = re.compile(rf"{_LETTER}*")


class WordWrap:
    """Changes only white space. A word is held back until it is whole, or wider than a line."""

    def __init__(self, width: int, column: int = 0) -> None:
        self._width = width
        self._column = column
        self._held = ""
        self._last = ""  # This is the last character that was shown.

    def add(self, text: str, final: bool = False) -> str:
        text, self._held, shown = self._held + text, "", []
        for piece in _PIECE.finditer(text):
            gap, word = piece["gap"], piece["word"]
            may_grow = piece.end() == len(text) and _UNFINISHED.fullmatch(word)
            if may_grow and not final and max(len(gap), len(word)) <= self._width:
                self._held = piece[0]
                break
            shown.append(self._place(gap, word))
        return "".join(shown)

    def _place(self, gap: str, word: str) -> str:
        # A word that is wider than a line, such as an address, comes in parts and stays unbroken.
        is_rest = not gap and self._last and _UNFINISHED.fullmatch(self._last + word)
        self._last = (gap + word)[-1:]
        start = len((" " * self._column + gap).expandtabs())
        if word in ("\n", ""):
            gap = gap if start <= self._width else ""
            self._column = 0 if word else min(start, self._width)
            return gap + word
        cells = cell_len(word)
        if start + cells > self._width and self._column and cells <= self._width and not is_rest:
            gap, start = "\n", 0
        self._column = (start + cells - 1) % self._width + 1
        return gap + word


class ThinkingLines:
    """Shows the thinking of a reply dimmed, and ends its line before the answer begins."""

    def __init__(self, console: Console) -> None:
        self._console = console
        self._wrap = WordWrap(console.width) if console.is_terminal else None
        self._is_thinking = False

    def add(self, chunk: Chunk) -> None:
        if chunk.reasoning:
            self._print(printable(chunk.reasoning))
            self._is_thinking = True
        if chunk.text:
            self.close("\n\n")

    def close(self, gap: str = "\n") -> None:
        if self._is_thinking:
            self._print(gap)
        self._is_thinking = False

    def _print(self, text: str) -> None:
        if text := self._wrap.add(text) if self._wrap else text:
            self._console.print(Text(text, "dim"), end="", soft_wrap=True)
