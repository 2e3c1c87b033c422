from collections.abc import Callable

from ..._deadline import Deadline
from ..._limits import MOST_SCHEMA_SECONDS

_STEPS_BETWEEN_CHECKS = 100


class Budget:
    """Counts the steps of work on a schema. That bounds its memory, and gives the same verdict on
    any machine. A deadline stands behind it, for steps that are slow."""

    def __init__(self, steps: int, error: Callable[[], Exception]) -> None:
        self._left = self._next_check = steps
        self._error = error
        self.deadline = Deadline(MOST_SCHEMA_SECONDS, error)

    def spend(self, steps: int = 1) -> None:
        self._left -= steps
        if self._left < 0:
            raise self._error()
        if self._left <= self._next_check:
            self._next_check = self._left - _STEPS_BETWEEN_CHECKS
            self.deadline.check()
