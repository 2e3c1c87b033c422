"""Stands in for a schema or a template that would take for ever."""

import threading
import time
from contextlib import contextmanager
from unittest.mock import patch

from ssd_local._deadline import check_cancellation

ENDLESS_STEPS = ["ReplyRules.grammar", "ReplyText.mismatch"]


@contextmanager
def never_ending(step):
    """That step goes on until it is cancelled. It gives an event that is set once it has begun."""
    has_begun = threading.Event()

    def work(*_):
        assert threading.current_thread() is not threading.main_thread(), "it ran on the loop"
        has_begun.set()
        for _ in range(3000):
            check_cancellation()
            time.sleep(0.01)
        raise AssertionError("it was not cancelled")

    with patch(f"ssd_local._text.reply.{step}", work):
        yield has_begun
