"""Sends a request's replies as they are made, or once they are whole."""

import time
from collections.abc import Iterator, Sequence

from starlette.responses import Response

from .._errors import Error
from .._generation.reply import Reply
from .errors import json_response, refusal_for
from .writers import Writer

_KEEP_ALIVE_SECONDS = 2.0


def whole_response(replies: Sequence[Reply], writer: Writer) -> Response:
    return json_response(writer.whole([reply.read_to_end() for reply in replies]))


def server_sent_events(replies: Sequence[Reply], writer: Writer) -> Iterator[str]:
    """One reply is sent after the other, while the engine works ahead on them all."""
    try:
        for reply in replies:
            if opening := "".join(writer.opening(reply.prompt_tokens)):
                yield opening
            yield from _events(reply, writer)
            assert reply.result is not None
            yield "".join(writer.closing(reply.result))
    except Error as error:  # It is too late for a status code, so this becomes an event.
        yield "".join(writer.failure(refusal_for(error)))


def _events(reply: Reply, writer: Writer) -> Iterator[str]:
    due = time.monotonic() + _KEEP_ALIVE_SECONDS
    while not reply.ended:
        chunk = reply.poll(max(0, due - time.monotonic()))
        if chunk and (events := "".join(writer.events(chunk))):
            yield events
        elif time.monotonic() >= due:
            yield writer.keep_alive
        else:
            continue
        due = time.monotonic() + _KEEP_ALIVE_SECONDS
