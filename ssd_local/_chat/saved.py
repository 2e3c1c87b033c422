"""Conversations in files."""

import json
import os
import shutil
import tempfile
from pathlib import Path

from .._errors import Error, PromptError
from .._openai.arguments import plain_messages
from .._text.files import read_text
from .conversation import Conversation

FORMAT_VERSION = 1


def save(conversation: Conversation, path: Path) -> None:
    """Whatever happens, the file is either as it was or whole."""
    document = {"version": FORMAT_VERSION, "messages": conversation.messages}
    text = json.dumps(document, ensure_ascii=False, indent=2) + "\n"
    real = Path(os.path.realpath(path))  # so that a symbolic link is not replaced
    try:
        if real.exists() and not (real.is_file() and os.access(real, os.W_OK)):
            raise OSError(0, "it is not a file that may be written")
        descriptor, name = tempfile.mkstemp(".partial", ".chat-", real.parent)
        partial = Path(name)
        try:
            # The error handler writes a lone surrogate as JSON's own escape.
            with os.fdopen(descriptor, "w", encoding="utf-8", errors="backslashreplace") as file:
                file.write(text)
                file.flush()
                os.fsync(descriptor)
            if real.exists():
                shutil.copymode(real, partial)
            partial.replace(real)
        finally:
            partial.unlink(missing_ok=True)
    except OSError as error:
        raise Error(
            f"The conversation was not saved to {path}: {error.strerror}. Choose another place."
        ) from error


def load(path: Path) -> Conversation:
    """Also takes what other programs write: a list of messages, or a request that has one."""
    try:
        document = json.loads(read_text(path))
        if isinstance(document, dict):
            if isinstance(version := document.get("version"), int) and version > FORMAT_VERSION:
                raise PromptError(
                    f"{path} is in version {version} of the format, and this release reads "
                    f"version {FORMAT_VERSION}. Upgrade ssd-local."
                )
            document = document.get("messages")
        return Conversation(tuple(plain_messages(document)))
    except (ValueError, RecursionError) as error:
        raise PromptError(
            f"{path} is not a saved conversation: {error}. Mend it, or name another file."
        ) from error
