"""Every conversation, saved as it goes, each in a file of its own."""

import logging
import secrets
import time
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from filelock import FileLock, Timeout

from .._directories import data_directory
from .._errors import Error
from .conversation import Conversation, Message
from .saved import FORMAT_VERSION, ConflictError, SavedChat

_CUT = "seen"
_LOCK_SECONDS = 2  # A chat that was suspended while it saved must not hold up the others.

logger = logging.getLogger("ssd_local")


def archived() -> list[tuple[Path, float]]:
    """Each conversation's file and the time of its last change, the latest first."""
    found = []
    for path in _folder().glob("*.json"):
        with suppress(OSError):  # Another chat has just removed it.
            found.append((path, path.stat().st_mtime))
    return sorted(found, key=lambda each: (each[1], each[0]), reverse=True)


class Archive:
    """Keeps the current conversation. A failure is reported, and the chat goes on."""

    def __init__(self, models: Mapping[str, str], is_on: bool, context: int = 0) -> None:
        """`models` has the `model` and `draft` with which `--continue` is to go on."""
        self._context = context
        self.file: SavedChat | None = None
        self._models = dict(models)
        self._is_on = is_on
        self._kept: tuple[Message, ...] = ()
        self._is_failing = False

    def switch(self, messages: tuple[Message, ...] = (), file: SavedChat | None = None) -> None:
        """Leaves the last conversation as it is. This one is saved once it changes."""
        self._kept, self.file = messages, file

    def change_model(self, models: Mapping[str, str], context: int) -> None:
        """The conversation is saved again, so that `--continue` finds the new model."""
        self._models, self._context = dict(models), context
        if self.file is not None:
            self._kept = ()

    def as_it_was_seen(self, file: SavedChat) -> Conversation:
        """In the same context the same turns stay dropped, so the stored prompt still matches."""
        whole = Conversation(file.messages)
        for start in whole.turns:
            if file.fields.get(_CUT) == self._cut_at(start):
                return Conversation(file.messages, start)
        return whole

    def _cut_at(self, start: int) -> dict[str, int]:
        return {"context": self._context, "first_message": start}

    def keep(self, conversation: Conversation) -> None:
        is_worth_a_file = self.file is not None or conversation.turns
        if not self._is_on or conversation.messages == self._kept or not is_worth_a_file:
            return
        try:
            _folder().mkdir(0o700, parents=True, exist_ok=True)
            self._save(conversation)
        except (Error, OSError) as error:
            if not self._is_failing:
                reason = getattr(error.__cause__ or error, "strerror", None) or error
                logger.warning(
                    "This conversation cannot be kept in %s: %s. Use /save FILE.", _folder(), reason
                )
            self._is_failing = True
        else:
            self._kept, self._is_failing = conversation.messages, False

    def _save(self, conversation: Conversation) -> None:
        if self.file is not None:
            try:
                with FileLock(_folder() / ".lock", _LOCK_SECONDS, mode=0o600):
                    self._write(self.file, conversation)
                return
            except (ConflictError, Timeout):
                logger.warning("Another chat has this conversation open, so yours is a copy now.")
        name = f"{time.strftime('%Y-%m-%d-%H%M%S')}-{secrets.token_hex(4)}.json"
        self._write(SavedChat(_folder() / name), conversation)

    def _write(self, file: SavedChat, conversation: Conversation) -> None:
        file.fields = {"version": FORMAT_VERSION, **self._models}
        if conversation.start:
            file.fields[_CUT] = self._cut_at(conversation.start)
        file.save(conversation.messages)
        self.file = file
        if not conversation.turns:  # Every turn was taken back.
            file.path.unlink()
            self.file = None


def _folder() -> Path:
    return data_directory() / "chat" / f"v{FORMAT_VERSION}" / "conversations"
