"""What a grammar can enforce of a schema, whatever the notation of its values."""

from dataclasses import dataclass, field
from decimal import Decimal
from typing import Any, NamedTuple

KINDS = ("string", "number", "boolean", "null", "array", "object")


@dataclass(eq=False, repr=False)
class Value:
    """A place in a reply. What stands there has one of `shapes`, and may hold this place again."""

    where: str
    shapes: "list[Shape]" = field(default_factory=list)


class Constants(NamedTuple):
    """Scalars of one kind."""

    kind: str
    values: list[Any]


class Text(NamedTuple):
    patterns: tuple[str, ...] = ()
    """Each is a search, and llguidance takes it."""
    least: int = 0
    most: int | None = None

    @property
    def kind(self) -> str:
        return "string"

    def as_schema(self) -> dict[str, object]:
        own: dict[str, object] = {"type": "string", "minLength": self.least}
        own |= {"allOf": [{"pattern": each} for each in self.patterns]} if self.patterns else {}
        return own | ({} if self.most is None else {"maxLength": self.most})


class Number(NamedTuple):
    """The bounds belong to the range. An integer or a multiple has both."""

    is_integer: bool
    least: Decimal | None
    most: Decimal | None
    divisor: float | None = None

    @property
    def kind(self) -> str:
        return "number"

    def as_schema(self) -> dict[str, object]:
        return {
            "type": "integer" if self.is_integer else "number",
            "minimum": float(self.least or 0),
            "maximum": float(self.most or 0),
            "multipleOf": self.divisor,
        }


class Array(NamedTuple):
    first: list[Value]
    rest: Value
    least: int
    most: int | None

    @property
    def kind(self) -> str:
        return "array"


class OtherKeys(NamedTuple):
    """Keys that an object does not list: those that fit `key` and match none of `excluded`."""

    key: Text
    excluded: tuple[str, ...]
    value: Value


class Object(NamedTuple):
    listed: dict[str, Value]
    required: frozenset[str]
    others: list[OtherKeys]
    least: int
    most: int | None

    @property
    def kind(self) -> str:
        return "object"


Shape = Constants | Text | Number | Array | Object
