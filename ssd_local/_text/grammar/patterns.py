"""A schema's regular expressions, as far as llguidance can enforce them."""

import json
from functools import lru_cache

import regex
from llguidance import LLMatcher, regex_to_lark

from ..._errors import quoted

_INSIDE = r"\\.|\[(?:\\.|[^]\\])*+]"  # an escape, or a set
_LOOKAROUND = regex.compile(
    rf"(?P<kept>{_INSIDE})|\(\?<?[=!](?P<body>(?:{_INSIDE}|[^()]|\((?&body)\))*+)\)", regex.DOTALL
)
_ANCHORED = regex.compile(rf"(\^?)((?:{_INSIDE}|[^$^])*+)(\$?)", regex.DOTALL)


@lru_cache(maxsize=256)
def enforceable_pattern(pattern: str) -> str | None:
    """The pattern, or one that allows more for want of its lookarounds. Raises `TypeError`."""
    looser = _LOOKAROUND.sub(lambda match: match["kept"] or "", pattern)
    for candidate in dict.fromkeys([pattern, looser]):
        schema = json.dumps({"type": "string", "pattern": candidate})
        if not LLMatcher.validate_grammar(f"start: %json {schema}"):
            return candidate
    try:
        regex.compile(pattern)
    except regex.error as error:
        raise TypeError(f"the pattern {quoted(pattern)} is wrong: {error}") from None
    return None


def as_terminal(pattern: str) -> str | None:
    """For text that is not in JSON's quotes. `None` if it has an anchor in its middle."""
    if not (parts := _ANCHORED.fullmatch(pattern)):
        return None
    before, after = ("" if anchor else "(?s:.*)" for anchor in (parts[1], parts[3]))
    return f"/{before}(?:{regex_to_lark(parts[2])}){after}/"
