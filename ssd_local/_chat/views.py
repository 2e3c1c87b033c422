"""Ways to show a reply as it comes."""

import codecs
import re
from collections import deque
from typing import Protocol

from rich.console import Console
from rich.text import Text

from .._result import Chunk, Origin
from .._terminal.output import printable
from .._terminal.wrapping import ThinkingLines, WordWrap
from .markdown import MarkdownView

# Each origin has a title, a colour, and a style for terminals that have no colour.
_ORIGINS: dict[Origin, tuple[str, str, str]] = {
    "branch": ("prepared branch", "green", "bold"),
    "draft": ("just-in-time draft", "cyan", "underline"),
    "lookup": ("lookup", "magenta", "reverse"),
    "target": ("target", "default", "none"),
}


class View(Protocol):
    def add(self, chunk: Chunk) -> None: ...
    def close(self) -> None: ...


class PlainView:
    def __init__(self, console: Console) -> None:
        self._console = console

    def add(self, chunk: Chunk) -> None:
        self._write(printable(chunk.text) if self._console.is_terminal else chunk.text)

    def close(self) -> None:
        self._write("\n")

    def _write(self, text: str) -> None:
        self._console.file.write(text)
        self._console.file.flush()


class RichView:
    def __init__(self, console: Console) -> None:
        self._markdown = MarkdownView(console)

    def add(self, chunk: Chunk) -> None:
        self._markdown.add(printable(chunk.text))

    def close(self) -> None:
        self._markdown.close()


class ThinkingView:
    """Shows the thinking dimmed, and leaves the answer to another view."""

    def __init__(self, console: Console, answer: View) -> None:
        self._thinking = ThinkingLines(console)
        self._answer = answer

    def add(self, chunk: Chunk) -> None:
        self._thinking.add(chunk)
        if chunk.text:
            self._answer.add(chunk)

    def close(self) -> None:
        self._thinking.close()
        self._answer.close()


class OriginsView:
    """Marks each token by who proposed it."""

    def __init__(self, console: Console) -> None:
        self._console = console
        self._decoder = codecs.getincrementaldecoder("utf-8")(errors="replace")
        self._origins: deque[Origin] = deque()  # Each character still to come has one.
        self._wrap = WordWrap(console.width)
        self._marks: deque[Origin] = deque()  # So has each visible one that the wrap holds.

    def add(self, chunk: Chunk) -> None:
        for piece, origin in zip(chunk.pieces, chunk.origins, strict=True):
            self._origins += [origin] * len(self._decoder.decode(piece))
        for character in chunk.raw:
            origin = self._origins.popleft() if self._origins else "target"
            self._marks += [origin] * len(printable(character).strip())
        self._print(self._wrap.add(printable(chunk.raw)))

    def close(self) -> None:
        self._print(self._wrap.add("\n\n"))
        legend = (Text(title, self._style(origin)) for origin, (title, *_) in _ORIGINS.items())
        self._console.print(Text("  ").join(legend))

    def _print(self, text: str) -> None:
        """White space is marked like the character after it, whose token it usually begins."""
        runs: list[tuple[str, str]] = []
        for piece in re.findall(r"\s*\S|\s+", text):
            style = self._style("target" if piece.isspace() else self._marks.popleft())
            before = runs.pop()[0] if runs and runs[-1][1] == style else ""
            runs.append((before + piece, style))
        self._console.print(Text.assemble(*runs), end="", soft_wrap=True)

    def _style(self, origin: Origin) -> str:
        return _ORIGINS[origin][2 if self._console.no_color else 1]
