"""A vocabulary's special tokens, and how text is kept from becoming one."""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any

from .._errors import PromptError
from .._limits import DEEPEST_MESSAGE
from .._native import core
from .._options.checks import to_utf8
from .spellings import pattern_of

_STAND_INS = range(0x20000, 0x2A6D7)  # rare, and printable, so that `repr` leaves them alone
_WHITE_SPACE = " \t\n\v\f\r"
_BRACKETED = re.compile(r"<.+>|\[.+]|\W\w+\W")
# Some vocabularies have tokens for these, as for any other common word.
_HTML = re.compile(
    r"</?(table|caption|thead|tbody|tfoot|t[rhd]|h[1-6]|blockquote|strong|em|[abiups]|su[bp]|code"
    r"|html|body|img|span|div|[uod]l|li|br|iframe|footer)>"
)


class Markers:
    """A control token has no text. A user-defined one has, and any text that spells it is it."""

    def __init__(self, vocabulary: core.Vocabulary) -> None:
        self._vocabulary = vocabulary
        special = [token for token in vocabulary.special_tokens() if token.spelling]
        self.controls = {token.spelling: token for token in special if token.is_control}
        self.ends_of_turn = [token.spelling for token in special if token.ends_turn]
        self.user_defined = [
            token.spelling
            for token in special
            if not token.is_control
            and _BRACKETED.fullmatch(token.spelling)
            and not _HTML.fullmatch(token.spelling)
        ]
        self._control_pattern = pattern_of(self.controls)
        self._starts: dict[tuple[bool, tuple[str, ...]], re.Pattern[str]] = {}

    def starts(self, user_defined: bool, spared: Collection[str]) -> re.Pattern[str]:
        """Matches the first character of each marker that `Disguise.hide` is to hide."""
        if (key := (user_defined, tuple(spared))) not in self._starts:
            spellings = [*self.controls, *self.user_defined * user_defined]
            hidden = (each for each in spellings if not any(each in text for text in spared))
            self._starts[key] = re.compile(f"(?={pattern_of(hidden).pattern}).", re.DOTALL)
        return self._starts[key]

    def tokenize(self, text: str, disguise: "Disguise") -> list[int]:
        # Even parts are text, and odd parts the template's own control tokens.
        parts = self._control_pattern.split(text)
        controls = [self.controls[spelling] for spelling in parts[1::2]]
        tokens: list[int] = []
        for before, part, after in zip(
            [None, *controls], parts[::2], [*controls, None], strict=True
        ):
            if before and before.strips_right:
                part = part.lstrip(_WHITE_SPACE)
            if after and after.strips_left:
                part = part.rstrip(_WHITE_SPACE)
            first, *others = (to_utf8(each, "a message") for each in disguise.reveal(part))
            tokens += self._vocabulary.tokenize(first, control_tokens=False)
            for other in others:
                tokens += self._pieces.tokenize(other)
            if after:
                tokens.append(after.token)
        return tokens

    @cached_property
    def _pieces(self) -> core.PieceIndex:
        """It adds no space before a text, as some tokenizers do."""
        return core.PieceIndex(self._vocabulary)


class Disguise:
    """Keeps markers from being recognised, by swapping their first characters."""

    def __init__(self, markers: Markers, *everything: Any) -> None:
        """`everything` is what the prompt will be made of."""
        self._markers = markers
        taken = set("".join(_strings_in(everything, depth=-1)))
        self._free = (char for char in map(chr, _STAND_INS) if char not in taken)
        self._stand_ins: dict[tuple[str, bool], str] = {}

    def hide(self, value: Any, user_defined: bool = False, spared: Collection[str] = ()) -> Any:
        """A copy with its control tokens hidden, but for those that are part of `spared` texts."""
        return self._hidden(value, self._markers.starts(user_defined, spared))

    def reveal(self, text: str) -> list[str]:
        """In parts, which break each user-defined marker so that no tokenizer sees it whole."""
        parts = [text]
        for (original, breaks), stand_in in self._stand_ins.items():
            if breaks:
                parts = [each for part in parts for each in re.split(f"(?<={stand_in})", part)]
            parts = [part.replace(stand_in, original) for part in parts]
        return parts

    def _hidden(self, value: Any, starts: re.Pattern[str]) -> Any:
        if isinstance(value, str):
            return starts.sub(self._stand_in, value)
        if isinstance(value, Mapping):
            return {
                self._hidden(key, starts) if isinstance(key, str) else key: self._hidden(
                    item, starts
                )
                for key, item in value.items()
            }
        if isinstance(value, Sequence):
            return [self._hidden(item, starts) for item in value]
        return value

    def _stand_in(self, match: re.Match[str]) -> str:
        key = match[0], match[1] not in self._markers.controls
        if key not in self._stand_ins:
            if (free := next(self._free, None)) is None:
                raise PromptError("The messages hold every rare Chinese character. Take some out.")
            self._stand_ins[key] = free
        return self._stand_ins[key]


def _strings_in(value: Any, depth: int) -> Iterator[str]:
    if depth > DEEPEST_MESSAGE:
        raise ValueError(
            f"a message, tool or template option is nested over {DEEPEST_MESSAGE} deep; flatten it"
        )
    if isinstance(value, str):
        yield value
    elif isinstance(value, Mapping | Sequence):
        for item in [*value, *value.values()] if isinstance(value, Mapping) else value:
            yield from _strings_in(item, depth + 1)
