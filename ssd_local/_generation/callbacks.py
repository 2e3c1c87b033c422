"""Runs a caller's logits processors and stopping criteria beside a reply."""

import contextvars
import threading
import weakref
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from .._errors import quoted
from .._native import core

Logits = NDArray[np.float32]
LogitsProcessor = Callable[[NDArray[np.intc], Logits], Logits]
StoppingCriterion = Callable[[NDArray[np.intc], Logits], bool]

_POLL_SECONDS = 0.05


class Callbacks(NamedTuple):
    processors: tuple[LogitsProcessor, ...] = ()
    criteria: tuple[StoppingCriterion, ...] = ()

    @classmethod
    def of(cls, logits_processor: object, stopping_criteria: object) -> Self:
        return cls(
            _functions(logits_processor, "logits_processor"),
            _functions(stopping_criteria, "stopping_criteria"),
        )

    def apply(self, history: NDArray[np.intc], logits: Logits) -> Logits | None:
        """Returns the logits to draw from, or `None` if the reply is to end here."""
        changed = logits.copy()
        for processor in self.processors:
            changed = np.asarray(processor(history, changed), np.float32)
            if changed.shape != logits.shape:
                raise ValueError(f"a logits_processor must return all {len(logits)} scores")
        if self.processors and not np.isfinite(changed.max()):
            raise ValueError("a logits_processor must leave a finite score, and no NaN or +inf")
        verdicts = [criterion(history, logits) for criterion in self.criteria]
        return None if any(verdicts) else changed


def _functions(given: object, name: str) -> tuple[Any, ...]:
    listed = tuple(given) if isinstance(given, Iterable) else () if given is None else (given,)
    if not all(map(callable, listed)):
        raise ValueError(f"{name} must be a list of functions, not {quoted(given)}")
    return listed


class CallbackThread:
    """The reader cannot make the calls: one that has stopped reading would hold up the engine."""

    def __init__(self, callbacks: Callbacks) -> None:
        self._callbacks = callbacks
        self.mailbox = core.CallbackMailbox()
        self.error: BaseException | None = None

    def serve(self, reply: core.ReplyThread) -> None:
        arguments = self._run, weakref.ref(reply)  # A reply that is dropped must still stop.
        threading.Thread(target=contextvars.copy_context().run, args=arguments, daemon=True).start()

    def _run(self, reply: "weakref.ref[core.ReplyThread]") -> None:
        while not getattr(reply(), "ended", True):
            if call := self.mailbox.next(_POLL_SECONDS):
                try:
                    self.mailbox.answer(self._callbacks.apply(call.history, call.logits))
                except BaseException as error:
                    self.error = error
                    self.mailbox.answer(None)
