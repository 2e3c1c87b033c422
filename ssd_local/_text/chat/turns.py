"""Puts messages into an order that a template takes, and changes nothing that it takes already.

Each repair is made where the fault is, so the prompt before it stays the same, and stays cached.
"""

from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import Any

from ..._deadline import check_cancellation
from .dialect import THINKING_FIELDS, Dialect
from .turn_probes import INSTRUCTIONS, Kind, TurnProbes, kind_of

Copy = dict[str, Any]

_FILLERS = {"user": "...", "assistant": "OK.", "tool": "(no result)"}
# These hold shapes, in the letters of `Kind`. An empty one stands for a conversation's start.
_SHORTEST_ENDING_IN = {"": "", "U": "U", "A": "UA", "C": "UC", "R": "UCR"}
_BEFORE_THE_REPLY = {"": "U", "U": "", "A": "U", "C": "R", "R": ""}
_USUAL_PAIRS = {"U", "UA", "UC", "AU", "RA", "RC"}
_WITH_AN_EMPTY = {"U": "UAu", "A": "UaU", "R": "UCr"}


def arranged(messages: list[Copy], dialect: Dialect, with_tools: bool, asks: bool) -> list[Copy]:
    """With `asks`, the assistant's turn must be able to follow."""
    probes = TurnProbes(dialect, with_tools)
    kinds = list(map(kind_of, messages))
    keeps_system = dialect.keeps_system_message or kinds[-1:] == [Kind.USER]
    turns = _Turns(dialect, probes, takes_system=dialect.has_system_role and keeps_system)
    last_answer = max((at for at, kind in enumerate(kinds) if kind is Kind.ANSWER), default=0)
    lacks_a_user = Kind.USER not in kinds and Kind.OTHER not in kinds
    at = 0
    while at < len(messages):
        if lacks_a_user and kinds[at] not in INSTRUCTIONS:
            lacks_a_user = False
            if not probes.takes("A"):
                turns.add(_filler("user"))
        end = at + 1
        if kinds[at] is Kind.CALL:
            while end < len(messages) and kinds[end] not in (Kind.CALL, Kind.ANSWER):
                end += 1
            turns.add_calls(messages[at], messages[at + 1 : end], is_answered=at < last_answer)
        else:
            turns.add(messages[at])
        at = end
    return turns.finished(asks)


def in_users_name(result: Copy) -> Copy:
    return {"role": "user", "content": f"<tool_response>\n{result['content']}\n</tool_response>"}


class _Turns:
    """Before it adds a message in an unusual place, it tries a short conversation like this one."""

    def __init__(self, dialect: Dialect, probes: TurnProbes, takes_system: bool) -> None:
        self._dialect = dialect
        self._probes = probes
        self._takes = probes.takes
        self._takes_system = takes_system
        self._groups: list[list[Copy]] = []
        """The messages of each will become one."""
        self._opening = ""
        """The kind of the first message, if that gives instructions."""
        self._speaker = ""
        """The kind of the last message that gives none."""
        self._instructions = ""
        """The kinds of the last two messages since then."""
        self._calls: list[Copy] = []
        self._results = 0
        """Of those calls, which are the assistant's latest."""
        self._opens_as_user = False
        """So far there are only instructions in the user's name, which the user's text joins."""

    def add(self, message: Copy) -> None:
        check_cancellation()
        kind = kind_of(message)
        if kind in INSTRUCTIONS:
            self._add_instructions(message, kind)
        elif kind is Kind.OTHER:
            self._groups.append([message])
        elif self._can_follow(kind) and not (kind is Kind.USER and self._opens_as_user):
            self._groups.append([])
            self._join(message)
        elif kind is Kind.RESULT:
            self.add(in_users_name(message))
        elif self._last_kind + kind in ("UU", "AA", "AC"):
            self._join(message)
        else:
            self._add_filler()
            self.add(message)

    def add_calls(self, message: Copy, following: Sequence[Copy], is_answered: bool) -> None:
        """`following` are the messages up to the assistant's next. Some are the results."""
        dialect, calls = self._dialect, message["tool_calls"]
        bare = {"role": "assistant", "content": ""} | dialect.blank_thinking
        field = dialect.thinking_field or ""
        # Some templates drop the text beside a call, and some only once the answer has come.
        takes_text = self._takes("UXRAU" if is_answered else "UXR")
        if message["content"] and not takes_text:
            self.add({key: each for key, each in message.items() if key != "tool_calls"})
            message = bare | {"tool_calls": calls}
        elif message.get(field) and not dialect.takes_text_with_thinking_and_calls:
            thinking = "\n\n".join(filter(None, (message[field], message["content"])))
            message = message | {field: thinking, "content": ""}
        if self._speaker == Kind.ANSWER and not (takes_text or self._can_follow(Kind.CALL)):
            self._add_filler()

        if len(calls) > 1 and not self._takes("UPRR", "UPRRAU"):
            results, following = _results_of(calls, following)
            for index, (call, result) in enumerate(zip(calls, results, strict=True)):
                self.add((bare if index else message) | {"tool_calls": [call]})
                if result is not None:
                    self.add(result)
        else:
            self.add(message)
        for each in self._in_order(following):
            self.add(each)

    def finished(self, asks: bool) -> list[Copy]:
        missing = _BEFORE_THE_REPLY[self._speaker] if self._last_kind != Kind.OTHER else ""
        if asks and missing and not self._takes(self._shape) and self._takes(self._shape + missing):
            self._add_filler()
        return [self._with_text(_merged(group)) for group in self._groups]

    @property
    def _shape(self) -> str:
        is_shown = self._dialect.keeps_system_message or not self._speaker
        opening = self._opening * is_shown
        return opening + _SHORTEST_ENDING_IN[self._speaker] + self._instructions

    @property
    def _last_kind(self) -> str:
        if self._groups and kind_of(self._groups[-1][0]) is Kind.OTHER:
            return Kind.OTHER
        return self._instructions[-1:] or self._speaker or self._opening

    def _can_follow(self, kind: Kind) -> bool:
        if self._speaker + kind in _USUAL_PAIRS:
            return True
        if kind is Kind.RESULT and self._results < len(self._calls) and self._last_kind in "CR":
            return self._takes("UCR")
        shape = self._shape + kind
        shape += _BEFORE_THE_REPLY[self._speaker if kind in INSTRUCTIONS else kind]
        return self._takes(shape, shape + "AU")

    def _join(self, message: Copy) -> None:
        self._groups[-1].append(message)
        self._speaker, self._instructions, self._opens_as_user = kind_of(message), "", False
        if message["role"] == "assistant":
            self._calls, self._results = message.get("tool_calls", []), 0
        self._results += self._speaker == Kind.RESULT

    def _add_instructions(self, message: Copy, kind: Kind) -> None:
        is_first = not self._groups
        if is_first and self._takes_system and (kind is Kind.SYSTEM or self._can_follow(kind)):
            self._groups.append([message])
            self._opening = kind
        elif not is_first and self._can_follow(kind) and self._stays_cached(kind):
            self._groups.append([message])
            self._instructions = self._instructions[-1:] + kind
        elif kind is Kind.DEVELOPER:
            self.add(message | {"role": "system"})
        elif self._last_kind in INSTRUCTIONS or self._must_join_the_result():
            self._groups[-1].append(message)
        else:
            opens_as_user = is_first or self._opens_as_user
            self.add(message | {"role": "user"})
            self._opens_as_user = opens_as_user

    def _stays_cached(self, kind: Kind) -> bool:
        """Some templates drop their own opening, for a system message that is anywhere."""
        before = self._shape if self._speaker == Kind.RESULT else self._opening + Kind.USER
        return not self._speaker or self._probes.only_adds(before, kind)

    def _must_join_the_result(self) -> bool:
        """A user's message ends the turn, and many templates then drop that turn's thinking."""
        if self._last_kind != Kind.RESULT:
            return False
        return not (self._can_follow(Kind.USER) and self._stays_cached(Kind.USER))

    def _add_filler(self) -> None:
        """It stands for whoever should have spoken next."""
        if self._speaker == Kind.CALL:
            for call in self._calls:
                name = call["function"]["name"]
                self.add(_filler("tool") | {"tool_call_id": call.get("id", ""), "name": name})
        elif self._speaker in (Kind.USER, Kind.RESULT):
            self.add(_filler("assistant") | self._dialect.blank_thinking)
        else:
            self.add(_filler("user"))

    def _in_order(self, following: Sequence[Copy]) -> Sequence[Copy]:
        """The results come first, unless the template takes what is between them and the calls."""
        runs = "".join(kind for kind, _ in groupby(map(kind_of, following)))
        between = set(runs.rpartition(Kind.RESULT)[0]) - {Kind.RESULT, Kind.OTHER}
        if all(self._takes(f"UC{kind}R", f"UPR{kind}R") for kind in between):
            return following
        return sorted(following, key=lambda message: message["role"] != "tool")

    def _with_text(self, message: Copy) -> Copy:
        """Some templates refuse an empty message."""
        shape, refuses = _WITH_AN_EMPTY.get(kind_of(message)), self._probes.refuses
        if not message["content"] and shape and refuses(shape) and not refuses(shape.upper()):
            return message | _filler(message["role"])
        return message


def _filler(role: str) -> Copy:
    return {"role": role, "content": _FILLERS[role]}


def _results_of(
    calls: list[Copy], messages: Sequence[Copy]
) -> tuple[list[Copy | None], list[Copy]]:
    """Each call's result, by its id or else in order, and the messages that are left."""
    results = [at for at, each in enumerate(messages) if each["role"] == "tool"]
    by_id = {str(messages[at].get("tool_call_id")): at for at in reversed(results)}
    matched = [by_id.pop(call.get("id", ""), None) for call in calls]
    spare = iter(sorted(set(results).difference(matched)))
    places = [next(spare, None) if at is None else at for at in matched]
    left = sorted(set(range(len(messages))).difference(places))
    return [None if at is None else messages[at] for at in places], [messages[at] for at in left]


def _merged(group: list[Copy]) -> Copy:
    """Only the last of them can have calls."""

    def texts(key: str) -> Iterator[str]:
        return (text for each in group if isinstance(text := each.get(key), str) and text)

    keys = (key for key in ("content", *THINKING_FIELDS) if any(texts(key)))
    return group[-1] | group[0] | {key: "\n\n".join(texts(key)) for key in keys}
