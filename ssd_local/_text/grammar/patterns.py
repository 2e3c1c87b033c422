"""A schema's regular expressions: matching them within limits, and what a grammar can enforce."""

import json
import time
from functools import lru_cache

import regex
from llguidance import LLMatcher, regex_to_lark

from ..._deadline import check_cancellation
from ..._errors import quoted
from ..._limits import MOST_PATTERN_CHARACTERS, MOST_PATTERN_SECONDS

_SECONDS_FOR_A_SEARCH = 1e-4  # Only what a search takes beyond this counts against the limit.
_ESCAPE_OR_SET = r"\\.|\[\^?+]?+(?:\[:\^?\w+:]|\\.|[^]\\])*+]"
_PIECE = regex.compile(rf"{_ESCAPE_OR_SET}|\{{(?P<least>\d+)(?:,\d*)?}}|.", regex.DOTALL)
_LOOKAROUND = regex.compile(
    rf"(?P<kept>{_ESCAPE_OR_SET})|\(\?<?[=!](?P<body>(?:{_ESCAPE_OR_SET}|[^()]|\((?&body)\))*+)\)",
    regex.DOTALL,
)
_CODE_POINT = regex.compile(r"\\[ux]\{([0-9a-fA-F]{1,6})}|\\.")  # Python has no braces there.
# These change how the rest is read, and JSON Schema's dialect has none of them.
_COMMENT_OR_MODE = regex.compile(r"(?<!\\)(?:\\\\)*+\(\?(?:#|[a-zA-Z\d-]*[xV][a-zA-Z\d-]*[:)])")


class PatternError(ValueError):
    def __init__(self, pattern: str, fault: str) -> None:
        super().__init__(f"the pattern {quoted(pattern)} {fault}")


@lru_cache(maxsize=64)
def compiled(pattern: str) -> regex.Pattern[str]:
    """Raises `PatternError`."""
    if len(pattern) > MOST_PATTERN_CHARACTERS:
        raise PatternError(pattern, f"has over {MOST_PATTERN_CHARACTERS} characters")
    if _COMMENT_OR_MODE.search(pattern):
        raise PatternError(pattern, "has a comment or a flag that JSON Schema does not")
    if _unrolled_length(pattern) > MOST_PATTERN_CHARACTERS:
        raise PatternError(pattern, f"repeats itself to over {MOST_PATTERN_CHARACTERS} characters")
    spelt = _CODE_POINT.sub(lambda match: rf"\U{match[1]:0>8}" if match[1] else match[0], pattern)
    try:
        return regex.compile(spelt, cache_pattern=False)
    except (regex.error, ValueError, OverflowError, RecursionError) as error:
        raise PatternError(pattern, f"is wrong: {error}") from None


class Searcher:
    """Its searches share one limit of time, and do not hold the GIL."""

    def __init__(self) -> None:
        self._seconds_left = MOST_PATTERN_SECONDS

    def matches(self, pattern: str, text: str) -> bool:
        """Raises `PatternError` and `Cancelled`."""
        search = compiled(pattern).search
        self._seconds_left += _SECONDS_FOR_A_SEARCH
        # The module's timeout counts the time of all threads, so one that passes proves little.
        timeout = MOST_PATTERN_SECONDS / 30
        while self._seconds_left > 0:
            check_cancellation()
            began = time.thread_time()
            try:
                return bool(search(text, timeout=timeout, concurrent=True))
            except (TimeoutError, MemoryError):
                timeout *= 2
            finally:
                self._seconds_left -= time.thread_time() - began
        raise PatternError(pattern, f"takes too long on {quoted(text)}")


@lru_cache(maxsize=256)
def enforceable(pattern: str) -> str | None:
    """The pattern, or one that allows more for want of its lookarounds."""
    looser = _LOOKAROUND.sub(lambda match: match["kept"] or "", pattern)
    for candidate in dict.fromkeys([pattern, looser]):
        complaint = complaint_about({"type": "string", "pattern": candidate})
        if not complaint or "Unsatisfiable" in complaint:
            return candidate
    return None


def complaint_about(schema: dict[str, object]) -> str:
    """Why llguidance refuses the schema, or nothing if it takes it."""
    return LLMatcher.validate_grammar(f"start: %json {json.dumps(schema)}")


def as_terminal(pattern: str) -> str | None:
    """For text that is not in JSON's quotes. `None` if it has an anchor in its middle."""
    branches: list[list[str]] = [[]]
    depth = 0
    for piece in (match[0] for match in _PIECE.finditer(pattern)):
        depth += (piece == "(") - (piece == ")")
        if piece == "|" and not depth:
            branches.append([])
        else:
            branches[-1].append(piece)
    searches = []
    for pieces in branches:
        starts, ends = pieces[:1] == ["^"], pieces[-1:] == ["$"]
        middle = pieces[starts : len(pieces) - ends]
        if {"^", "$", r"\A", r"\z"} & set(middle):
            return None
        searches.append("(?s:.*)" * (not starts) + "".join(middle) + "(?s:.*)" * (not ends))
    return f"/(?:{regex_to_lark('|'.join(searches))})/"


def _unrolled_length(pattern: str) -> int:
    """The `regex` module compiles a copy of a part for each time that the part must occur."""
    groups, last = [0], 0
    for piece in _PIECE.finditer(pattern):
        if piece[0] == "(":
            groups.append(0)
        elif piece[0] == ")" and len(groups) > 1:
            last = groups.pop()
            groups[-1] += last
        elif piece[0] == "+" or piece["least"]:
            groups[-1] += last * int((piece["least"] or "1")[:20])
        else:
            last = 1
            groups[-1] += 1
    return sum(groups)
