"""The kinds of value that options take."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any, get_args

from .._errors import quoted

LARGEST_COUNT = 2**30


class Check(ABC):
    @abstractmethod
    def __call__(self, name: str, value: Any) -> Any:
        """The value in its plain form. Raises `ValueError` for a bad one."""

    @abstractmethod
    def __str__(self) -> str:
        """What it takes, as in "a number from 0 to 1"."""

    def _refusal(self, name: str, value: object) -> ValueError:
        return ValueError(f"{name} must be {self}, not {quoted(value)}")


@dataclass(frozen=True)
class Integer(Check):
    least: int
    most: int = LARGEST_COUNT
    word: str | None = None
    """One that is taken in place of a number."""

    def __call__(self, name: str, value: Any) -> Any:
        if isinstance(value, str) and value == self.word:
            return value
        is_integer = isinstance(value, Integral) and not isinstance(value, bool)
        if not (is_integer and self.least <= int(value) <= self.most):
            raise self._refusal(name, value)
        return int(value)

    def __str__(self) -> str:
        numbers = f"a whole number from {self.least} to {self.most}"
        return numbers if self.word is None else f"{self.word!r} or {numbers}"


@dataclass(frozen=True)
class Number(Check):
    least: float
    most: float

    def __call__(self, name: str, value: Any) -> float:
        is_number = isinstance(value, Real) and not isinstance(value, bool)
        if not (is_number and self.least <= value <= self.most):
            raise self._refusal(name, value)
        return float(value)

    def __str__(self) -> str:
        return f"a number from {self.least:g} to {self.most:g}"


class Choice(Check):
    def __init__(self, literal: object) -> None:
        self.choices: tuple[str, ...] = get_args(literal)

    def __call__(self, name: str, value: Any) -> Any:
        if value not in self.choices:
            raise self._refusal(name, value)
        return value

    def __str__(self) -> str:
        return " or ".join(map(repr, self.choices))


class Switch(Check):
    def __call__(self, name: str, value: Any) -> bool:
        if not isinstance(value, bool):
            raise self._refusal(name, value)
        return value

    def __str__(self) -> str:
        return "True or False"


class Names(Check):
    """Takes a list, or a string with commas, and gives the string."""

    def __call__(self, name: str, value: Any) -> str:
        items = value if isinstance(value, list | tuple) else [value]
        if not all(isinstance(item, str) for item in items):
            raise self._refusal(name, value)
        names = [part.strip() for item in items for part in item.split(",")]
        return ",".join(dict.fromkeys(filter(None, names)))

    def __str__(self) -> str:
        return "a string or a list of strings"


@dataclass(frozen=True)
class Custom(Check):
    convert: Callable[[Any], object]
    description: str

    def __call__(self, name: str, value: Any) -> Any:
        return self.convert(value)

    def __str__(self) -> str:
        return self.description


def well_formed(text: str) -> str:
    """With U+FFFD for each lone surrogate, such as JavaScript leaves when it cuts an emoji."""
    if text.isascii():
        return text
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def to_utf8(text: str, what: str) -> bytes:
    try:
        return text.encode()
    except UnicodeEncodeError as error:
        raise ValueError(
            f"{what} holds {text[error.start]!r}, which is not a character; "
            "it was probably decoded with the wrong encoding"
        ) from None
