"""From llama.cpp's GBNF to Lark.

Every character is a terminal of its own. llguidance's converter joins them into longer ones, and
its greedy lexer then takes another language: `[a-z]+ "s"` could never end.
"""

import re
import sys
from collections.abc import Callable
from typing import NoReturn

from ..._limits import DEEPEST_GRAMMAR, MOST_REPEATS
from .lark import NEVER, NOTHING, Lark

_ESCAPE = r"""\\(?:x[0-9a-fA-F]{2}|u[0-9a-fA-F]{4}|U[0-9a-fA-F]{8}|[trn\\"\[\]-])"""
_CHARACTER = re.compile(rf"{_ESCAPE}|.", re.DOTALL)
_RANGE = re.compile(rf"({_CHARACTER.pattern})(?:-({_CHARACTER.pattern}))?", re.DOTALL)
_IDS = r"\d{1,9}(?:-\d{1,9})?"
_NAME = re.compile(r"[A-Za-z0-9-]+")
_BLANK = re.compile(r"(?:[ \t]|#[^\r\n]*)*+")
_BLANK_LINES = re.compile(r"(?:[ \t\r\n]|#[^\r\n]*)*+")
_TERMINAL = re.compile(
    rf"""
    "(?P<string>(?:{_ESCAPE}|[^"\\])*+)" | \. | \[(?P<inverse>\^?+)(?P<set>(?:{_ESCAPE}|[^]\\])++)]
    | (?P<other>!?)(?:<\[(?P<ids>{_IDS}(?:,{_IDS})*)]> | (?P<token><(?!\[)[^>]*>))
    """,
    re.VERBOSE | re.ASCII,
)
_REPEAT = re.compile(r"[*+?]|\{ *(\d{1,9}) *(?:(,) *(\d{1,9})? *)?}", re.ASCII)
# As in llama.cpp, nothing matches NUL. Surrogates are no characters.
_CHARACTERS = ((1, 0xD7FF), (0xE000, sys.maxunicode))

TokenFinder = Callable[[str], int | None]


def add_gbnf(lark: Lark, text: str, find_token: TokenFinder = lambda _: 0) -> str:
    """Returns the rule for `root`. Raises `ValueError`."""
    if "\0" in text:
        raise ValueError("grammar holds a NUL character; remove it")
    return _Parser(lark, text, find_token).parse()


class _Parser:
    def __init__(self, lark: Lark, text: str, find_token: TokenFinder) -> None:
        self._lark = lark
        self._text = text
        self._find_token = find_token
        self._at = 0
        self._names: dict[str, str] = {}

    def parse(self) -> str:
        root, rules = self._rule_for("root"), {}
        self._take(_BLANK_LINES)
        while self._at < len(self._text):
            name = self._take(_NAME) or self._fail("a rule's name")
            self._take(_BLANK)
            self._expect("::=")
            self._take(_BLANK_LINES)
            rules[name[0]] = self._alternatives(0)
            if self._text[self._at : self._at + 1] not in "\r\n":
                self._fail('a "string", a [set], a name or the end of the line')
            self._take(_BLANK_LINES)
        if undefined := sorted(self._names.keys() - rules.keys()):
            raise ValueError(f"grammar has no rule {undefined[0]!r}; add {undefined[0]} ::= ...")
        for own, body in rules.items():
            self._lark.define(self._rule_for(own), body)
        return root

    def _rule_for(self, name: str) -> str:
        return self._names.setdefault(name, f"gbnf{len(self._names)}")

    def _alternatives(self, depth: int) -> str:
        blank = _BLANK_LINES if depth else _BLANK
        alternatives: list[list[str]] = [[]]
        while True:
            if self._text.startswith("|", self._at):
                self._at += 1
                self._take(_BLANK_LINES)
                alternatives.append([])
            elif (item := self._item(depth)) is not None:
                self._take(blank)
                while item != NOTHING and (repeat := self._take(_REPEAT)):
                    item = self._repeated(item, repeat)
                    self._take(blank)
                alternatives[-1].append(item)
            else:
                return " | ".join(" ".join(items) or NOTHING for items in alternatives)

    def _item(self, depth: int) -> str | None:
        if terminal := self._take(_TERMINAL):
            return self._terminal(terminal)
        if name := self._take(_NAME):
            return self._rule_for(name[0])
        if not self._text.startswith("(", self._at):
            return None
        if depth == DEEPEST_GRAMMAR:
            self._fail(f"at most {DEEPEST_GRAMMAR} parentheses within each other")
        self._at += 1
        self._take(_BLANK_LINES)
        group = self._alternatives(depth + 1)
        self._expect(")")
        return self._lark.rule(group)

    def _terminal(self, found: re.Match[str]) -> str:
        if found["string"] is not None:
            codes = map(_code, _CHARACTER.findall(found["string"]))
            return " ".join(self._set([(code, code)]) for code in codes) or NOTHING
        if found["set"]:
            pairs = _RANGE.findall(found["set"])
            ranges = [(_code(first), _code(last or first)) for first, last in pairs]
            return self._set(ranges, bool(found["inverse"]))
        if found[0] == ".":
            return self._set([], inverse=True)
        ids = found["ids"] or self._find_token(found["token"])
        if ids is None:
            raise ValueError(
                f"grammar names {found['token']}, which is not one token; put it in quotes"
            )
        if any(int(first) > int(last) for first, last in re.findall(r"(\d+)-(\d+)", str(ids))):
            self._at = found.start()
            self._fail("a rising range of ids")
        return f"<[{'^' * len(found['other'])}{ids}]>"

    def _set(self, ranges: list[tuple[int, int]], inverse: bool = False) -> str:
        listed = "".join(
            rf"\x{{{max(first, least):x}}}-\x{{{min(last, most):x}}}"
            for first, last in ranges
            for least, most in _CHARACTERS
            if max(first, least) <= min(last, most)
        )
        if inverse:
            return self._lark.character(rf"/[^\x00{listed}]/")
        return self._lark.character(f"/[{listed}]/" if listed else NEVER)

    def _repeated(self, item: str, repeat: re.Match[str]) -> str:
        counts = repeat[0]
        if repeat[1] is not None:
            least = int(repeat[1])
            most = int(repeat[3] or least) if repeat[3] or not repeat[2] else None
            if max(least, most or 0) > MOST_REPEATS or (most is not None and most < least):
                self._at = repeat.start()
                self._fail(f"a rising count of repetitions, at most {MOST_REPEATS},")
            if most == 0:
                return self._lark.rule(NOTHING)
            counts = f"{{{least},{most or ''}}}"
        return self._lark.rule(self._lark.rule(item) + counts)

    def _take(self, pattern: re.Pattern[str]) -> re.Match[str] | None:
        if match := pattern.match(self._text, self._at):
            self._at = match.end()
        return match

    def _expect(self, mark: str) -> None:
        if not self._text.startswith(mark, self._at):
            self._fail(repr(mark))
        self._at += len(mark)

    def _fail(self, wanted: str) -> NoReturn:
        line = self._text.count("\n", 0, self._at) + 1
        found = self._text[self._at : self._at + 20].partition("\n")[0]
        raise ValueError(
            f"grammar needs {wanted} in line {line}, "
            + (f"at {found!r}" if found else "at its end")
        )


def _code(character: str) -> int:
    if len(character) > 2:
        return int(character[2:], 16)
    return ord({r"\t": "\t", r"\r": "\r", r"\n": "\n"}.get(character, character[-1]))
