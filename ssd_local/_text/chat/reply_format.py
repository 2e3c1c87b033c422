"""How a model marks its thinking, its answer and its calls."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from itertools import accumulate
from typing import Any, NamedTuple

from .arguments import ArgumentSyntax
from .markup import NAME, TAG, atoms, before_slots


class Section(NamedTuple):
    opening: str = ""
    closing: str = ""


@dataclass(frozen=True)
class CallSyntax:
    """Calls are: opening, head, arguments, tail, then separator, head and so on, then closing.

    Where there is a choice, the first is what the template writes.
    """

    openings: tuple[str, ...]
    heads: tuple[str, ...]
    arguments: ArgumentSyntax
    tails: tuple[str, ...]
    separator: str | None
    """`None` if a turn has only one call."""
    closing: str = ""

    def write(self, calls: Iterable[tuple[str, Mapping[str, Any]]]) -> str:
        """From names and arguments, for a template that does not do it."""
        written = (
            self.heads[0].replace(NAME, name) + self.arguments.write(arguments) + self.tails[0]
            for name, arguments in calls
        )
        return self.openings[0] + (self.separator or "").join(written) + self.closing


class Trigger(NamedTuple):
    """Once a reply has `text`, a call has begun."""

    text: str
    lead: str
    """The call's opening and head, which begin with `text`."""
    only_first: bool
    """It is too ordinary to mean a call in the middle of an answer."""


@dataclass(frozen=True)
class ReplyFormat:
    thinking: Section | None = None
    answer: Section = field(default_factory=Section)
    calls: CallSyntax | None = None
    asides: tuple[str, ...] = ()
    """Other openings of text for the user."""

    @property
    def sections(self) -> list[str]:
        """The markup of all but calls."""
        every = [*(self.thinking or ()), *self.answer, *self.asides]
        return [markup.strip() for markup in every if markup.strip()]

    def markup(self) -> list[str]:
        if (calls := self.calls) is None:
            return self.sections
        own = [*calls.openings, *calls.heads, *calls.tails, calls.separator or "", calls.closing]
        return self.sections + own + calls.arguments.markup()

    def triggers(self, names: Collection[str]) -> list[Trigger]:
        if self.calls is None or not names:
            return []
        found = []
        for lead in (start + head for start in self.calls.openings for head in self.calls.heads):
            lead = lead.lstrip()
            fixed = before_slots(lead)
            if tagged := self._shortest_unmistakable(fixed):
                found.append(Trigger(tagged, lead, only_first=False))
            elif lead[len(fixed)] == NAME:
                only_first = fixed[:1] in ("", "{")
                for name in names:
                    shortest = min((each for each in names if name.startswith(each)), key=len)
                    found.append(Trigger(fixed + shortest, lead, only_first))
        return list(dict.fromkeys(found))

    def _shortest_unmistakable(self, fixed: str) -> str | None:
        for start in accumulate(atoms(fixed)):
            is_shared = any(start.rstrip() in markup for markup in self.sections)
            if TAG.search(start) and not is_shared:
                return start
        return None
