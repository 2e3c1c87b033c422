"""Ways to show a reply as it comes."""

import codecs
import re
from collections import deque
from typing import Protocol

from rich.console import Console
from rich.text import Text

from .._result import Chunk, Origin
from .markdown import MarkdownView

# With colour, and without.
_ORIGINS: dict[Origin, tuple[str, str, str]] = {
    "branch": ("prepared branch", "green", "bold"),
    "draft": ("just-in-time draft", "cyan", "underline"),
    "lookup": ("lookup", "magenta", "reverse"),
    "target": ("target", "default", "none"),
}
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def printable(text: str) -> str:
    """A model's text, or a file's, must not command the terminal."""
    return _CONTROL.sub(lambda match: "" if match[0] == "\r" else "\ufffd", text)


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
        for character in chunk.text:
            style = self._style(self._origins.popleft() if self._origins else "target")
            before = runs.pop()[0] if runs and runs[-1][1] == style else ""
            runs.append((before + printable(character), style))
        self._console.print(Text.assemble(*runs), end="", soft_wrap=True)

    def close(self) -> None:
        legend = (Text(title, self._style(origin)) for origin, (title, *_) in _ORIGINS.items())
        self._console.print(Text("\n\n") + Text("  ").join(legend))

    def _style(self, origin: Origin) -> str:
        return _ORIGINS[origin][2 if self._console.no_color else 1]
