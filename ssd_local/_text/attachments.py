"""Files that go before a prompt."""

import os
from collections.abc import Iterable
from pathlib import Path

from .files import read_document


def attachment(path: Path) -> str:
    """Under its name, by which the prompt may speak of it."""
    return f"{os.fsencode(path.name).decode(errors='replace')}:\n{read_document(path)}".rstrip("\n")


def with_attachments(attachments: Iterable[str], prompt: str) -> str:
    parts = [*(text.rstrip("\n") for text in attachments), prompt]
    return "\n\n".join(filter(None, parts))
