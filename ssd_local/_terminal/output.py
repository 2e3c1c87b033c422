"""A model's text, or a file's, must not command the terminal. A pipe gets it as it is."""

import logging
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import click

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def write(text: str) -> None:
    """Writes to standard output, whose encoding may lack some of the characters."""
    text = printable(text) if sys.stdout.isatty() else text
    click.echo(text.encode(sys.stdout.encoding, errors="replace"), nl=False)


def printable(text: str) -> str:
    return _CONTROL.sub(lambda match: "" if match[0] == "\r" else "\ufffd", text)


class LogLines(logging.Handler):
    """Puts the library's log on standard error."""

    def __init__(self) -> None:
        super().__init__()
        self.held: list[str] | None = None
        self._remarks: set[str] = set()

    def emit(self, record: logging.LogRecord) -> None:
        line = printable(record.getMessage())
        if record.name == "ssd_local.llama" or line in self._remarks:
            return
        if record.name == "ssd_local" and record.levelno < logging.WARNING:
            self._remarks.add(line)  # A command may load a model several times.
        if self.held is None:
            self.show(line)
        elif line not in self.held:
            self.held.append(line)

    def show(self, line: str) -> None:
        """A progress bar replaces `sys.stderr` while it is drawn, and prints the line above it."""
        with suppress(OSError):  # A log that nobody reads any more must not fail a request.
            print(line, file=sys.stderr, flush=True)


@contextmanager
def holding_the_log() -> Iterator[None]:
    """Keeps warnings out of a reply's line, until that has ended."""
    handlers = logging.getLogger("ssd_local").handlers
    ours = [handler for handler in handlers if isinstance(handler, LogLines)]
    for handler in ours:
        handler.held = []
    try:
        yield
    finally:
        for handler in ours:
            lines, handler.held = handler.held or [], None
            for line in lines:
                handler.show(line)
