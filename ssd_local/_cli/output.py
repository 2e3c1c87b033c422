import re
import sys

import click

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def write(text: str) -> None:
    """To standard output, whose encoding may lack some of the characters."""
    click.echo(text.encode(sys.stdout.encoding, errors="replace"), nl=False)


def write_thinking(text: str) -> None:
    """To standard error, so that a pipe gets only the answer."""
    click.secho(printable(text), nl=False, err=True, dim=True)


def printable(text: str) -> str:
    """A model's text, or a file's, must not command the terminal."""
    return _CONTROL.sub(lambda match: "" if match[0] == "\r" else "\ufffd", text)
