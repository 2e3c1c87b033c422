"""Markdown on a terminal while it is still being written."""

import re
import time
from collections.abc import Iterator, Sequence

import click
from markdown_it import MarkdownIt
from markdown_it.token import Token
from rich import markdown
from rich.cells import cell_len, chop_cells
from rich.console import Console, ConsoleOptions
from rich.segment import Segment, Segments
from rich.syntax import Syntax

from .._terminal.output import printable
from .._terminal.wrapping import WordWrap

# Rendering stalls the model's threads. Between renderings, new text is shown as it is.
_SHARE_OF_TIME = 0.005
_LONGEST_PAUSE_SECONDS = 3

# rich would drop HTML and link definitions, and with them words of the reply.
_PARSER = (
    MarkdownIt("commonmark", {"html": False})
    .enable(["table", "strikethrough"])
    .disable("reference")
)


class _Code(markdown.CodeBlock):
    """With no margin or background, so that it can be copied."""

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> Iterator[Syntax]:
        yield Syntax(str(self.text).rstrip(), self.lexer_name, theme="ansi_dark", word_wrap=True)


class _Markdown(markdown.Markdown):
    elements = markdown.Markdown.elements | {"fence": _Code, "code_block": _Code}

    def __init__(self, tokens: list[Token]) -> None:
        """Sets what the base class would, which builds a parser each time."""
        for child in (child for token in tokens for child in token.children or ()):
            child.type = "hardbreak" if child.type == "softbreak" else child.type
            # The parser decodes entities and the escapes in links, into any character.
            child.content = printable(child.content)
        self.parsed = tokens
        self.justify = self.inline_code_lexer = None
        self.style = "none"
        self.hyperlinks = False
        self.code_theme = self.inline_code_theme = "ansi_dark"


class MarkdownView:
    """Finished blocks are printed once. Only the last is drawn again."""

    def __init__(self, console: Console) -> None:
        self._console = console
        self._size = console.size
        self._source = ""  # This is the Markdown of the last block.
        self._rendered: list[str] = []
        self._rendered_length = 0
        self._next_rendering = 0.0
        self._shown: list[str] = []
        self._scrolled_away = 0  # So many of those lines have left the screen.

    def add(self, text: str) -> None:
        self._source += text
        lines = self._with_raw_ending()
        raw_rows = len(lines) - len(self._rendered)
        # What scrolls away cannot be drawn again.
        is_urgent = raw_rows > self._size.height // 3 or self._splits_a_word(lines)
        if is_urgent or time.monotonic() >= self._next_rendering:
            began = time.thread_time()
            self._render()
            pause = (time.thread_time() - began) / _SHARE_OF_TIME
            self._next_rendering = time.monotonic() + min(pause, _LONGEST_PAUSE_SECONDS)
            lines = self._with_raw_ending()
        self._draw(lines)

    def close(self) -> None:
        self._render()
        self._settle(self._rendered)

    def _render(self) -> None:
        self._size = self._console.size
        tokens = _PARSER.parse(self._source)
        lines = self._source.split("\n")
        # A block's kind is known only once its first line is complete.
        starts = [
            (index, token.map[0])
            for index, token in enumerate(tokens)
            if token.level == 0 and token.map and token.map[0] < len(lines) - 1
        ]
        if len(starts) > 1:
            index, line = starts[-1]
            self._settle([*self._lines(tokens[:index]), ""])
            self._source, tokens = "\n".join(lines[line:]), tokens[index:]
        self._rendered = self._lines(tokens)
        self._rendered_length = len(self._source.rstrip())

    def _lines(self, tokens: list[Token]) -> list[str]:
        rows = self._console.render_lines(_Markdown(tokens), pad=False, new_lines=True)
        with self._console.capture() as capture:
            self._console.print(Segments(_trimmed(rows)), end="")
        return capture.get().strip("\n").split("\n") if tokens else []

    def _with_raw_ending(self) -> list[str]:
        *lines, last = self._rendered or [""]
        used = cell_len(click.unstyle(last))
        width = self._size.width
        raw = (" " * used + self._source[self._rendered_length :]).rstrip().expandtabs(4)
        raw = " " * used + WordWrap(width, used).add(raw[used:], final=True)
        first, *others = [
            row for line in raw.split("\n") for row in chop_cells(line, width) or [""]
        ]
        return [*lines, last + first[used:], *others]

    def _splits_a_word(self, lines: list[str]) -> bool:
        """Whether the rest of a word that is partly rendered has gone to the next line."""
        rest = self._source[self._rendered_length :][:1]
        return (
            bool(self._rendered and rest.strip()) and lines[: len(self._rendered)] == self._rendered
        )

    def _settle(self, lines: list[str]) -> None:
        self._draw(lines)
        if _words(self._shown) != _words(
            lines
        ):  # The lines that scrolled away were wrapped differently.
            self._shown, self._scrolled_away = [], 0
            self._draw(["", *lines])
        self._shown, self._scrolled_away = [], 0

    def _draw(self, lines: list[str]) -> None:
        shown = self._shown
        self._scrolled_away = max(self._scrolled_away, len(shown) - self._size.height + 1)
        same = self._scrolled_away
        while same < min(len(shown), len(lines)) and shown[same] == lines[same]:
            same += 1
        back = f"\r\x1b[{len(shown) - same}A\x1b[J" if same < len(shown) else ""
        self._console.file.write(back + "".join(f"{line}\n" for line in lines[same:]))
        self._console.file.flush()
        self._shown = shown[:same] + lines[same:]


def _trimmed(rows: list[list[Segment]]) -> Iterator[Segment]:
    for row in rows:
        used = cell_len("".join(segment.text for segment in row).rstrip())
        yield from Segment.adjust_line_length(row[:-1], used, pad=False)
        yield Segment.line()


def _words(lines: Sequence[str]) -> list[str]:
    return re.findall(r"\w+", click.unstyle("\n".join(lines)))
