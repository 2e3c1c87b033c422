"""Thirty models of the kinds that programs ask a language model to fill in."""

from datetime import date, datetime, time, timedelta
from decimal import Decimal
from enum import Enum, IntEnum
from ipaddress import IPv4Address
from pathlib import Path
from typing import Annotated, Any, Generic, Literal, TypeVar
from uuid import UUID

from pydantic import BaseModel, ConfigDict, Field, HttpUrl, RootModel, create_model

Item = TypeVar("Item")


class Colour(Enum):
    RED = "red"
    GREEN = "grün"


class Level(IntEnum):
    LOW = 1
    HIGH = 3


class Cat(BaseModel):
    kind: Literal["cat"]
    lives: int = Field(ge=1, le=9)


class Dog(BaseModel):
    kind: Literal["dog"]
    tricks: list[str] = Field(max_length=2)


class Tree(BaseModel):
    value: bool
    children: list["Tree"] = Field(default=[], max_length=2)


class Page(BaseModel, Generic[Item]):
    items: list[Item] = Field(max_length=2)
    next: str | None


class Closed(BaseModel):
    model_config = ConfigDict(extra="forbid")
    first_name: str = Field(alias="first name")


class Open(BaseModel):
    model_config = ConfigDict(extra="allow")
    id: int


class Puppy(Dog):
    weeks: int = Field(gt=0, lt=52)


_FIELDS = {
    "Confidence": Annotated[float, Field(ge=0.5, le=1)],
    "Link": HttpUrl,
    "Tags": Annotated[set[str], Field(max_length=3)],
    "Twins": Annotated[frozenset[bool], Field(min_length=2, max_length=2)],
    "Counts": dict[Colour, int],
    "Scores": dict[str, Annotated[int, Field(ge=0, le=5)]],
    "Essay": Annotated[str, Field(min_length=3, max_length=2000)],
    "Postcode": Annotated[str, Field(pattern=r"^[A-Z]{2}\d{1,2} \d[A-Z]{2}$")],
    "Day": date,
    "Moment": datetime,
    "Alarm": time,
    "Length": timedelta,
    "Key": UUID,
    "Host": IPv4Address,
    "Price": Annotated[Decimal, Field(max_digits=6, decimal_places=2)],
    "Step": Annotated[int, Field(multiple_of=5, ge=-100, le=100)],
    "Point": tuple[int, bool, Colour],
    "Priority": Level | None,
    "Either": int | str | list[bool],
    "Pet": Annotated[Cat | Dog, Field(discriminator="kind")],
    "File": Path,
    "Extra": dict[str, Any],
    "Grid": Annotated[list[Annotated[list[Level], Field(max_length=2)]], Field(max_length=2)],
}
MODELS = [
    *(create_model(name, value=(kind, ...)) for name, kind in _FIELDS.items()),
    *(Cat, Tree, Page[Cat], Closed, Open, Puppy, RootModel[list[Colour]]),
]
# Pydantic does not tell that a link begins with http, or how large these numbers may be.
STRICTER_THAN_THEIR_SCHEMAS = ("Link", "Length", "Price")
