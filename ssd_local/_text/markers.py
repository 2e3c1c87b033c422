"""A vocabulary's special tokens, and how text is kept from becoming one."""

import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from functools import partial
from itertools import chain, islice, pairwise
from typing import Any

from .._content import Picture, Piece
from .._deadline import check_cancellation
from .._errors import PromptError, PromptTooLongError
from .._limits import DEEPEST_MESSAGE, MOST_MESSAGE_CHARACTERS, MOST_MESSAGE_VALUES
from .._native import core
from .._unicode import well_formed
from .spellings import pattern_of
from .tokenizer import Tokenizer

_STAND_INS = range(0x20000, 0x2A6D7)  # These are rare, and `repr` leaves them alone.
_WHITE_SPACE = " \t\n\v\f\r"
_BRACKETED = re.compile(r"<.+>|\[.+]|\W\w+\W")
# Some vocabularies have tokens for these, as for any other common word.
_HTML = re.compile(
    r"</?(table|caption|thead|tbody|tfoot|t[rhd]|h[1-6]|blockquote|strong|em|[abiups]|su[bp]|code"
    r"|html|body|img|span|div|[uod]l|li|br|iframe|footer)>"
)


class Markers:
    """A control token has no text. A user-defined one has, and any text that spells it is it."""

    def __init__(self, vocabulary: core.Vocabulary, tokenizer: Tokenizer) -> None:
        self._tokenizer = tokenizer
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
        self._starts: dict[object, re.Pattern[str]] = {}

    def starts(
        self, user_defined: bool, spared: Collection[str], also: Collection[str]
    ) -> re.Pattern[str]:
        """Matches the first character of each marker that `Disguise.hide` is to hide."""
        if (key := (user_defined, tuple(spared), tuple(also))) not in self._starts:
            spellings = [*self.controls, *self.user_defined * user_defined, *also]
            hidden = [each for each in spellings if not any(each in text for text in spared)]
            # A pattern that begins with a set of characters skips other text much faster.
            first = re.escape("".join({"<", *(each[0] for each in hidden)}))
            self._starts[key] = re.compile(f"[{first}](?<=(?={pattern_of(hidden).pattern})(?s:.))")
        return self._starts[key]

    def batches(self, text: str, disguise: "Disguise") -> Iterator[list[int]]:
        """The tokens of a template's output, a few at a time."""
        start, before = 0, None
        for match in chain(self._control_pattern.finditer(text), [None]):
            after = self.controls[match[0]] if match else None
            part = text[start : match.start() if match else None]
            if before and before.strips_right:
                part = part.lstrip(_WHITE_SPACE)
            if after and after.strips_left:
                part = part.rstrip(_WHITE_SPACE)
            pieces = (well_formed(piece).encode() for piece in disguise.reveal(part))
            yield from self._tokenizer.batches(next(pieces), control_tokens=False)
            for piece in pieces:
                yield from self._tokenizer.continuing_batches(piece)
            if match and after:
                yield [after.token]
                start, before = match.end(), after


class Disguise:
    """Keeps markers from being recognised, by swapping their first characters."""

    def __init__(self, markers: Markers, *everything: Any) -> None:
        """`everything` is what the prompt will be made of."""
        self._markers = markers
        strings = list(islice(_strings_in(everything, depth=-1), MOST_MESSAGE_VALUES + 1))
        if len(strings) > MOST_MESSAGE_VALUES or sum(map(len, strings)) > MOST_MESSAGE_CHARACTERS:
            raise PromptTooLongError(
                f"The messages and tools have over {MOST_MESSAGE_VALUES} values or "
                f"{MOST_MESSAGE_CHARACTERS} characters. Send less."
            )
        taken = set("".join(strings))
        self._free = (char for char in map(chr, _STAND_INS) if char not in taken)
        self._stand_ins: dict[tuple[str, bool], str] = {}
        self._pictures: dict[str, Picture] = {}

    def as_text(self, pieces: Iterable[Piece]) -> str:
        """Each picture becomes a character, so that it passes through any template."""
        return "".join(each if isinstance(each, str) else self._hold(each) for each in pieces)

    def as_pieces(self, text: str) -> list[Piece]:
        """Cuts a template's output at the pictures. It begins and ends with a text."""
        if any(char not in text for char in self._pictures):
            raise PromptError(
                "The chat template leaves out a picture. Send it in a user's message."
            )
        parts = re.split(f"([{''.join(self._pictures)}])", text) if self._pictures else [text]
        return [self._pictures.get(part, part) for part in parts]

    def hide(
        self,
        value: Any,
        user_defined: bool = False,
        spared: Collection[str] = (),
        also: Collection[str] = (),
    ) -> Any:
        """A copy with its control tokens hidden, but for those that are part of `spared` texts.

        The texts in `also` are hidden from the template only, and the tokenizer sees them whole.
        """
        starts = self._markers.starts(user_defined, spared, also)
        return self._hidden(value, partial(starts.sub, partial(self._stand_in, user_defined)))

    def reveal(self, text: str) -> Iterator[str]:
        """Cuts the text inside each user-defined marker, so that no tokenizer sees one whole."""
        breaking = "".join(each for (_, breaks), each in self._stand_ins.items() if breaks)
        ends = (match.end() for match in re.finditer(f"[{breaking}]", text)) if breaking else ()
        for start, end in pairwise(chain([0], ends, [len(text)])):
            part = text[start:end]
            for (original, _), stand_in in self._stand_ins.items():
                part = part.replace(stand_in, original)
            yield part

    def _hidden(self, value: Any, swap: Callable[[str], str]) -> Any:
        check_cancellation()
        if isinstance(value, str):
            return swap(well_formed(value))
        if isinstance(value, Mapping):
            return {
                self._hidden(key, swap) if isinstance(key, str) else key: self._hidden(item, swap)
                for key, item in value.items()
            }
        if isinstance(value, Sequence):
            return [self._hidden(item, swap) for item in value]
        return value

    def _stand_in(self, user_defined: bool, match: re.Match[str]) -> str:
        key = match[0], user_defined and match[1] not in self._markers.controls
        if key not in self._stand_ins:
            self._stand_ins[key] = self._take_free()
        return self._stand_ins[key]

    def _hold(self, picture: Picture) -> str:
        char = self._take_free()
        self._pictures[char] = picture
        return char

    def _take_free(self) -> str:
        if (free := next(self._free, None)) is None:
            raise PromptError("The messages hold every rare Chinese character. Take some out.")
        return free


def _strings_in(value: Any, depth: int) -> Iterator[str]:
    """With an empty one for each value that is no string, so that they can be counted."""
    if depth > DEEPEST_MESSAGE:
        raise ValueError(
            f"a message, tool or template option is nested over {DEEPEST_MESSAGE} deep; flatten it"
        )
    yield value if isinstance(value, str) else ""
    if isinstance(value, Mapping | Sequence) and not isinstance(value, str):
        for item in chain(value, value.values()) if isinstance(value, Mapping) else value:
            yield from _strings_in(item, depth + 1)
