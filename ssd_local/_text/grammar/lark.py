"""Writes a grammar in llguidance's dialect of Lark.

Its lexer is greedy and never goes back: a terminal ends only at a byte that no terminal in
progress can take. A lazy terminal ends at its first match, and ends all the others with it.
"""

import json
from collections.abc import Collection, Iterable, Mapping
from itertools import chain, count

from ..._deadline import Deadline
from ..._limits import MOST_COMPILE_SECONDS, MOST_LARK_CHARACTERS, MOST_TERMINALS
from ..spellings import pattern_of

ANY_TEXT = "/(?s:.*)/"
SOME_TEXT = "/(?s:.+)/"
ANY_SPACE = r"/[ \t\r\n]*/"
SPACE = r"/[ \t\r\n]/{0,4}"
NOTHING = '""'
NEVER = r"/[^\s\S]/"


def quoted_text(text: str) -> str:
    return json.dumps(text, ensure_ascii=False).replace("\x7f", r"\u007f")


def either(choices: Iterable[str]) -> str:
    return f"({' | '.join(dict.fromkeys(choices)) or NEVER})"


def separated(item: str, separator: str, least: int, most: int | None) -> str:
    """From `least` to `most` of `item`, with `separator` between them."""
    if most == 0:
        return NOTHING
    further = f"({separator} {item}){{{max(0, least - 1)},{most - 1 if most else ''}}}"
    return f"({item} {further * (most != 1)})" + "?" * (least == 0)


class Lark:
    """Each method returns an expression. `controls` has the ids of control tokens by spelling.

    They raise `ValueError` once the grammar is too large for llguidance to compile in good time.
    """

    def __init__(self, controls: Mapping[str, int]) -> None:
        self._controls = controls
        self._lines: list[str] = []
        self._names: dict[tuple[str, str], str] = {}
        self._numbers = count()
        self._terminals: set[str] = set()
        self._size = 0
        self._deadline = Deadline(MOST_COMPILE_SECONDS, _too_large)

    def text(self, start: str) -> str:
        return "\n".join([f"start: {start}", *self._lines, ""])

    def rule(self, body: str) -> str:
        return self._named("rule{}", "", body)

    def terminal(self, body: str) -> str:
        self._count_terminal(body)
        return self._named("TERMINAL{}", "", body)

    def character(self, body: str) -> str:
        """As a rule, since llguidance makes a symbol for each mention of a terminal."""
        self._count_terminal(body)
        return self.rule(body)

    def lazy(self, body: str) -> str:
        return self._named("lazy{}", "[lazy]", body)

    def define(self, name: str, body: str) -> None:
        """For a rule that is named before it is written, as a recursive one must be."""
        self._size += len(name) + len(body)
        if self._size > MOST_LARK_CHARACTERS:
            raise _too_large()
        self._lines.append(f"{name}: {body}")

    def new_name(self) -> str:
        return f"named{next(self._numbers)}"

    def literal(self, text: str) -> str:
        """A control token's spelling stands for that token.

        Each character is a terminal, or the lexer could follow a longer literal to a dead end.
        """
        pieces = ([each] if each in self._controls else each for each in self._pieces(text))
        return " ".join(map(self._piece, chain.from_iterable(pieces))) or NOTHING

    def after_open_terminal(self, text: str) -> str:
        """A literal that follows a terminal whose end the lexer may not foresee, such as a range.

        llguidance panics if a control token is all that can follow, so a space may come first.
        """
        begins_with_control = any(piece in self._controls for piece in self._pieces(text)[:1])
        return '" "? ' * begins_with_control + self.literal(text)

    def up_to(self, marker: str, before: str = ANY_TEXT) -> str:
        """A match of the terminal `before`, and then `marker`, as tokens or spelt out."""
        spelt = self.lazy(f"{before} {quoted_text(marker)}")
        pieces = self._pieces(marker)
        if not any(piece in self._controls for piece in pieces):
            return spelt
        lead = "" if pieces[0] in self._controls else quoted_text(pieces.pop(0))
        *middle, last = pieces
        end = self._piece(last) if last in self._controls else self.lazy(quoted_text(last))
        parts = [self.terminal(f"{before} {lead}"), *map(self._piece, middle), end]
        return self.rule(f"{spelt} | {' '.join(parts)}")

    def controls_but(self, markers: Collection[str]) -> str:
        """Any run of texts that each end in a control token, other than a marker's last piece."""
        last_pieces = {self._pieces(marker)[-1] for marker in markers}
        ranges: list[list[int]] = []
        for token in sorted(id for name, id in self._controls.items() if name not in last_pieces):
            if ranges and ranges[-1][1] == token - 1:
                ranges[-1][1] = token
            else:
                ranges.append([token, token])
        listed = ",".join(f"{first}-{last}" for first, last in ranges)
        return self.rule(f"({SOME_TEXT}? <[{listed}]>)*") if ranges else NOTHING

    def _count_terminal(self, body: str) -> None:
        """llguidance compares each terminal with all the others."""
        self._terminals.add(body)
        if len(self._terminals) > MOST_TERMINALS:
            raise ValueError(
                f"the grammar, schema or tools have over {MOST_TERMINALS} different characters, "
                "keys and ranges; simplify them"
            )

    def _pieces(self, text: str) -> list[str]:
        present = pattern_of(name for name in self._controls if name in text)
        return [piece for piece in present.split(text) if piece]

    def _piece(self, piece: str) -> str:
        is_control = piece in self._controls
        return self.character(f"<[{self._controls[piece]}]>" if is_control else quoted_text(piece))

    def _named(self, pattern: str, attributes: str, body: str) -> str:
        self._deadline.check()
        if (pattern, body) not in self._names:
            name = self._names[pattern, body] = pattern.format(len(self._names))
            self.define(name + attributes, body)
        return self._names[pattern, body]


def _too_large() -> ValueError:
    return ValueError("the grammar, schema or tools are too large to enforce; simplify them")
