"""Arguments as one value of some language."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from ...grammar.lark import Lark, either
from ...grammar.schema import Node, Schema
from ...grammar.shapes import choices
from .literals import Literals
from .syntax import (
    ANY_KEY,
    FREE_SPACE,
    Arguments,
    ArgumentSyntax,
    objects,
    pairs,
    python_words,
    unquoted_string,
)

_PYTHON_STRING = r"""/'([^'\\\n]|\\['"\\nrt])*'/"""


@dataclass(frozen=True)
class JsonArguments(ArgumentSyntax):
    def read(
        self, text: str, at: int, schema: Schema | None, is_open: bool = False
    ) -> tuple[Arguments, int]:
        return Literals(text, at, is_open=is_open).enclosed("{", ":", "}")

    def grammar(self, lark: Lark, schema: Schema) -> str:
        return lark.rule(schema.lark(schema.root, FREE_SPACE))


@dataclass(frozen=True)
class PythonArguments(ArgumentSyntax):
    """`(city="Oslo", days=2)`"""

    def read(
        self, text: str, at: int, schema: Schema | None, is_open: bool = False
    ) -> tuple[Arguments, int]:
        return Literals(text, at, is_open=is_open).enclosed("(", "=", ")")

    def write(self, arguments: Mapping[str, Any]) -> str:
        def spelt(value: Any) -> str:
            is_word = isinstance(value, bool | None)
            return repr(value) if is_word else json.dumps(value, ensure_ascii=False)

        return f"({', '.join(f'{key}={spelt(value)}' for key, value in arguments.items())})"

    def grammar(self, lark: Lark, schema: Schema) -> str:
        def pair(key: str | None, node: Node | bool) -> str:
            values = [lark.rule(schema.lark(node, FREE_SPACE))]
            for kind, plain in choices(schema, node):
                values += map(lark.literal, python_words(kind, plain))
                if kind == "string":
                    values += (lark.literal(repr(each)) for each in plain.get("enum", ()))
                if plain == {"type": "string"}:
                    values.append(_PYTHON_STRING)
            return f'{ANY_KEY if key is None else lark.literal(key)} "=" {either(values)}'

        listed = objects(schema, lambda node: pairs(lark, node, pair, '"," " "?'))
        return lark.rule(f'"(" {listed} ")"')


@dataclass(frozen=True)
class GemmaArguments(ArgumentSyntax):
    """`{city:<|"|>Oslo<|"|>,days:2}`, with the keys in order of the alphabet."""

    quote: str

    def read(
        self, text: str, at: int, schema: Schema | None, is_open: bool = False
    ) -> tuple[Arguments, int]:
        return Literals(text, at, self.quote, is_open).enclosed("{", ":", "}")

    def markup(self) -> list[str]:
        return [self.quote]

    def grammar(self, lark: Lark, schema: Schema) -> str:
        rules: dict[str, str] = {}

        def value(node: Node | bool) -> str:
            if (key := json.dumps(node)) not in rules:
                rules[key] = lark.new_name()
                lark.define(rules[key], either(plain(*each) for each in choices(schema, node)))
            return rules[key]

        def pair(key: str | None, node: Node | bool) -> str:
            return f'{ANY_KEY if key is None else lark.literal(key)} ":" {value(node)}'

        def plain(kind: str, node: Node) -> str:
            if kind == "string":
                return f"{lark.literal(self.quote)} {unquoted_string(lark, node, self.quote)}"
            if kind == "object":
                listed = pairs(lark, node, pair, '","', sort=True)
                return f'"{{" {listed} "}}"'
            if kind != "array":
                return lark.rule(schema.lark(node))
            items = [value(each) for each in node.get("prefixItems", ())]
            if (rest := node.get("items", True)) is not False:
                items.append(value(rest))
            least, most = node.get("minItems", 0), node.get("maxItems")
            if not items or most == 0:
                return '"[" "]"'
            further = f'("," {either(items)}){{{max(0, least - 1)},{most - 1 if most else ""}}}'
            listed = f"{either(items)} {further * (most != 1)}"
            return f'"[" ({listed}){"?" * (least == 0)} "]"'

        return objects(schema, lambda node: plain("object", node))
