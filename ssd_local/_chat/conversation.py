"""What was said, and how much of it the model still sees."""

from bisect import bisect_left
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from .._content import Picture, Piece, pictures_in, text_in
from .._text.attachments import with_attachments

Message = Mapping[str, Any]

ATTACHED = "attached_characters"
"""The key under which a message has the length of each attached text that its own begins with."""


def user_message(attachments: Sequence[Piece], text: str) -> Message:
    """A file that was attached twice goes in once."""
    attachments = list(dict.fromkeys(attachments))
    message = {"role": "user", "content": with_attachments(attachments, text)}
    lengths = [len(each) for each in attachments if not isinstance(each, Picture)]
    return {**message, ATTACHED: lengths} if lengths else message


def split_attachments(message: Message) -> tuple[list[Piece], str]:
    """The reverse of `user_message`. Lengths that no longer match the content are ignored."""
    pictures, text = pictures_in(message["content"]), text_in(message["content"])
    attachments: list[Piece] = [*pictures]
    rest, lengths = text, message.get(ATTACHED)
    for length in lengths if isinstance(lengths, list) else ():
        if not isinstance(length, int) or rest[length : length + 2] != "\n\n":
            return [*pictures], text
        attachments.append(rest[:length])
        rest = rest[length + 2 :]
    return attachments, rest


def unmarked(message: Message) -> Message:
    return {key: value for key, value in message.items() if key != ATTACHED}


@dataclass(frozen=True)
class Conversation:
    messages: tuple[Message, ...] = ()
    """All of them, as they are saved."""
    start: int = 0
    """Before this index, the model sees only system messages."""
    carried: tuple[Piece, ...] = ()
    """Attachments from before `start`. The model sees them with the message at `start`."""

    @property
    def seen(self) -> list[Message]:
        seen = [each for each in self.messages[: self.start] if each["role"] == "system"]
        later = [unmarked(each) for each in self.messages[self.start :]]
        if self.carried:
            later[0] = {**later[0], "content": with_attachments(self.carried, later[0]["content"])}
        return seen + later

    @property
    def system(self) -> str:
        return "\n\n".join(each["content"] for each in self.messages if each["role"] == "system")

    @property
    def turns(self) -> list[int]:
        """The index of each of the user's messages."""
        return [index for index, each in enumerate(self.messages) if each["role"] == "user"]

    @property
    def forgotten_turns(self) -> int:
        return bisect_left(self.turns, self.start)

    def plus(self, message: Message) -> "Conversation":
        return Conversation((*self.messages, message), self.start, self.carried)

    def with_system(self, content: str) -> "Conversation":
        first = [{"role": "system", "content": content}] if content else []
        return Conversation((*first, *(each for each in self.messages if each["role"] != "system")))

    def before(self, index: int) -> "Conversation":
        if self.start < index:
            return Conversation(self.messages[:index], self.start, self.carried)
        return Conversation(self.messages[:index])
