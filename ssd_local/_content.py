"""A message's content: a text, or a list of OpenAI's parts if it has pictures."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import groupby
from typing import Any

from ._errors import quoted

Content = str | list[dict[str, Any]]

_EXAMPLE_URL = "data:image/png;base64,..."


@dataclass(frozen=True)
class Picture:
    url: str
    """A data URL, which holds the picture's file."""

    @property
    def part(self) -> dict[str, Any]:
        return {"type": "image_url", "image_url": {"url": self.url}}


Piece = str | Picture


def picture_at(url: object, where: str) -> Picture:
    """Nothing is ever fetched or opened, so that a message cannot reach beyond itself."""
    if not isinstance(url, str) or url[:5].lower() != "data:" or ";base64," not in url[:200]:
        raise ValueError(
            f"a picture in {where} is given as {quoted(url)}, and no address or path is read; "
            f"send its data, as {_EXAMPLE_URL}"
        )
    return Picture(url)


def pieces_of(content: Any, where: str = "a message") -> Iterator[Piece]:
    """Raises `ValueError` for a part that is neither a text nor a picture."""
    for part in [{"type": "text", "text": content}] if isinstance(content, str) else content:
        match part:
            case {"type": "text", "text": str(text)} | {"type": "refusal", "refusal": str(text)}:
                yield text
            case {"type": "image_url", "image_url": {"url": url} | url}:
                yield picture_at(url, where)
            case _:
                kind = part.get("type") if isinstance(part, dict) else None
                raise ValueError(
                    f"{where} has a part of type {quoted(kind)}, which is incomplete or not "
                    "supported; send text and image_url parts"
                )


def content_of(pieces: Iterable[Piece], gap: str = "\n") -> Content:
    """The gap goes between neighbouring texts, and nothing goes around a picture."""
    parts: list[dict[str, Any]] = []
    for are_texts, run in groupby(pieces, key=lambda piece: isinstance(piece, str)):
        if are_texts:
            parts.append({"type": "text", "text": gap.join(map(str, run))})
        else:
            parts += [each.part for each in run if isinstance(each, Picture)]
    has_pictures = any(part["type"] != "text" for part in parts)
    return parts if has_pictures else "".join(part["text"] for part in parts)


def checked_content(parts: Iterable[object], role: object, where: str) -> Content:
    content = content_of(pieces_of(parts, where))
    if not isinstance(content, str) and role not in ("user", "tool"):
        raise ValueError(f"{where} has a picture, which only a user or a tool can send; move it")
    return content


def pictures_in(content: Content) -> list[Picture]:
    return [piece for piece in pieces_of(content) if isinstance(piece, Picture)]


def text_in(content: Content) -> str:
    return "\n".join(piece for piece in pieces_of(content) if isinstance(piece, str))
