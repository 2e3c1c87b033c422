"""Writes the grammar of a schema's values in JSON. A notation that is like JSON overrides parts."""

import json
from collections.abc import Iterable

from .lark import NOTHING, Lark, either, quoted_text, separated
from .members import members
from .numbers import integer_terminal, number_terminal
from .patterns import as_terminal
from .shapes import Array, Constants, Number, Object, OtherKeys, Shape, Text, Value

_PLAIN_KEY = r'/[^"\\\x00-\x1f\x7f]*/'
_ANY_KEY = r'/([^"\\\x00-\x1f\x7f]|\\["\\bfnrt])*/'


class JsonGrammar:
    """`space` is a pattern for what follows `,` and `:`. `members` explains `keeps_order`."""

    def __init__(self, lark: Lark, space: str = " ", keeps_order: bool = False) -> None:
        self._lark = lark
        self._comma, self._colon = (lark.rule(f"/{mark}{space}/") for mark in ",:")
        self._keeps_order = keeps_order
        self._names: dict[Value, str] = {}
        self._unwritten: list[Value] = []

    def value(self, value: Value) -> str:
        return self._finished(self._name(value))

    def shape(self, shape: Shape) -> str:
        return self._finished(self._shape(shape))

    def _finished(self, expression: str) -> str:
        """Writes the rules that have been named. A loop does that, since they may nest deeply."""
        while self._unwritten:
            value = self._unwritten.pop()
            self._lark.define(self._names[value], either(map(self._shape, value.shapes)))
        return expression

    def _name(self, value: Value) -> str:
        if value not in self._names:
            if any(isinstance(shape, Array | Object) for shape in value.shapes):
                self._names[value] = self._lark.new_name()
                self._unwritten.append(value)
            else:
                self._names[value] = self._lark.rule(either(map(self._shape, value.shapes)))
        return self._names[value]

    def _shape(self, shape: Shape) -> str:
        match shape:
            case Object():
                return f'"{{" {self._members(shape)} "}}"'
            case Array():
                return f'"[" {self._items(shape)} "]"'
            case Number(is_integer, least, most, None):
                if is_integer and least is not None and most is not None:
                    return self._lark.terminal(integer_terminal(least, most))
                return self._lark.terminal(number_terminal(least, most))
            case Number():
                return self._by_llguidance(shape)
            case Constants(kind, values) if kind != "string":
                return self._lark.terminal(_spellings(values))
        return self._string(shape)

    def _string(self, shape: Text | Constants) -> str:
        if isinstance(shape, Constants):
            return self._lark.terminal(_spellings(shape.values))
        return self._by_llguidance(shape)

    def _key(self, key: str | OtherKeys, shape: Object) -> str:
        if isinstance(key, str):
            return self._lark.terminal(_spellings([key]))
        # A pattern is for the text of a key, so it only applies to one that has no escapes.
        characters = _ANY_KEY if key.key == Text() and not key.excluded else _PLAIN_KEY
        taken = [json.dumps(name, ensure_ascii=False)[1:-1] for name in shape.listed]
        return self._lark.terminal(rf'"\"" {other_key(key, characters, taken)} "\""')

    def _members(self, shape: Object) -> str:
        def member(key: str | OtherKeys, value: Value) -> str:
            return f"{self._key(key, shape)} {self._colon} {self._name(value)}"

        return members(self._lark, shape, member, self._comma, self._keeps_order)

    def _items(self, shape: Array) -> str:
        places = [*shape.first, shape.rest]
        fillable = next((n for n, each in enumerate(places) if not each.shapes), None)
        most = min((each for each in (shape.most, fillable) if each is not None), default=None)
        if not (first := shape.first[:most]):
            return separated(self._name(shape.rest), self._comma, shape.least, most)
        further = f"{self._comma} {self._name(shape.rest)}"
        room = None if most is None else most - len(first)
        items = separated(further, NOTHING, max(0, shape.least - len(first)), room)
        for index, value in reversed(list(enumerate(first))):
            items = self._lark.rule(f"{self._comma * (index > 0)} {self._name(value)} {items}")
            items += "?" * (index >= shape.least)
        return items

    def _by_llguidance(self, shape: Text | Number) -> str:
        schema = shape.as_schema() | {"x-guidance": {"whitespace_flexible": False}}
        return self._lark.rule(f"%json {json.dumps(schema)}")


def text_terminals(text: Text) -> list[str]:
    """Terminals that a string without quotes or escapes must all match."""
    terminals = list(filter(None, map(as_terminal, text.patterns)))
    if text.least or text.most is not None:
        terminals.append(f"/(?s:.{{{text.least},{'' if text.most is None else text.most}}})/")
    return terminals


def other_key(key: OtherKeys, characters: str, taken: Iterable[str]) -> str:
    """Part of a terminal, for a key of those `characters` that is none of `taken`."""
    excluded = [*filter(None, map(as_terminal, key.excluded)), *map(quoted_text, taken)]
    rest = [f"~{either(excluded)}"] if excluded else []
    return f"({' & '.join([characters, *text_terminals(key.key), *rest])})"


def _spellings(values: list[object]) -> str:
    return either(quoted_text(json.dumps(each, ensure_ascii=False)) for each in values)
