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
_STRING_START = regex.compile(r"(?:[^\\]|\\u\w{4}|\\U\w{8}|\\x\w{2}|\\[^uUx])++", regex.S)
_NUMBER_GOES_ON = regex.compile(r"[.eE+-]{0,2}\Z")
_ESCAPE = regex.compile(r"""\\(?:(?P<known>[\\'"abfnrtvxuU])|.)""")
_BARE_KEY = regex.compile(r"[^:=,{}()\[\]]+")


class Literals:
    def __init__(
        self, text: str, at: int = 0, quote: str | None = None, is_open: bool = False
    ) -> None:
        """Between two of `quote` stands a string with no escapes.

        With `is_open`, the text's end closes whatever has begun.
        """
        self.at = at
        self._text = text
        self._quote = quote
        self._is_open = is_open
        self._until_the_end = suppress(*[UnreadableError] * is_open)

    def value(self) -> Any:
        if self._takes("{"):
            return self._pairs(":", "}")
        if self._takes("["):
            items: list[Any] = []
            with self._until_the_end:
                while not self._takes("]"):
                    if items:
                        self._expect(",")
                    items.append(self.value())
            return items
        if (string := self._string()) is not None:
            return string
        word = self._match(_SCALAR)
        if self._is_open and _NUMBER_GOES_ON.match(self._text, self.at):
            raise UnreadableError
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
        with self._until_the_end:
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
                if not self._is_open:
                    raise UnreadableError
                end = max(self.at, len(self._text) - len(self._quote))  # the quote may have begun
            string, self.at = self._text[self.at : end], end + len(self._quote)
            return string
        if not self._text.startswith(("'", '"'), self.at):
            return None
        if self._is_open and not _STRING.match(self._text, self.at):
            start = self._match(_STRING_START)
            return _unquoted(start + start[0])[:-1]  # the last may be half of a surrogate pair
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
