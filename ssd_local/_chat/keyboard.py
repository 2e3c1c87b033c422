"""Reading from a terminal."""

import signal
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from prompt_toolkit import PromptSession
from prompt_toolkit.completion import Completer
from prompt_toolkit.history import FileHistory, History, InMemoryHistory
from prompt_toolkit.key_binding import KeyBindings, KeyPressEvent
from prompt_toolkit.output import create_output
from prompt_toolkit.shortcuts import CompleteStyle

from .._directories import data_directory
from .._platform import without_echo

HISTORY_VERSION = 1
KEYS = (
    "Enter sends. Alt-Enter, or \\ and Enter, starts a line.\nCtrl-C stops a reply. Ctrl-D leaves."
)


class _ForgivingHistory(FileHistory):
    """A full disk is no reason to lose the message."""

    def store_string(self, string: str) -> None:
        with suppress(OSError, UnicodeError):
            super().store_string(string)


def typed_lines(completer: Completer, keeps_history: bool) -> Iterator[str]:
    keys = KeyBindings()

    @keys.add("enter")
    def send(event: KeyPressEvent) -> None:
        buffer = event.current_buffer
        if buffer.document.text_before_cursor.endswith("\\"):
            buffer.delete_before_cursor()
            buffer.insert_text("\n")
        else:
            buffer.validate_and_handle()

    @keys.add("escape", "enter")
    def start_line(event: KeyPressEvent) -> None:
        event.current_buffer.insert_text("\n")

    session: PromptSession[str] = PromptSession(
        [("bold", "> ")],
        multiline=True,
        prompt_continuation="  ",
        key_bindings=keys,
        history=_history() if keeps_history else InMemoryHistory(),
        completer=completer,
        complete_while_typing=False,
        reserve_space_for_menu=0,
        complete_style=CompleteStyle.READLINE_LIKE,
        output=create_output(always_prefer_tty=True),
    )
    while True:
        try:
            yield session.prompt()
        except KeyboardInterrupt:  # which drops the line
            continue
        except EOFError:
            return


@contextmanager
def ctrl_c_calls(action: Callable[[], None]) -> Iterator[None]:
    """Keys that are typed meanwhile wait unseen for the next prompt."""
    before = signal.signal(signal.SIGINT, lambda *_: action())
    try:
        with without_echo():
            yield
    finally:
        signal.signal(signal.SIGINT, before)


def _history() -> History:
    path = data_directory() / "chat" / f"v{HISTORY_VERSION}" / "history"
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch(0o600)
        path.open("rb").close()
    except OSError:
        return InMemoryHistory()
    return _ForgivingHistory(path)
