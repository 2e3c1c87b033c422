"""The types that options have. msgspec checks a value against one."""

from numbers import Integral, Real
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

import msgspec
from msgspec import Meta, inspect

from .._errors import quoted

LARGEST_COUNT = 2**30

Count = Annotated[int, Meta(ge=0, le=LARGEST_COUNT)]
Positive = Annotated[int, Meta(ge=1, le=LARGEST_COUNT)]
CountOrAll = Annotated[int, Meta(ge=-1, le=LARGEST_COUNT)]
Share = Annotated[float, Meta(ge=0, le=1)]


def checked(name: str, value: Any, kind: object) -> Any:
    """Returns the value in its plain form, or raises `ValueError` and says what it must be."""
    try:
        if isinstance(value, Real) and not isinstance(value, bool):  # It may be one of numpy's.
            value = int(value) if isinstance(value, Integral) else float(value)
        return msgspec.convert(value, kind)
    except (msgspec.ValidationError, UnicodeError):
        takes = " or ".join(map(in_words, alternatives(kind)))
        raise ValueError(f"{name} must be {takes}, not {quoted(value)}") from None


def alternatives(kind: object) -> list[inspect.Type]:
    """Returns the members of a union, without `None`. msgspec alone would sort the choices."""
    members = get_args(kind) if get_origin(kind) in (Union, UnionType) else [kind]
    return [
        inspect.LiteralType(get_args(each))
        if get_origin(each) is Literal
        else inspect.type_info(each)
        for each in members
        if each is not NoneType
    ]


def in_words(kind: inspect.Type) -> str:
    match kind:
        case inspect.IntType(ge=least, le=most):
            return f"a whole number from {least} " + ("up" if most is None else f"to {most}")
        case inspect.FloatType(ge=least, le=most):
            return f"a number from {least:g} to {most:g}"
        case inspect.LiteralType(values=values):
            return " or ".join(map(repr, values))
        case inspect.BoolType():
            return "True or False"
    raise TypeError(f"an option of the type {kind} needs a parser")
