"""Standard input may hold a text, or be something that the command merely inherited."""

import io
import os
import select
import stat
import sys
import threading

import click

from .._content import Piece
from .._text.files import read_stream

_PATIENCE_SECONDS = 2.0


def is_redirected() -> bool:
    """Whether it is a pipe, a file, or a socket on which something comes."""
    if sys.stdin is None:
        return False
    try:
        mode = os.fstat(sys.stdin.fileno()).st_mode
    except io.UnsupportedOperation:  # The program that calls us has put a stream in its place.
        return True
    # Node.js gives every child a socket, and leaves it open whether or not it will write.
    if stat.S_ISSOCK(mode) and not select.select([sys.stdin], [], [], _PATIENCE_SECONDS)[0]:
        click.echo("Nothing came on standard input. To wait for it, give -a -", err=True)
        return False
    return not stat.S_ISCHR(mode)


def read() -> Piece:
    """Waits for the end, because a slow writer looks the same as one that will never write."""
    if sys.stdin is None:
        return ""
    hint = f"Waiting for standard input to end. To leave it out, add <{os.devnull}"
    reminder = threading.Timer(_PATIENCE_SECONDS, click.echo, [hint], {"err": True})
    reminder.start()
    try:
        return read_stream(sys.stdin.buffer, "Standard input")
    finally:
        reminder.cancel()
