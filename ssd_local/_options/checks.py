"""How a value is checked. A bad one raises `ValueError`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, replace
from numbers import Integral, Real
from typing import Any, Self

from .._errors import quoted

LARGEST_COUNT = 2**30


@dataclass(frozen=True)
class Options:
    def updated(self, options: Mapping[str, Any]) -> Self:
        """A copy that takes those of `options` that belong to this group."""
        given = {name: options[name] for name in self.names() if options.get(name) is not None}
        return replace(self, **given)

    @classmethod
    def names(cls) -> list[str]:
        return [field.name for field in fields(cls)]

    def _integer(self, name: str, least: int, most: int = LARGEST_COUNT) -> None:
        value = getattr(self, name)
        if value is None:
            return
        if (
            isinstance(value, bool)
            or not isinstance(value, Integral)
            or not least <= int(value) <= most
        ):
            raise ValueError(
                f"{name} must be a whole number from {least} to {most}, not {quoted(value)}"
            )
        object.__setattr__(self, name, int(value))

    def _number(self, name: str, least: float, most: float) -> None:
        value: Any = getattr(self, name)
        if (
            isinstance(value, bool)
            or not isinstance(value, Real)
            or not _within(value, least, most)
        ):
            raise ValueError(
                f"{name} must be a number from {least:g} to {most:g}, not {quoted(value)}"
            )
        object.__setattr__(self, name, float(value))

    def _choice(self, name: str, choices: Sequence[str]) -> None:
        value = getattr(self, name)
        if value not in choices:
            raise ValueError(
                f"{name} must be {' or '.join(map(repr, choices))}, not {quoted(value)}"
            )

    def _switch(self, name: str) -> None:
        if not isinstance(value := getattr(self, name), bool):
            raise ValueError(f"{name} must be True or False, not {quoted(value)}")

    def _names(self, name: str) -> None:
        """Takes a list, or a string with commas, and leaves the string."""
        value = getattr(self, name)
        items = value if isinstance(value, list | tuple) else [value]
        if not all(isinstance(item, str) for item in items):
            raise ValueError(f"{name} must be a string or a list of strings, not {quoted(value)}")
        names = [part.strip() for item in items for part in item.split(",")]
        object.__setattr__(self, name, ",".join(dict.fromkeys(filter(None, names))))


def to_utf8(text: str, what: str) -> bytes:
    try:
        return text.encode()
    except UnicodeEncodeError as error:
        raise ValueError(
            f"{what} holds {text[error.start]!r}, which is not a character; "
            "it was probably decoded with the wrong encoding"
        ) from None


def _within(value: Any, least: float, most: float) -> bool:
    return bool(least <= value <= most)
