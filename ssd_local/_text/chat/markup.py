"""The fixed text around a reply's parts. It may have slots, for what varies from call to call."""

from collections.abc import Iterable
from functools import lru_cache
from itertools import takewhile

import regex

from ..._options.chat import TOOL_NAME_CHARACTER

NAME, ID, INDEX, KEY = SLOTS = "\ue000\ue001\ue002\ue003"
TAG = regex.compile(rf"(?:<[^<>\s{SLOTS}]{{1,60}}>|\[/?[A-Z][A-Z_ ]{{1,30}}])")

_ATOM = regex.compile(rf"{TAG.pattern}|\w+|.", regex.DOTALL)
_FILLINGS = {
    NAME: f"(?P<name>{TOOL_NAME_CHARACTER}+)",
    ID: r"(?P<id>[\w-]+)",
    INDEX: r"\d+",
    KEY: "(?P<key>.+?)",
}


def atoms(text: str) -> list[str]:
    """Tags, words and single characters. Markup is only ever cut between them."""
    return _ATOM.findall(text)


def common_start(first: str, second: str) -> str:
    return "".join(_shared(atoms(first), atoms(second)))


def common_end(first: str, second: str) -> str:
    return "".join(_shared(atoms(first)[::-1], atoms(second)[::-1])[::-1])


def before_slots(markup: str) -> str:
    return "".join(takewhile(lambda character: character not in SLOTS, markup))


@lru_cache(maxsize=1024)
def loosely(markup: str) -> str:
    """A pattern for it that does not mind white space, and takes none at either end."""
    parts = (_FILLINGS.get(atom) or regex.escape(atom) for atom in atoms(markup) if atom.strip())
    return r"\s*".join(parts)


def any_of(markups: Iterable[str]) -> str:
    longest_first = sorted(dict.fromkeys(markups), key=len, reverse=True)
    return f"(?:{'|'.join(map(loosely, longest_first)) if longest_first else '(?!)'})"


@lru_cache(maxsize=256)
def after_space(*markups: str) -> regex.Pattern[str]:
    return regex.compile(rf"\s*{any_of(markups)}")


def _shared(first: list[str], second: list[str]) -> list[str]:
    pairs = takewhile(lambda pair: pair[0] == pair[1], zip(first, second, strict=False))
    return [atom for atom, _ in pairs]
