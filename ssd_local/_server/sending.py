"""Sends a request's replies as they are made, or once they are whole."""

import time
from collections.abc import Iterator, Sequence

from starlette.responses import Response

from .._engine.stream import Stream
from .._errors import Error
from .errors import json_response, refusal_for
from .writers import Writer

_KEEP_ALIVE_SECONDS = 2.0


def whole_response(streams: Sequence[Stream], writer: Writer) -> Response:
    return json_response(writer.whole([stream._read_to_end() for stream in streams]))


def server_sent_events(streams: Sequence[Stream], writer: Writer) -> Iterator[str]:
    """One reply is sent after the other, while the engine works ahead on them all."""
    try:
        for stream in streams:
            if opening := "".join(writer.opening(stream._call.prompt_tokens)):
                yield opening
            yield from _events(stream, writer)
            assert stream.result is not None
            yield "".join(writer.closing(stream.result))
    except Error as error:  # too late for a status code, so it becomes an event
        yield "".join(writer.failure(refusal_for(error)))


def _events(stream: Stream, writer: Writer) -> Iterator[str]:
    due = time.monotonic() + _KEEP_ALIVE_SECONDS
    while not stream._ended:
        chunk = stream._poll(max(0, due - time.monotonic()))
        if chunk and (events := "".join(writer.events(chunk))):
            yield events
        elif time.monotonic() >= due:
            yield writer.keep_alive
        else:
            continue
        due = time.monotonic() + _KEEP_ALIVE_SECONDS
