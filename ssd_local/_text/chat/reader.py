"""Splits a reply, as it comes, into its thinking, its answer and its calls."""

from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from enum import Enum, auto
from functools import partial
from typing import Any, NamedTuple

import regex

from ..grammar.schema import Schema
from .arguments import UnreadableError
from .markup import TAG, after_space, any_of
from .reply_format import ReplyFormat, Section

_LONG_ARGUMENTS = 64  # in characters; shorter ones come whole
# An unfinished call is read again once it has grown by this factor, so the work stays linear.
_GROWTH = 1.03


class Place(Enum):
    """Where in its turn the model is."""

    START = auto()
    THINKING = auto()
    THOUGHT = auto()
    """It has thought, or may not, and has not begun to answer."""
    ANSWER = auto()


class WrittenCall(NamedTuple):
    name: str
    arguments: dict[str, Any]
    id: str | None


@dataclass
class Parts:
    text: str = ""
    reasoning: str = ""
    calls: list[WrittenCall] = field(default_factory=list)
    unfinished_call: WrittenCall | None = None
    """A long one that follows those, as far as it is written."""


def markers_of(
    format: ReplyFormat, tools: Collection[str], *, inline: bool, is_data: bool
) -> tuple[dict[str, list[str]], dict[str, list[str]]]:
    """Those that count at the start and those that count in the answer, by what they begin."""
    thinking, triggers = format.thinking or Section(), format.triggers(tools)
    section_ends = [format.answer.closing] if TAG.search(format.answer.closing) else []
    anywhere = [each.text for each in triggers if not each.only_first]
    at_start = {
        "thinking": [thinking.opening],
        "answer": [format.answer.opening, *format.asides],
        "end": [thinking.closing * (not inline), *section_ends],
        "call": [each.text for each in triggers],
    }
    return at_start, {"end": section_ends, "call": [] if is_data else anywhere}


class ReplyReader:
    """It holds back whatever may yet turn out to be markup, so pieces of any size read the same."""

    def __init__(
        self,
        format: ReplyFormat,
        place: Place = Place.START,
        tools: Mapping[str, Schema] | None = None,
        *,
        inline: bool = False,
        is_data: bool = False,
    ) -> None:
        """With `inline`, thinking stays in the text. With `is_data`, the answer has no markup."""
        self._format = format
        self._thinking = format.thinking or Section()
        self._tools = tools or {}
        self._inline = inline
        at_start, in_answer = markers_of(format, self._tools, inline=inline, is_data=is_data)
        self._at_start = _markers(**at_start)
        self._in_answer = _markers(**in_answer)
        self._in_thinking = _markers(end=[self._thinking.closing])

        self._unread = ""
        self._space = ""  # held, in case markup follows
        self._follows_markup = False
        self._tried = 0  # so much of what is unread was no whole call
        self._shown = 0  # and so much of it was read as an unfinished one
        self._parts = Parts()
        steps = {Place.THINKING: self._read_thinking, Place.ANSWER: self._read_answer}
        self._step: Callable[[], bool] = steps.get(place, self._read_start)
        self._has_thought = False
        self._ended = False

    @property
    def is_thinking(self) -> bool:
        return self._step == self._read_thinking

    @property
    def is_calling(self) -> bool:
        return self._step in (self._read_first_call, self._read_further_calls)

    def add(self, text: str) -> Parts:
        self._unread += text
        while self._unread and self._step():
            pass
        parts, self._parts = self._parts, Parts()
        return parts

    def finish(self, is_cut: bool) -> Parts:
        """A call that was cut short is left out. One that the model got wrong becomes text."""
        self._ended = True
        parts = self.add("")
        if self._step == self._read_first_call and not is_cut:
            parts.text += self._space + self._unread
        elif self._step in (self._read_start, self._read_answer) and not self._follows_markup:
            parts.text += self._space + self._unread * self._unread.isspace()
        return parts

    # Each of these returns whether it got any further.

    def _read_start(self) -> bool:
        at = len(self._unread) - len(self._unread.lstrip())
        match = self._at_start.match(self._unread, at, partial=True)
        if at == len(self._unread) or (match and match.partial and not self._is_text(match)):
            return False
        if match and not match.partial:
            return self._enter(match)
        if self._follows_markup:  # an indentation is the answer's own
            indentation = self._unread[:at].rpartition("\n")[2]
            self._unread = indentation * (indentation != " ") + self._unread[at:]
        self._follows_markup, self._step = False, self._read_answer
        return True

    def _read_answer(self) -> bool:
        text, match = self._up_to(self._in_answer)
        if text:
            self._parts.text += self._spaced(text, holds=bool(self._in_answer.groups))
            self._follows_markup &= text.isspace()
        return match is not None and self._enter(match)

    def _read_thinking(self) -> bool:
        text, match = self._up_to(self._in_thinking)
        if self._inline:
            self._parts.text += text + (match[0] if match else "")
        elif text := text if self._has_thought else text.lstrip():
            self._parts.reasoning += self._spaced(text, holds=True)
            self._has_thought = True
        if match:
            self._unread, self._space = self._unread[match.end() - match.start() :], ""
            self._follows_markup, self._step = not self._inline, self._read_start
        return match is not None

    def _read_first_call(self) -> bool:
        assert self._format.calls is not None
        return self._read_call(self._format.calls.openings)

    def _read_further_calls(self) -> bool:
        calls = self._format.calls
        assert calls is not None
        if self._read_call((calls.separator or "",)):
            return True
        if calls.closing and (end := after_space(calls.closing).match(self._unread)):
            self._unread = self._unread[end.end() :]
        else:
            starts = ((calls.separator or "") + head for head in calls.heads)
            if after_space(calls.closing or "\0", *starts).match(self._unread, partial=True):
                return False
        self._step = self._read_start if self._format.answer.opening else self._read_answer
        return True

    def _read_call(self, openings: tuple[str, ...]) -> bool:
        calls, text = self._format.calls, self._unread
        assert calls is not None
        # Parsing anew after every piece would be slow for long arguments.
        new, self._tried = text[self._tried :], len(text)
        may_end = any(mark in new for tail in calls.tails for mark in tail.strip()[-1:] or "})")
        has_grown = len(text) > self._shown * _GROWTH
        if not (may_end or has_grown):
            return False
        leads = (opening + head for opening in openings for head in calls.heads)
        if not (head := after_space(*leads).match(text)):
            return False
        name, id = head["name"], head.groupdict().get("id")
        read = partial(calls.arguments.read, text, head.end(), self._tools.get(name))
        with suppress(UnreadableError, RecursionError):
            if may_end:
                arguments, at = read()
                if tail := after_space(*calls.tails).match(text, at):
                    # A long call may have been shown, under an id of ours, before its own came.
                    if id is None and at - head.end() <= _LONG_ARGUMENTS:
                        id = tail.groupdict().get("id")
                    self._parts.calls.append(WrittenCall(name, arguments, id))
                    self._unread = text[tail.end() if tail[0].strip() else at :]
                    self._follows_markup, self._step = True, self._read_further_calls
                    self._tried = self._shown = 0
                    return True
        with suppress(UnreadableError, RecursionError):
            if has_grown:
                self._shown = len(text)
                arguments, at = read(is_open=True)
                if at - head.end() > _LONG_ARGUMENTS:
                    self._parts.unfinished_call = WrittenCall(name, arguments, id)
        return False

    def _enter(self, marker: regex.Match[str]) -> bool:
        """`marker` is the first that is unread, but for white space."""
        if marker.lastgroup == "call":
            self._step, self._tried = self._read_first_call, 0
            return True
        before, _, self._unread = self._unread.partition(marker[0])
        self._follows_markup = True
        if marker.lastgroup == "thinking":
            self._parts.text += (before + marker[0]) * self._inline
            self._step = self._read_thinking
        else:
            self._step = self._read_answer if marker.lastgroup == "answer" else self._read_start
        return True

    def _up_to(self, markers: regex.Pattern[str]) -> tuple[str, regex.Match[str] | None]:
        """Takes the text before the next marker, or before what may become one."""
        match = markers.search(self._unread, partial=True) if markers.groups else None
        if match and match.partial and self._is_text(match):
            match = None
        at = match.start() if match else len(self._unread)
        text, self._unread = self._unread[:at], self._unread[at:]
        return text, match if match and not match.partial else None

    def _is_text(self, start: regex.Match[str]) -> bool:
        """At the end, the start of a marker is only markup if it has a whole tag."""
        return self._ended and not TAG.search(start[0])

    def _spaced(self, text: str, holds: bool) -> str:
        whole = self._space + text
        kept = whole.rstrip() if holds else whole
        self._space = whole[len(kept) :]
        return kept


def _markers(**kinds: list[str]) -> regex.Pattern[str]:
    given = {kind: [each for each in markups if each.strip()] for kind, markups in kinds.items()}
    groups = [f"(?P<{kind}>{any_of(markups)})" for kind, markups in given.items() if markups]
    return regex.compile("|".join(groups) or "(?!)")
