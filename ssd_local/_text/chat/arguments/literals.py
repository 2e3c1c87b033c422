"""Reads a value that is written in JSON, as in Python, or with bare keys and other quotes."""

import ast
import json
import math
from contextlib import suppress
from typing import Any

import regex

from .syntax import UnreadableError

_WORDS = {"true": True, "True": True, "false": False, "False": False, "null": None, "None": None}
_SPACE = regex.compile(r"\s*")
_SCALAR = regex.compile(rf"{'|'.join(_WORDS)}|-?(?:0|[1-9]\d{{0,999}})(?:\.\d+)?(?:[eE][+-]?\d+)?")
_STRING = regex.compile(r""" "(?:[^"\\]|\\.)*+" | '(?:[^'\\]|\\.)*+' """, regex.X | regex.S)
_ESCAPE = regex.compile(r"""\\(?:(?P<known>[\\'"abfnrtvxuU])|.)""")
_BARE_KEY = regex.compile(r"[^:=,{}()\[\]]+")


class Literals:
    def __init__(self, text: str, at: int = 0, quote: str | None = None) -> None:
        """Between two of `quote` stands a string with no escapes."""
        self.at = at
        self._text = text
        self._quote = quote

    def value(self) -> Any:
        if self._takes("{"):
            return self._pairs(":", "}")
        if self._takes("["):
            items: list[Any] = []
            while not self._takes("]"):
                if items:
                    self._expect(",")
                items.append(self.value())
            return items
        if (string := self._string()) is not None:
            return string
        word = self._match(_SCALAR)
        value = _WORDS[word] if word in _WORDS else json.loads(word)
        if isinstance(value, float) and not math.isfinite(value):
            raise UnreadableError
        return value

    def enclosed(self, start: str, joiner: str, end: str) -> tuple[dict[str, Any], int]:
        """Keys and values between brackets, and where those end."""
        self._expect(start)
        return self._pairs(joiner, end), self.at

    def _pairs(self, joiner: str, end: str) -> dict[str, Any]:
        found: dict[str, Any] = {}
        while not self._takes(end):
            if found:
                self._expect(",")
            if (key := self._string()) is None:
                key = self._match(_BARE_KEY).strip()
            self._expect(joiner)
            found[key] = self.value()
        return found

    def _takes(self, mark: str) -> bool:
        self._match(_SPACE)
        if found := self._text.startswith(mark, self.at):
            self.at += len(mark)
        return found

    def _expect(self, mark: str) -> None:
        if not self._takes(mark):
            raise UnreadableError

    def _string(self) -> str | None:
        self._match(_SPACE)
        if self._quote and self._takes(self._quote):
            if (end := self._text.find(self._quote, self.at)) < 0:
                raise UnreadableError
            string, self.at = self._text[self.at : end], end + len(self._quote)
            return string
        if not self._text.startswith(("'", '"'), self.at):
            return None
        return _unquoted(self._match(_STRING))

    def _match(self, pattern: regex.Pattern[str]) -> str:
        if not (match := pattern.match(self._text, self.at)):
            raise UnreadableError
        self.at = match.end()
        return match[0]


def _unquoted(string: str) -> str:
    with suppress(ValueError):
        return str(json.loads(string, strict=False))
    # Python keeps the backslash of an escape that it lacks, but with a warning.
    escaped = _ESCAPE.sub(lambda match: match[0] if match["known"] else "\\" + match[0], string)
    try:
        return str(ast.literal_eval(escaped.replace("\n", r"\n")))
    except (SyntaxError, ValueError):
        raise UnreadableError from None
