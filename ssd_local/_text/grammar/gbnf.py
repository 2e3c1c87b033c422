"""Checks GBNF before llama.cpp sees it.

Its parser prints its complaints instead of returning them, and it runs out of memory on left
recursion that hides behind an empty rule.
"""

import re
from dataclasses import dataclass, field
from typing import NamedTuple, NoReturn

MOST_REPEATS = 2000
_DEEPEST = 200
_MOST_WAYS = 20_000

_ESCAPE = r"""\\(?:x[0-9a-fA-F]{2}|u[0-9a-fA-F]{4}|U[0-9a-fA-F]{8}|[trn\\"\[\]-])"""
_IDS = r"\d{1,9}(?:-\d{1,9})?"
_NAME = re.compile(r"[A-Za-z0-9-]+")
_BLANK = re.compile(r"(?:[ \t]|#[^\r\n]*)*+")
_BLANK_LINES = re.compile(r"(?:[ \t\r\n]|#[^\r\n]*)*+")
_TERMINAL = re.compile(
    rf"""
    "(?:{_ESCAPE}|[^"\\])*+" | \[\^?+(?:{_ESCAPE}|[^]\\])++] | \.
    | !?(?P<token><\[{_IDS}(?:,{_IDS})*]> | <(?!\[)[^>]*>)
    """,
    re.VERBOSE | re.ASCII,
)
_REPEAT = re.compile(r"[*+?]|\{ *(\d{1,9}) *(?:(,) *(\d{1,9})? *)?}", re.ASCII)


@dataclass(frozen=True)
class Grammar:
    text: str
    named_tokens: tuple[str, ...]
    """Such as `<think>` and `<[17]>`, which match a token and not its text."""


@dataclass
class _Item:
    rule: str | None
    optional: bool = False


@dataclass
class _Parser:
    text: str
    at: int = 0
    rules: dict[str, list[list[_Item]]] = field(default_factory=dict)
    named_tokens: list[str] = field(default_factory=list)
    symbols: set[str] = field(default_factory=set)
    """As llama.cpp counts them, for its limit on repetitions."""
    repeated: int = 0

    def parse(self) -> None:
        self._take(_BLANK_LINES)
        while self.at < len(self.text):
            name = self._take(_NAME) or self._fail("a rule's name")
            self.symbols.add(name[0])
            self._take(_BLANK)
            self._expect("::=")
            self._take(_BLANK_LINES)
            self.rules[name[0]] = self._alternatives(0)
            if self.text[self.at : self.at + 1] not in "\r\n":
                self._fail('a "string", a [set], a name or the end of the line')
            self._take(_BLANK_LINES)

    def _alternatives(self, depth: int) -> list[list[_Item]]:
        blank = _BLANK_LINES if depth else _BLANK
        alternatives: list[list[_Item]] = [[]]
        while True:
            if self.text.startswith("|", self.at):
                self.at += 1
                self._take(_BLANK_LINES)
                alternatives.append([])
                continue
            before = self._size()
            if (item := self._item(depth)) is None:
                return alternatives
            size = max(1, self._size() - before)
            self._take(blank)
            repeatable = not item.optional  # which an empty string is not
            while repeatable and (repeat := self._take(_REPEAT)):
                size = self._repeat(item, repeat, size)
                self._take(blank)
            alternatives[-1].append(item)

    def _item(self, depth: int) -> _Item | None:
        if terminal := self._take(_TERMINAL):
            if token := terminal["token"]:
                self.named_tokens.append(token)
                ranges = re.findall(r"(\d+)-(\d+)", token) if token[1] == "[" else []
                if any(int(first) > int(last) for first, last in ranges):
                    self.at = terminal.start()
                    self._fail("a rising range of ids")
            return _Item(None, optional=terminal[0] == '""')
        if name := self._take(_NAME):
            self.symbols.add(name[0])
            return _Item(name[0])
        if not self.text.startswith("(", self.at):
            return None
        if depth == _DEEPEST:
            self._fail(f"at most {_DEEPEST} parentheses within each other")
        group = f"({self.at})"
        self.symbols.add(group)
        self.at += 1
        self._take(_BLANK_LINES)
        self.rules[group] = self._alternatives(depth + 1)
        self._expect(")")
        return _Item(group)

    def _repeat(self, item: _Item, repeat: re.Match[str], size: int) -> int:
        most: int | None
        if repeat[1] is None:
            least, most = {"*": (0, None), "+": (1, None), "?": (0, 1)}[repeat[0]]
        else:
            least = int(repeat[1])
            most = int(repeat[3] or least) if repeat[3] or not repeat[2] else None
        size *= max(1, least, most or 0)
        if size > MOST_REPEATS or (most is not None and most < least):
            self.at = repeat.start()
            self._fail(f"a rising count of repetitions, at most {MOST_REPEATS} in all,")
        item.optional |= least == 0
        self.repeated += 1 if most is None else most - least
        return size

    def _size(self) -> int:
        return len(self.symbols) + self.repeated

    def _take(self, pattern: re.Pattern[str]) -> re.Match[str] | None:
        if match := pattern.match(self.text, self.at):
            self.at = match.end()
        return match

    def _expect(self, mark: str) -> None:
        if not self.text.startswith(mark, self.at):
            self._fail(repr(mark))
        self.at += len(mark)

    def _fail(self, wanted: str) -> NoReturn:
        line = self.text.count("\n", 0, self.at) + 1
        found = self.text[self.at : self.at + 20].partition("\n")[0]
        raise ValueError(
            f"grammar needs {wanted} in line {line}, "
            + (f"at {found!r}" if found else "at its end")
        )


def check_gbnf(text: str) -> Grammar:
    if "\0" in text:
        raise ValueError("grammar holds a NUL character; remove it")
    parser = _Parser(text)
    parser.parse()
    if undefined := sorted((parser.symbols | {"root"}) - parser.rules.keys()):
        raise ValueError(f"grammar has no rule {undefined[0]!r}; add {undefined[0]} ::= ...")
    _check_beginnings(parser.rules)
    return Grammar(text, tuple(parser.named_tokens))


class _Beginnings(NamedTuple):
    ways: int
    may_be_empty: bool


def _check_beginnings(rules: dict[str, list[list[_Item]]]) -> None:
    """A depth-first walk along the rules that can come first, as llama.cpp expands them all."""
    known: dict[str | None, _Beginnings] = {None: _Beginnings(1, False)}
    entered: list[str] = []

    def visit(name: str | None) -> _Beginnings:
        if name is None or name in known:
            return known[name]
        if name in entered:
            culprit = next(rule for rule in entered[entered.index(name) :] if rule[0] != "(")
            raise ValueError(
                f"grammar rule {culprit!r} can begin with itself; rewrite it without left recursion"
            )
        if len(entered) == _DEEPEST:
            raise ValueError(f"grammar has a chain of over {_DEEPEST} rules; shorten it")
        entered.append(name)
        count, empty = 0, False
        for alternative in rules[name]:
            for item in alternative:
                ways, may_be_empty = visit(item.rule)
                count += ways
                if not (may_be_empty or item.optional):
                    break
            else:
                empty = True
        if count > _MOST_WAYS:
            raise ValueError(f"grammar has a rule with over {_MOST_WAYS} beginnings; simplify it")
        known[entered.pop()] = _Beginnings(count, empty)
        return known[name]

    for name in rules:
        visit(name)
