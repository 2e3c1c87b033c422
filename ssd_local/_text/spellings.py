"""Finds the spellings of tokens in a text."""

import re
from collections.abc import Iterable
from itertools import groupby
from os.path import commonprefix

_DEEPEST_TRIE = 16  # The compiler of patterns recurses for each level.


def pattern_of(spellings: Iterable[str]) -> re.Pattern[str]:
    """Its one group is the longest that fits. As a trie, it is fast for thousands of them."""
    return re.compile(f"({_trie(sorted(set(spellings)), _DEEPEST_TRIE) or '(?!)'})")


def _trie(spellings: list[str], depth: int) -> str:
    """They are sorted, so that going backwards tries each before any that it begins with."""
    if depth == 0 or len(spellings) < 2:
        return "|".join(map(re.escape, reversed(spellings)))
    branches = []
    for _, group in groupby(spellings, key=lambda spelling: spelling[:1]):
        start = commonprefix(alike := list(group))  # noqa: RUF071
        rest = _trie([each.removeprefix(start) for each in alike], depth - 1)
        branches.append(re.escape(start) + (f"(?:{rest})" if rest else ""))
    return "|".join(reversed(branches))
