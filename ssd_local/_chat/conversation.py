"""What was said, and how much of it the model still sees."""

from bisect import bisect_left
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

Message = Mapping[str, Any]

# Dropping old turns makes the model read the rest again, so drop enough to last for a while.
_FULLNESS_AFTER_FORGETTING = 0.6


@dataclass(frozen=True)
class Conversation:
    messages: tuple[Message, ...] = ()
    """All of them, as they are saved."""
    start: int = 0
    """Before this index, the model sees only system messages."""

    @property
    def seen(self) -> list[Message]:
        return [
            message
            for index, message in enumerate(self.messages)
            if index >= self.start or message["role"] == "system"
        ]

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
        return Conversation((*self.messages, message), self.start)

    def with_system(self, content: str) -> "Conversation":
        first = [{"role": "system", "content": content}] if content else []
        return Conversation((*first, *(each for each in self.messages if each["role"] != "system")))

    def before(self, index: int) -> "Conversation":
        return Conversation(self.messages[:index], self.start if self.start < index else 0)

    def fitted(self, count: Callable[[Sequence[Message]], float], limit: int) -> "Conversation":
        """Without the oldest turns, if it has over `limit` tokens. The last turn always stays."""
        if count(self.seen) <= limit:
            return self
        choices = [Conversation(self.messages, turn) for turn in self.turns if turn >= self.start]
        goal = limit * _FULLNESS_AFTER_FORGETTING
        first = bisect_left(choices, True, key=lambda choice: count(choice.seen) <= goal)
        return choices[min(first, len(choices) - 1)]
