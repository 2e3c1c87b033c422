"""Has the model read what the next message will follow, while the user types it."""

from collections.abc import Iterator
from contextlib import suppress
from itertools import takewhile

from .._content import pictures_in
from .._errors import Error
from .._generation.reply import Reply
from .session import Session

_FEWEST_TOKENS = 64  # Fewer would be read in one short pass with the message.


def reading_ahead(session: Session, lines: Iterator[str]) -> Iterator[str]:
    """Passes the lines on. Reading stops when one arrives, and what was read stays cached."""
    while True:
        reading = _start(session)
        try:
            line = next(lines, None)
        finally:
            if reading is not None:
                with suppress(Error):  # The next message will meet the same error, and show it.
                    reading.close()
        if line is None:
            return
        yield line


def _start(session: Session) -> Reply | None:
    if session.unanswered is not None:  # The next line may retry that message, or replace it.
        return None
    with suppress(Error, ValueError):
        one, other = (session.seen_if_asked(text) for text in "Ab")
        if any(pictures_in(each["content"]) for each in one):  # Token ids cannot hold those.
            return session.generator.prefill(session.request(one))
        pairs = zip(session.encode(one), session.encode(other), strict=False)
        known = [token for token, _ in takewhile(lambda pair: pair[0] == pair[1], pairs)]
        if len(known) >= _FEWEST_TOKENS:
            mode = {"mode": session.options.get("mode")}
            return session.generator.prefill(session.generator.request(known, mode))
    return None
