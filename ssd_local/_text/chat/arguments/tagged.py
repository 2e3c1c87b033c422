from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import regex

from ...grammar.json_grammar import JsonGrammar
from ...grammar.lark import NOTHING, Lark, either
from ...grammar.members import members
from ...grammar.nodes import kind_of
from ...grammar.schema import Schema
from ...grammar.shapes import KINDS, Constants, Number, Object, OtherKeys, Shape, Text, Value
from ..markup import KEY, after_space, loosely
from .literals import Literals
from .syntax import (
    FREE_SPACE,
    Arguments,
    ArgumentSyntax,
    UnreadableError,
    bare_key,
    objects,
    python_words,
    unquoted_string,
)

CDATA = ("<![CDATA[", "]]>")


@dataclass(frozen=True)
class TaggedArguments(ArgumentSyntax):
    """Each stands between tags: a string as it is, and any other value in JSON."""

    starts: tuple[str, ...]
    """One for each of `KINDS`, since some formats name the kind."""
    end: str
    tail: str
    """What follows the last one."""
    takes_cdata: bool = False
    """A string may be wrapped in XML's way."""

    def markup(self) -> list[str]:
        return [*self.starts, self.end]

    def read(
        self, text: str, at: int, schema: Schema | None, is_open: bool = False
    ) -> tuple[Arguments, int]:
        found = {}
        while not after_space(self.tail).match(text, at):
            matches = {each: after_space(each).match(text, at) for each in self.starts}
            # A key could otherwise run on to a later argument's start.
            start, match = min(
                ((start, match) for start, match in matches.items() if match),
                key=lambda each: each[1].end(),
                default=("", None),
            )
            if match is None:
                if is_open:
                    break
                raise UnreadableError
            key = match["key"].strip()
            end = self.end.replace(KEY, key)
            closing = regex.compile(loosely(end)).search(text, match.end())
            if not (closing or is_open):
                raise UnreadableError
            value = text[match.end() : closing.start() if closing else None]
            value = value.removeprefix(start[len(start.rstrip()) :])
            value = value.removesuffix(end[: len(end) - len(end.lstrip())])
            if self.takes_cdata and value.startswith(CDATA[0]):
                value = value.removeprefix(CDATA[0]).removesuffix(CDATA[1])
            kinds = {kind for kind, own in zip(KINDS, self.starts, strict=True) if own == start}
            if "string" in kinds and schema is not None:
                kinds = kinds & _kinds_of(schema, key) or kinds
            if closing is None:
                if kinds == {"string"}:  # its last characters may be the start of markup
                    found[key] = value[: -len(end) - len(CDATA[1])]
                return found, len(text)
            found[key], at = _typed(value, kinds), closing.end()
        return found, at

    def grammar(self, lark: Lark, schema: Schema) -> str:
        in_json = JsonGrammar(lark, FREE_SPACE)

        def tagged(key: str | OtherKeys, whole: Object, end: str, shape: Shape) -> str:
            before, _, after = self.starts[KINDS.index(shape.kind)].partition(KEY)
            if isinstance(shape, Text | Constants) and shape.kind == "string":
                value = unquoted_string(lark, shape, end)
            else:
                spellings = [in_json.shape(shape), *map(lark.literal, python_words(shape))]
                closing = lark.after_open_terminal if isinstance(shape, Number) else lark.literal
                value = f"{either(spellings)} {closing(end)}"
            after_key = lark.literal if isinstance(key, str) else lark.after_open_terminal
            return f"{lark.literal(before)} {bare_key(lark, key, whole)} {after_key(after)} {value}"

        def arguments(whole: Object) -> str:
            def member(key: str | OtherKeys, value: Value) -> str:
                shapes = value.shapes
                if len(set(self.starts)) == 1 and Text() in shapes:
                    shapes = [Text()]  # which takes in all the others
                if not isinstance(key, str) and KEY in self.end:
                    key = "value"  # Where the end repeats the key, a grammar cannot leave it open.
                end = self.end.replace(KEY, key) if isinstance(key, str) else self.end
                return either(tagged(key, whole, end, each) for each in shapes)

            # Some templates leave an empty line where there are no arguments.
            return members(lark, whole, member, NOTHING) + r" /\n/?" * (not whole.listed)

        return either(map(arguments, objects(schema)))


def _kinds_of(schema: Schema, key: str) -> set[str]:
    values: list[Value] = []
    for shape in objects(schema):
        values += (
            [shape.listed[key]] if key in shape.listed else [each.value for each in shape.others]
        )
    return {shape.kind for value in values for shape in value.shapes}


def _typed(text: str, kinds: set[str]) -> Any:
    if kinds != {"string"}:
        with suppress(UnreadableError):
            literals = Literals(text)
            value = literals.value()
            is_whole = not text[literals.at :].strip()
            if is_whole and ("string" not in kinds or kind_of(value) in kinds - {"string"}):
                return value
    return text
