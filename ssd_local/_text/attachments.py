"""Files that go before a prompt."""

import os
from collections.abc import Iterable
from pathlib import Path

from .._content import Content, Picture, Piece, content_of, pieces_of
from .files import read_document


def attachment(path: Path) -> Piece:
    return named(os.fsencode(path.name).decode(errors="replace"), read_document(path))


def named(name: str, document: Piece) -> Piece:
    """A text goes under its name, by which the prompt may speak of it."""
    return document if isinstance(document, Picture) else f"{name}:\n{document}".rstrip("\n")


def with_attachments(attachments: Iterable[Piece], prompt: Content) -> Content:
    """The pictures come first, as most models saw them in training."""
    trimmed = (each.rstrip("\n") if isinstance(each, str) else each for each in attachments)
    before = sorted(trimmed, key=lambda each: isinstance(each, str))
    return content_of(filter(None, [*before, *pieces_of(prompt)]), "\n\n")
