"""Sends a reply as it is made, or once it is whole."""

import dataclasses
import json
import time
from collections.abc import AsyncIterator

from .._engine.async_stream import AsyncStream
from .._errors import Error
from .._openai.responses import Json
from .._result import Result
from .errors import refusal_for
from .requests import CompletionRequest

_KEEP_ALIVE_SECONDS = 2.0


async def whole_response(stream: AsyncStream, completion: CompletionRequest) -> Json:
    async for _ in stream:
        pass
    assert stream.result is not None
    answer = completion.response.whole(stream.result)
    if message := answer["choices"][0].get("message"):
        message["refusal"] = None  # OpenAI's shape has it, and llama-cpp-python's does not
    return _with_statistics(answer, stream.result)


async def server_sent_events(
    stream: AsyncStream, completion: CompletionRequest
) -> AsyncIterator[str]:
    def data(body: Json) -> str:
        return _data({"usage": None} | body if completion.wants_usage else body)

    response = completion.response
    for opening in response.opening():
        yield data(opening)
    try:
        due = time.monotonic() + _KEEP_ALIVE_SECONDS
        while not stream._ended:
            await stream._await_output(max(0, due - time.monotonic()))
            if (chunk := stream._take()) and (event := response.event(chunk)):
                yield data(event)
            elif time.monotonic() >= due:
                yield ": keep-alive\n\n"
            else:
                continue
            due = time.monotonic() + _KEEP_ALIVE_SECONDS
        assert stream.result is not None
        yield data(_with_statistics(response.closing(stream.result), stream.result))
        if completion.wants_usage:
            yield data(_with_statistics(response.usage(stream.result), stream.result))
        yield "data: [DONE]\n\n"
    except Error as error:  # too late for a status code, so it becomes an event
        yield _data(refusal_for(error).body)


def _with_statistics(body: Json, result: Result) -> Json:
    if "usage" in body:
        cached = result.stats.cached_prompt_tokens
        body["usage"]["prompt_tokens_details"] = {"cached_tokens": cached}
    return body | {"ssd_local": {"seed": result.seed, **dataclasses.asdict(result.stats)}}


def _data(body: Json) -> str:
    return f"data: {json.dumps(body)}\n\n"
