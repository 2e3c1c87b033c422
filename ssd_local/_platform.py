"""What Python has to do differently on each system."""

import ctypes
import gc
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager


def run_after_fork(action: Callable[[], None]) -> None:
    if sys.platform != "win32":
        os.register_at_fork(after_in_child=action)


def give_back_memory() -> None:
    """Call this after closing a model. glibc would keep much of what that freed."""
    gc.collect()
    if sys.platform == "linux" and (trim := getattr(ctypes.CDLL(None), "malloc_trim", None)):
        trim(0)


@contextmanager
def without_echo() -> Iterator[None]:
    """Of the terminal. Windows echoes only while a program reads."""
    if sys.platform == "win32":
        yield
        return
    import termios

    settings = termios.tcgetattr(sys.stdin)
    quiet = [*settings[:3], settings[3] & ~termios.ECHO | termios.NOFLSH, *settings[4:]]
    termios.tcsetattr(sys.stdin, termios.TCSANOW, quiet)
    try:
        yield
    finally:
        termios.tcsetattr(sys.stdin, termios.TCSANOW, settings)


def with_variable(name: str, value: str, command: str) -> str:
    """A line for the user's shell, which on Windows is taken to be PowerShell."""
    if sys.platform == "win32":
        return f'$env:{name} = "{value}"; {command}'
    return f'{name}="{value}" {command}'
