"""Learns which orders of messages a template takes, without losing or moving any."""

from enum import StrEnum
from typing import Any

from .dialect import Dialect
from .probes import IDS, KEYS, probe_tools
from .template import Message


class Kind(StrEnum):
    """Of a message. A string of these letters is the shape of a conversation."""

    SYSTEM = "S"
    DEVELOPER = "D"
    USER = "U"
    ANSWER = "A"
    CALL = "C"
    RESULT = "R"
    OTHER = "?"
    # Only probes tell the rest from those above.
    CALL_WITH_TEXT = "X"
    TWO_CALLS = "P"
    EMPTY_USER = "u"
    EMPTY_ANSWER = "a"
    EMPTY_RESULT = "r"


INSTRUCTIONS = (Kind.SYSTEM, Kind.DEVELOPER)

_KINDS = {
    "system": Kind.SYSTEM,
    "developer": Kind.DEVELOPER,
    "user": Kind.USER,
    "assistant": Kind.ANSWER,
    "tool": Kind.RESULT,
}
_ROLES = {kind.value: role for role, kind in _KINDS.items()}


def kind_of(message: Message) -> Kind:
    kind = _KINDS.get(message["role"], Kind.OTHER)
    return Kind.CALL if kind is Kind.ANSWER and message.get("tool_calls") else kind


class TurnProbes:
    def __init__(self, dialect: Dialect, with_tools: bool) -> None:
        self._dialect = dialect
        self._with_tools = with_tools
        self._rendered = dialect.rendered_shapes[with_tools]

    def takes(self, *shapes: str) -> bool:
        """Whether every text shows, and in order. A first system message may go anywhere."""
        for shape in shapes:
            text, marks = self._render(shape)
            places = [text.find(mark) for mark in marks]
            in_order = places[shape.startswith(INSTRUCTIONS) :]
            if not text or -1 in places or in_order != sorted(in_order):
                return False
        return True

    def refuses(self, shape: str) -> bool:
        return not self._render(shape)[0]

    def only_adds(self, shape: str, more: str) -> bool:
        """Whether the first messages are written the same once `more` follow them."""
        text, marks = self._render(shape)
        return self._render(shape + more)[0].startswith(text.partition(marks[-1])[0])

    def _render(self, shape: str) -> tuple[str, list[str]]:
        if shape not in self._rendered:
            messages, marks = self._made_up(shape)
            variables: dict[str, Any] = {"tools": probe_tools()} if self._with_tools else {}
            self._rendered[shape] = self._dialect.probe.render(*messages, **variables), marks
        return self._rendered[shape]

    def _made_up(self, shape: str) -> tuple[list[Message], list[str]]:
        """The messages, and the texts that must show."""
        dialect, marks = self._dialect, list[str]()
        messages: list[Message] = []
        unanswered: list[tuple[str, str]] = []

        def mark() -> str:
            marks.append(f"Qtext{len(marks)}Q")
            return marks[-1]

        for index, kind in enumerate(shape):
            message: dict[str, Any]
            if kind in (Kind.CALL, Kind.CALL_WITH_TEXT, Kind.TWO_CALLS):
                content = mark() if kind == Kind.CALL_WITH_TEXT else ""
                arguments = [{KEYS[0]: mark()} for _ in range(1 + (kind == Kind.TWO_CALLS))]
                message = dialect.calling(*arguments) | {"content": content}
                for number, call in enumerate(message["tool_calls"]):
                    call["id"] = f"qcall{index:02}{number:02}"
                unanswered = [(c["id"], c["function"]["name"]) for c in message["tool_calls"]]
                if dialect.thinking_field and not content:
                    message[dialect.thinking_field] = "Qthinking"
            else:
                message = {
                    "role": _ROLES[kind.upper()],
                    "content": mark() if kind.isupper() else "",
                }
            if message["role"] == "tool":
                id, name = unanswered.pop(0) if unanswered else (IDS[0], None)
                message |= {"tool_call_id": id} | ({"name": name} if name else {})
            elif message["role"] == "assistant":
                message = dialect.blank_thinking | message
            messages.append(message)
        return messages, marks
