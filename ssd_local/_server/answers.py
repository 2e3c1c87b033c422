"""Sends a reply as it is made, or once it is whole."""

import dataclasses
import json
import time
from collections.abc import AsyncIterator

from .._async_stream import AsyncStream
from .._errors import Error
from .._openai.replies import Json
from .._result import Result
from .errors import RefusalError
from .orders import Order

_KEEP_ALIVE_SECONDS = 2.0


async def whole_answer(stream: AsyncStream, order: Order) -> Json:
    async for _ in stream:
        pass
    assert stream.result is not None
    answer = order.reply.whole(stream.result)
    if message := answer["choices"][0].get("message"):
        message["refusal"] = None  # OpenAI's shape has it, and llama-cpp-python's does not
    return _with_statistics(answer, stream.result)


async def server_sent_events(stream: AsyncStream, order: Order) -> AsyncIterator[str]:
    def data(body: Json) -> str:
        return _data({"usage": None} | body if order.wants_usage else body)

    reply = order.reply
    for opening in reply.opening():
        yield data(opening)
    try:
        due = time.monotonic() + _KEEP_ALIVE_SECONDS
        while stream.result is None:
            await stream._await_news(max(0, due - time.monotonic()))
            if (chunk := stream._take()) and (event := reply.event(chunk)):
                yield data(event)
            elif time.monotonic() >= due:
                yield ": keep-alive\n\n"
            else:
                continue
            due = time.monotonic() + _KEEP_ALIVE_SECONDS
        yield data(_with_statistics(reply.closing(stream.result), stream.result))
        if order.wants_usage:
            yield data(_with_statistics(reply.usage(stream.result), stream.result))
        yield "data: [DONE]\n\n"
    except Error as error:  # the status has long been sent
        yield _data(RefusalError(500, str(error)).body)


def _with_statistics(body: Json, result: Result) -> Json:
    if "usage" in body:
        cached = result.stats.cached_prompt_tokens
        body["usage"]["prompt_tokens_details"] = {"cached_tokens": cached}
    return body | {"ssd_local": {"seed": result.seed, **dataclasses.asdict(result.stats)}}


def _data(body: Json) -> str:
    return f"data: {json.dumps(body)}\n\n"
