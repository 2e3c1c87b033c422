import json
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from typing import Any

from ...grammar.lark import ANY_TEXT, NOTHING, Lark, either
from ...grammar.patterns import as_terminal
from ...grammar.schema import Node, Schema
from ...grammar.shapes import choices, properties

Arguments = dict[str, Any]
PairWriter = Callable[[str | None, Node | bool], str]
"""Gives the expression for a key, or for any key, with its value."""

FREE_SPACE = " ?"  # after a comma or a colon, where models differ
ANY_KEY = "/[A-Za-z0-9_.-]/+"


class UnreadableError(ValueError):
    """The text is not, or not yet, what was expected."""


class ArgumentSyntax(ABC):
    @abstractmethod
    def read(
        self, text: str, at: int, schema: Schema | None, is_open: bool = False
    ) -> tuple[Arguments, int]:
        """Those that begin at `at`, and where they end. Raises `UnreadableError`.

        With `is_open` the text may end before they do, and it gives what is settled of them.
        """

    @abstractmethod
    def grammar(self, lark: Lark, schema: Schema) -> str: ...

    def write(self, arguments: Mapping[str, Any]) -> str:
        return json.dumps(arguments, ensure_ascii=False)

    def markup(self) -> list[str]:
        return []


def pairs(
    lark: Lark, node: Node, pair: PairWriter, separator: str = NOTHING, sort: bool = False
) -> str:
    """An object's keys and values, in the order of its schema unless they are sorted."""
    listed = properties(node)
    if sort:
        listed.sort(key=lambda each: each.name.lower())
    # Each is what may follow: when nothing has been written yet, and when something has.
    first = later = NOTHING
    if (others := node.get("additionalProperties", True)) is not False:
        other = lark.rule(pair(None, others))
        later = lark.rule(f"({separator} {other})*")
        first = lark.rule(f"({other} {later})?")
    for name, part, required in reversed(listed):
        written = lark.rule(f"{pair(name, part)} {later}")
        first = written if required else lark.rule(f"{written} | {first}")
        later = lark.rule(f"{separator} {written}" + ("" if required else f" | {later}"))
    return first


def objects(schema: Schema, write: Callable[[Node], str]) -> str:
    return either(write(node) for kind, node in choices(schema, schema.root) if kind == "object")


def python_words(kind: str, node: Node) -> list[str]:
    """Many templates write `True` for `true`, and so do their models."""
    every: dict[str, list[object]] = {"boolean": [True, False], "null": [None]}
    return [repr(value) for value in node.get("enum", every[kind])] if kind in every else []


def unquoted_string(lark: Lark, node: Node, end: str) -> str:
    """A string with no escapes, and the markup that ends it."""
    if "enum" in node:
        return either(lark.literal(value + end) for value in node["enum"])
    limits = [as_terminal(node["pattern"])] if "pattern" in node else []
    if node.keys() & {"minLength", "maxLength"}:
        limits.append(f"/(?s:.{{{node.get('minLength', 0)},{node.get('maxLength', '')}}})/")
    marker = end.strip()
    space, _, after = end.partition(marker)
    value = ANY_TEXT
    if any(limits):
        value = f"{lark.terminal(' & '.join(filter(None, limits)))} {json.dumps(space)}"
    return f"{lark.up_to(marker, value)} {lark.literal(after)}"
