"""Arguments as one value of some language."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from ...grammar.json_grammar import JsonGrammar
from ...grammar.lark import Lark, either
from ...grammar.members import members
from ...grammar.schema import Schema
from ...grammar.shapes import Constants, Object, OtherKeys, Text, Value
from .literals import Literals
from .syntax import (
    FREE_SPACE,
    Arguments,
    ArgumentSyntax,
    bare_key,
    objects,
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
        return JsonGrammar(lark, FREE_SPACE).value(schema.root)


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
        in_json = JsonGrammar(lark, FREE_SPACE)

        def keywords(shape: Object) -> str:
            def member(key: str | OtherKeys, value: Value) -> str:
                spellings = [in_json.value(value)]
                for each in value.shapes:
                    spellings += map(lark.literal, python_words(each))
                    if isinstance(each, Constants) and each.kind == "string":
                        spellings += (lark.literal(repr(string)) for string in each.values)
                    if each == Text():
                        spellings.append(_PYTHON_STRING)
                return f'{bare_key(lark, key, shape)} "=" {either(spellings)}'

            return members(lark, shape, member, lark.rule(f"/,{FREE_SPACE}/"))

        return lark.rule(f'"(" {either(map(keywords, objects(schema)))} ")"')


@dataclass(frozen=True)
class GemmaArguments(ArgumentSyntax):
    """`{city:<|"|>Oslo<|"|>,days:2}`"""

    quote: str

    def read(
        self, text: str, at: int, schema: Schema | None, is_open: bool = False
    ) -> tuple[Arguments, int]:
        return Literals(text, at, self.quote, is_open).enclosed("{", ":", "}")

    def markup(self) -> list[str]:
        return [self.quote]

    def grammar(self, lark: Lark, schema: Schema) -> str:
        return _GemmaGrammar(lark, self.quote).value(schema.root)


class _GemmaGrammar(JsonGrammar):
    def __init__(self, lark: Lark, quote: str) -> None:
        super().__init__(lark, space="")
        self._quote = quote

    def _string(self, shape: Text | Constants) -> str:
        return (
            f"{self._lark.literal(self._quote)} {unquoted_string(self._lark, shape, self._quote)}"
        )

    def _key(self, key: str | OtherKeys, shape: Object) -> str:
        return bare_key(self._lark, key, shape)
