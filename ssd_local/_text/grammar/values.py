"""GBNF for the strings and numbers that llama-cpp-python's converter gets wrong or leaves free."""

import math
import re
from collections.abc import Iterator, Mapping
from functools import cache, lru_cache
from typing import Any

from .gbnf import MOST_REPEATS

BOUNDS = ("minimum", "exclusiveMinimum", "maximum", "exclusiveMaximum")
CHARACTER = r"""[^"\\\x00-\x1F] | "\\" (["\\/bfnrt] | "u" [0-9a-fA-F]{4})"""

_LARGEST = 10**19 - 1
_QUOTE = r'"\""'
_PATTERN_PART = re.compile(
    r"""
    (?P<same>[|)*+?] | \{\d+(?:,\d*)?}) | (?P<group>\((?:\?:|(?!\?))) | (?P<anchor>[$^])
    | \[\^?]?(?:\\.|[^]\\])*] | \\x.. | \\u.... | \\. | .
    """,
    re.VERBOSE | re.DOTALL,
)


class UnsupportedError(ValueError):
    pass


def repeated(rule: str, least: int, most: int | None) -> str:
    if max(least, most or 0) >= MOST_REPEATS:
        raise UnsupportedError(f"a length or count of {MOST_REPEATS} or more")
    return "" if most == 0 else f"{rule}{{{least},{'' if most is None else most}}}"


def in_quotes(rule: str) -> str:
    return f"{_QUOTE} ({rule}) {_QUOTE} space"


def matching(pattern: str) -> str:
    """Strings that match the whole pattern, and need no escapes."""
    re.compile(pattern)
    parts = []
    for part in _PATTERN_PART.finditer(pattern):
        if not part["anchor"]:
            parts.append(part["same"] or ("(" if part["group"] else _characters(part[0])))
    return in_quotes(" ".join(parts))


def bounded_number(schema: Mapping[str, Any]) -> str:
    given = {name: schema[name] for name in BOUNDS if name in schema}
    floors = [value for name, value in given.items() if name in BOUNDS[:2]]
    ceilings = [value for name, value in given.items() if name in BOUNDS[2:]]
    low, high = max([-_LARGEST, *floors]), min([_LARGEST, *ceilings])
    first = math.ceil(low) + (low == given.get("exclusiveMinimum") == math.ceil(low))
    last = math.floor(high) - (high == given.get("exclusiveMaximum") == math.floor(high))

    whole = [*_naturals(max(first, 0), last), *_negated(_naturals(max(-last, 1), -first))]
    if schema["type"] == "number":
        if low != int(low) or high != int(high):
            raise UnsupportedError("a bound that is not a whole number")
        low, high = int(low), int(high)
        # The whole parts of the numbers that lie strictly between two integers.
        stems = [*_naturals(max(low, 0), high - 1), *_negated(_naturals(max(-high, 0), -low - 1))]
        whole = [f'{rule} ("." "0"{{1,2}})?' for rule in whole]
        whole += [f'{rule} "." [0-9]{{0,7}} [1-9] "0"?' for rule in stems]
    if not whole:
        raise UnsupportedError("bounds with no number between them")
    return f"({' | '.join(whole)}) space"


def _naturals(low: int, high: int) -> Iterator[str]:
    """Covers the range with blocks such as 1[2-9][0-9]."""
    while low <= high:
        step = 1
        while low and low % (10 * step) == 0 and low + 10 * step - 1 <= high:
            step *= 10
        lead, first = divmod(low // step, 10)
        last = min(9, first + (high - low + 1) // step - 1)
        yield f'"{lead or ""}" [{first}-{last}]' + " [0-9]" * (len(str(step)) - 1)
        low += (last - first + 1) * step


def _negated(rules: Iterator[str]) -> list[str]:
    return [f'"-" {rule}' for rule in rules]


@lru_cache(maxsize=256)
def _characters(atom: str) -> str:
    try:
        runs = re.compile(f"(?:{atom})+", re.ASCII)
        found = [run for span in _plain_spans() for run in runs.findall(span) if run]
    except re.error:  # it looks around, or back to a group
        found = []
    if not found:
        raise UnsupportedError(f"{atom!r} in a pattern")
    return "[" + "".join(rf"\u{ord(run[0]):04X}-\u{ord(run[-1]):04X}" for run in found) + "]"


@cache
def _plain_spans() -> list[str]:
    """The basic plane, less surrogates and what JSON must escape."""
    spans = ((0x20, 0x22), (0x23, 0x5C), (0x5D, 0xD800), (0xE000, 0x10000))
    return ["".join(map(chr, range(*span))) for span in spans]
