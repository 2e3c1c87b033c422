from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import regex

from ...grammar.lark import Lark, either
from ...grammar.schema import Node, Schema
from ...grammar.shapes import KINDS, choices, kind_of, properties
from ..markup import KEY, after_space, loosely
from .literals import Literals
from .syntax import (
    ANY_KEY,
    FREE_SPACE,
    Arguments,
    ArgumentSyntax,
    UnreadableError,
    objects,
    pairs,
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
        def tagged(key: str, kind: str, node: Node, free: bool) -> str:
            start = self.starts[KINDS.index(kind)]
            before, _, after = start.partition(KEY)
            named = ANY_KEY if free else lark.literal(key)
            end = self.end.replace(KEY, key)
            if kind == "string":
                value = unquoted_string(lark, node, end)
            else:
                words = map(lark.literal, python_words(kind, node))
                in_json = lark.rule(schema.lark(node, FREE_SPACE))
                value = f"{either([in_json, *words])} {lark.literal(end)}"
            return f"{lark.literal(before)} {named} {lark.literal(after)} {value}"

        def pair(key: str | None, node: Node | bool) -> str:
            listed = choices(schema, node)
            if len(set(self.starts)) == 1 and ("string", {"type": "string"}) in listed:
                listed = [("string", {})]  # which takes in all the others
            # Where the end repeats the key, a grammar cannot leave that open.
            free = key is None and KEY not in self.end
            return either(tagged(key or "value", *each, free) for each in listed)

        # Some templates leave an empty line where there are no arguments.
        return objects(
            schema, lambda node: pairs(lark, node, pair) + r" /\n/?" * (not properties(node))
        )


def _kinds_of(schema: Schema, key: str) -> set[str]:
    parts = [
        next(
            (part for name, part, _ in properties(node) if name == key),
            node.get("additionalProperties", True),
        )
        for kind, node in choices(schema, schema.root)
        if kind == "object"
    ]
    return {kind for part in parts for kind, _ in choices(schema, part)}


def _typed(text: str, kinds: set[str]) -> Any:
    if kinds != {"string"}:
        with suppress(UnreadableError):
            literals = Literals(text)
            value = literals.value()
            is_whole = not text[literals.at :].strip()
            if is_whole and ("string" not in kinds or kind_of(value) in kinds - {"string"}):
                return value
    return text
