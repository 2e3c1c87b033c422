"""Ways to show a reply as it comes."""

import codecs
from collections import deque
from typing import Protocol

from rich.console import Console
from rich.text import Text

from .._cli.output import printable
from .._result import Chunk, Origin
from .markdown import MarkdownView

# With colour, and without.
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
        self._console = console
        self._answer = answer
        self._is_thinking = False

    def add(self, chunk: Chunk) -> None:
        if chunk.reasoning:
            self._console.print(Text(printable(chunk.reasoning), "dim"), end="", soft_wrap=True)
            self._is_thinking = True
        if chunk.text:
            self._end_thinking("\n\n")
            self._answer.add(chunk)

    def close(self) -> None:
        self._end_thinking("\n")
        self._answer.close()

    def _end_thinking(self, gap: str) -> None:
        if self._is_thinking:
            self._console.print(gap, end="")
        self._is_thinking = False


class OriginsView:
    """Marks each token by who proposed it."""

    def __init__(self, console: Console) -> None:
        self._console = console
        self._decoder = codecs.getincrementaldecoder("utf-8")(errors="replace")
        self._origins: deque[Origin] = deque()  # of each character that is still to come

    def add(self, chunk: Chunk) -> None:
        for piece, origin in zip(chunk.pieces, chunk.origins, strict=True):
            self._origins += [origin] * len(self._decoder.decode(piece))
        runs: list[tuple[str, str]] = []
        for character in chunk.raw:
            style = self._style(self._origins.popleft() if self._origins else "target")
            before = runs.pop()[0] if runs and runs[-1][1] == style else ""
            runs.append((before + printable(character), style))
        self._console.print(Text.assemble(*runs), end="", soft_wrap=True)

    def close(self) -> None:
        legend = (Text(title, self._style(origin)) for origin, (title, *_) in _ORIGINS.items())
        self._console.print(Text("\n\n") + Text("  ").join(legend))

    def _style(self, origin: Origin) -> str:
        return _ORIGINS[origin][2 if self._console.no_color else 1]
