"""Bounds the time of the work that a request brings, and lets its caller cancel that work."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_cancellation: ContextVar[threading.Event | None] = ContextVar("cancellation", default=None)


class Cancelled(BaseException):
    """The caller no longer wants the result. As with asyncio's, `except Exception` lets it by."""


@contextmanager
def cancelled_by(event: threading.Event) -> Iterator[None]:
    """Once another thread sets `event`, the next check in this block raises `Cancelled`."""
    token = _cancellation.set(event)
    try:
        yield
    finally:
        _cancellation.reset(token)


def check_cancellation() -> None:
    if (event := _cancellation.get()) is not None and event.is_set():
        raise Cancelled


class Deadline:
    """Work whose length a stranger's input decides calls `check` between its steps."""

    def __init__(self, seconds: float, error: Callable[[], BaseException]) -> None:
        self._end = time.monotonic() + seconds
        self._error = error

    @property
    def seconds_left(self) -> float:
        return max(0.0, self._end - time.monotonic())

    def check(self) -> None:
        check_cancellation()
        if time.monotonic() >= self._end:
            raise self._error()
