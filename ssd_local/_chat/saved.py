"""Conversations in files."""

import json
import os
import shutil
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from .._errors import Error, PromptError
from .._limits import MOST_FILE_BYTES, MOST_SAVED_CHAT_BYTES
from .._openai.arguments import plain_messages
from .._text.files import decode_text, read_bytes
from .conversation import Message, unmarked

FORMAT_VERSION = 1
_TOO_LARGE = f"it takes over {MOST_SAVED_CHAT_BYTES >> 30} GiB"


class ConflictError(Error):
    """The file holds something that this chat has not seen."""


@dataclass
class SavedChat:
    """A file, as this chat last read or wrote it."""

    path: Path
    messages: tuple[Message, ...] = ()
    fields: dict[str, Any] = field(default_factory=lambda: {"version": FORMAT_VERSION})
    """All that the file holds. Saving changes only `messages`, so a request stays a request."""
    content: bytes | None = None
    originals: Sequence[tuple[Message, Message]] = ()
    """Each message that was read, and its spelling in the file, which may be richer than ours."""

    def save(self, messages: tuple[Message, ...], overwriting: bool = False) -> None:
        """Whatever happens, the file is either as it was or whole."""
        spellings = {id(ours): theirs for ours, theirs in self.originals}
        written = [spellings.get(id(each), each) for each in messages]
        if "version" not in self.fields:
            written = [unmarked(each) for each in written]
        text = json.dumps(self.fields | {"messages": written}, ensure_ascii=False, indent=2) + "\n"
        content = text.encode(errors="backslashreplace")  # which is JSON's escape for a surrogate
        try:
            self._replace(content, overwriting)
        except OSError as error:
            raise Error(
                f"The conversation was not saved to {self.path}: {error.strerror}. "
                "Choose another place with /save FILE."
            ) from error
        self.messages, self.content = messages, content

    def _replace(self, content: bytes, overwriting: bool) -> None:
        real = Path(os.path.realpath(self.path))  # so that a symbolic link is not replaced
        if len(content) > MOST_SAVED_CHAT_BYTES:
            raise OSError(0, _TOO_LARGE)
        if real.exists() and not (real.is_file() and os.access(real, os.W_OK)):
            raise OSError(0, "it is not a file that may be written")
        descriptor, name = tempfile.mkstemp(".partial", ".chat-", real.parent)
        partial = Path(name)
        try:
            with os.fdopen(descriptor, "wb") as file:
                file.write(content)
                file.flush()
                os.fsync(descriptor)
            if real.exists():
                shutil.copymode(real, partial)
                if not overwriting and read_bytes(real, MOST_SAVED_CHAT_BYTES) != self.content:
                    state = "exists" if self.content is None else "has changed in the meantime"
                    raise ConflictError(
                        f"{self.path} {state}. Choose another name, or replace it with "
                        f"/save! {self.path}"
                    )
            partial.replace(real)
        finally:
            partial.unlink(missing_ok=True)


def load(path: Path) -> SavedChat:
    """Also takes what other programs write: a list of messages, or a request that has one."""
    content = read_bytes(path, MOST_SAVED_CHAT_BYTES)
    try:
        if len(content) > MOST_SAVED_CHAT_BYTES:
            raise ValueError(_TOO_LARGE)
        # Only pictures make a chat larger than a text may be.
        is_a_text = len(content) <= MOST_FILE_BYTES
        fields = json.loads(decode_text(content, str(path)) if is_a_text else content)
        if not isinstance(fields, dict):
            fields = {"version": FORMAT_VERSION, "messages": fields}
        if isinstance(version := fields.get("version"), int) and version > FORMAT_VERSION:
            raise PromptError(
                f"{path} is in version {version} of the format, and this release reads "
                f"version {FORMAT_VERSION}. Upgrade ssd-local."
            )
        messages = tuple(plain_messages(fields.get("messages")))
    except (ValueError, RecursionError) as error:
        raise PromptError(
            f"{path} is not a saved conversation: {error}. Mend it, or name another file."
        ) from error
    originals = list(zip(messages, fields["messages"], strict=True))
    return SavedChat(path, messages, fields, content, originals)
