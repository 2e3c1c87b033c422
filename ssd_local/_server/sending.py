"""Sends a reply as it is made, or once it is whole."""

import time
from collections.abc import AsyncIterator

from .._engine.async_stream import AsyncStream
from .._errors import Error
from .._openai.responses import Json
from .errors import refusal_for
from .writers import Writer

_KEEP_ALIVE_SECONDS = 2.0


async def whole_response(stream: AsyncStream, writer: Writer) -> Json:
    async for _ in stream:
        pass
    assert stream.result is not None
    return writer.whole(stream.result)


async def server_sent_events(stream: AsyncStream, writer: Writer) -> AsyncIterator[str]:
    if opening := "".join(writer.opening(stream._prompt_tokens)):
        yield opening
    try:
        due = time.monotonic() + _KEEP_ALIVE_SECONDS
        while not stream._ended:
            await stream._await_output(max(0, due - time.monotonic()))
            if (chunk := stream._take()) and (events := "".join(writer.events(chunk))):
                yield events
            elif time.monotonic() >= due:
                yield writer.keep_alive
            else:
                continue
            due = time.monotonic() + _KEEP_ALIVE_SECONDS
        assert stream.result is not None
        yield "".join(writer.closing(stream.result))
    except Error as error:  # too late for a status code, so it becomes an event
        yield "".join(writer.failure(refusal_for(error)))
