"""Counts the steps that a template takes, and the memory that it keeps."""

import sys
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from itertools import chain
from typing import Any, TypeVar

from jinja2 import Undefined
from jinja2.utils import Namespace

from ...._deadline import Deadline
from ...._errors import PromptError
from ...._limits import (
    MOST_TEMPLATE_BYTES,
    MOST_TEMPLATE_SECONDS,
    MOST_TEMPLATE_STEPS,
    MOST_TEMPLATE_VALUE_CHARACTERS,
)

Value = TypeVar("Value")

ITEM_SIZE = 8
"""What each item adds to the size of a list or a dict, in characters."""

_STEPS_FOR_ANY_INPUT = 100_000
_STEPS_FOR_A_CHARACTER = 100
_CHARACTERS_IN_A_STEP = 1024
_STEPS_BETWEEN_CHECKS = 256
_BYTES_BETWEEN_COUNTS = 1 << 20
_BYTES_OF_AN_ENTRY = 100
_SCALARS = (int, float, Undefined)

_deadline: ContextVar[Deadline | None] = ContextVar("template deadline", default=None)
_budget: ContextVar["Budget"] = ContextVar("template budget")
current_budget = _budget.get


class TemplateLimitError(PromptError):
    """Unlike another failure, it is no reason to try the template with other messages."""

    def __str__(self) -> str:
        return (
            f"The chat template was stopped: {self.args[0]}. Shorten the conversation if it is "
            "very long, or give another template as chat_template (--chat-template)."
        )


class Budget:
    """Of one rendering. An operation is paid for before it runs, as it cannot be interrupted."""

    def __init__(self, deadline: Deadline, given: object) -> None:
        """The steps that are allowed grow with what the template is `given`."""
        self._deadline = deadline
        self._steps = self._next_check = 0
        self._most_steps = MOST_TEMPLATE_STEPS
        self._held: dict[int, object] = {}
        self._bytes = 0
        self._next_count = _BYTES_BETWEEN_COUNTS
        allowed = _STEPS_FOR_ANY_INPUT + _STEPS_FOR_A_CHARACTER * self.weigh(given)
        self._most_steps = min(allowed, MOST_TEMPLATE_STEPS)

    def step(self, count: int = 1) -> None:
        self._steps += count
        if self._steps >= self._next_check:
            self._check()

    def check_time(self) -> None:
        self._deadline.check()

    def pay(self, size: int) -> int:
        """For an operation that reads or writes so many characters."""
        if size > MOST_TEMPLATE_VALUE_CHARACTERS:
            raise _too_large()
        self._steps += 1 + size // _CHARACTERS_IN_A_STEP
        if self._steps >= self._next_check:
            self._check()
        return size

    def weigh(self, value: object) -> int:
        """Pays for reading all of it. A part counts as often as it occurs, as it would in print."""
        return self.pay(len(value) if type(value) is str else self._size(value))

    def hold(self, value: Value) -> Value:
        """Counts a new value's memory, for as long as the template can reach it."""
        self._held[id(value)] = value
        self._bytes += sys.getsizeof(value) + _BYTES_OF_AN_ENTRY
        if self._bytes > self._next_count:
            self._count_again()
        return value

    def hold_all(self, value: Value) -> Value:
        """For one whose items may be new too."""
        if isinstance(value, (list, tuple)):
            self.step(len(value))
            for item in value:
                self.hold(item)
        return self.hold(value)

    def _check(self) -> None:
        self._next_check = self._steps + _STEPS_BETWEEN_CHECKS
        self._deadline.check()
        if self._steps > self._most_steps:
            raise TemplateLimitError(f"it takes over {self._most_steps} steps")

    def _count_again(self) -> None:
        held = self._held
        for key in reversed(list(held)):  # A list is released before the items that it keeps alive.
            if sys.getrefcount(held[key]) <= 2:  # These two are the dict's and the argument's.
                del held[key]
        self._bytes = sum(map(sys.getsizeof, held.values())) + _BYTES_OF_AN_ENTRY * len(held)
        if self._bytes > MOST_TEMPLATE_BYTES:
            raise TemplateLimitError(f"it needs over {MOST_TEMPLATE_BYTES >> 20} MiB of memory")
        self._next_count = self._bytes * 3 // 2 + _BYTES_BETWEEN_COUNTS

    def _size(self, value: Any) -> int:
        if isinstance(value, str):
            return len(value)
        if value is None or isinstance(value, _SCALARS):
            return len(repr(value))
        if isinstance(value, Namespace):
            value = value._Namespace__attrs
        if not isinstance(value, Collection):
            # A loop or a macro leads to other values, which a filter could reach unweighed.
            if type(value).__module__.startswith("jinja2"):
                raise TypeError(f"a {type(value).__name__} cannot be used as data")
            return len(repr(value))
        self.step(len(value))
        size = 0
        for item in chain(value, value.values()) if isinstance(value, Mapping) else value:
            size += ITEM_SIZE + (len(item) if type(item) is str else self._size(item))
            if size > MOST_TEMPLATE_VALUE_CHARACTERS:
                raise _too_large()
        return size


@contextmanager
def time_limit() -> Iterator[Deadline]:
    """All that templates do within the outermost of these blocks shares one deadline."""
    deadline = _deadline.get() or Deadline(
        MOST_TEMPLATE_SECONDS,
        lambda: TemplateLimitError(f"it takes over {MOST_TEMPLATE_SECONDS} seconds"),
    )
    token = _deadline.set(deadline)
    try:
        yield deadline
    finally:
        _deadline.reset(token)


@contextmanager
def spending(given: object) -> Iterator[None]:
    """A template is only compiled or rendered within this block."""
    with time_limit() as deadline:
        token = _budget.set(Budget(deadline, given))
        try:
            yield
        finally:
            _budget.reset(token)


def join(pieces: Iterable[str]) -> str:
    """It takes no more of them once they are too long together."""
    budget, taken, size = current_budget(), [], 0
    for piece in pieces:
        if (size := size + len(piece)) > MOST_TEMPLATE_VALUE_CHARACTERS:
            raise _too_large()
        taken.append(piece)
    budget.pay(size)
    return budget.hold("".join(taken))


def _too_large() -> TemplateLimitError:
    return TemplateLimitError(
        f"a value would have over {MOST_TEMPLATE_VALUE_CHARACTERS} characters"
    )
