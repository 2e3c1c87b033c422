import json
from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any

from ...grammar.json_grammar import other_key, text_terminals
from ...grammar.lark import ANY_TEXT, NOTHING, Lark, either, quoted_text
from ...grammar.schema import Schema
from ...grammar.shapes import Constants, Object, OtherKeys, Shape, Text

Arguments = dict[str, Any]

FREE_SPACE = " ?"  # after a comma or a colon, where models differ
_ANY_KEY = "/[A-Za-z0-9_.-]{1,128}/"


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


def objects(schema: Schema) -> list[Object]:
    return [shape for shape in schema.root.shapes if isinstance(shape, Object)]


def bare_key(lark: Lark, key: str | OtherKeys, shape: Object) -> str:
    """Each is one terminal, so that the lexer tells a listed key from any other."""
    if isinstance(key, str):
        return lark.terminal(quoted_text(key)) if key else NOTHING
    return lark.terminal(other_key(key, _ANY_KEY, shape.listed))


def python_words(shape: Shape) -> list[str]:
    """Many templates write `True` for `true`, and so do their models."""
    if isinstance(shape, Constants) and shape.kind in ("boolean", "null"):
        return [repr(value) for value in shape.values]
    return []


def unquoted_string(lark: Lark, shape: Text | Constants, end: str) -> str:
    """A string with no escapes, and the markup that ends it."""
    if isinstance(shape, Constants):
        return either(lark.literal(value + end) for value in shape.values)
    marker = end.strip()
    space, _, after = end.partition(marker)
    value = ANY_TEXT
    if limits := text_terminals(shape):
        # The reader takes the first marker for the end, even of a string that is too short.
        limits.append(f"~({ANY_TEXT} {quoted_text(marker)} {ANY_TEXT})")
        value = f"{lark.terminal(' & '.join(limits))} {quoted_text(space)}"
    return f"{lark.up_to(marker, value)} {lark.literal(after)}"
