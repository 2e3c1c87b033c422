"""Takes a request from its body to its response."""

import asyncio
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import AsyncExitStack, suppress
from typing import Any, TypeVar

from fastapi import Request, Response
from fastapi.responses import StreamingResponse
from starlette.requests import ClientDisconnect

from .._engine.async_stream import AsyncStream
from .._engine.engine import Engine
from .._errors import Error
from .._openai.responses import Json
from .._options import FOR_MESSAGES
from .errors import RefusalError, json_response, refusing_bad_input
from .log import log_answer, log_reply
from .requests import CompletionRequest, Served, fields_of
from .sending import server_sent_events, whole_response

Parsed = TypeVar("Parsed")
Parser = Callable[[Json, Served], Parsed]

_UPLOAD_SECONDS = 60


class Service:
    def __init__(
        self,
        engine: Engine,
        model: str,
        defaults: Mapping[str, Any],
        max_queue: int,
        max_body_bytes: int,
    ) -> None:
        """`model` is the name that clients see. `defaults` fill in what a request leaves out."""
        self.engine = engine
        self.model = model
        self.requests = 0
        """Those being answered, and those that wait. The engine keeps them in order."""
        self._defaults = defaults
        self._max_queue = max_queue
        self._most_requests = engine.parallel + max_queue
        self._max_body_bytes = max_body_bytes

    async def admit(self) -> AsyncIterator[AsyncExitStack]:
        """Holds a place, and what is put on the stack, until the response has been sent."""
        if self.requests >= self._most_requests:
            raise RefusalError(
                429,
                f"The queue of {self._max_queue} is full. Try again soon, or raise --max-queue.",
                "queue_full",
                {"Retry-After": "1"},
            )
        self.requests += 1
        try:
            async with AsyncExitStack() as stack:
                yield stack
        finally:
            self.requests -= 1

    async def reply(
        self, request: Request, parse: Parser[CompletionRequest], stack: AsyncExitStack
    ) -> Response:
        def start(fields: Json, served: Served) -> tuple[CompletionRequest, AsyncStream]:
            completion = parse(fields, served)
            return completion, self.engine.astream(completion.prompt, **completion.options)

        completion, stream = await self._read(request, start)
        request.state.has_a_reply = True
        stack.push_async_callback(_close, request, stream)
        stack.callback(asyncio.create_task(_stop_on_disconnect(request, stream)).cancel)
        if not completion.streamed:
            return json_response(await whole_response(stream, completion.writer))
        return StreamingResponse(
            server_sent_events(stream, completion.writer),
            media_type="text/event-stream",
            headers={"Cache-Control": "no-cache", "X-Accel-Buffering": "no"},
        )

    async def answer(self, request: Request, compute: Parser[Json]) -> Response:
        """For what needs no pass of a model, and so need not wait for one."""
        response = json_response(await self._read(request, compute))
        log_answer(request)
        return response

    def prompt_tokens(self, completion: CompletionRequest) -> int:
        names = completion.options.keys() & FOR_MESSAGES
        options = {name: completion.options[name] for name in names}
        return len(self.engine.encode(completion.prompt, **options))

    async def _read(self, request: Request, parse: Parser[Parsed]) -> Parsed:
        def read(body: bytes) -> Parsed:
            engine = self.engine
            served = Served(
                self.model, self._defaults, engine._has_option, engine._tokenizer, engine.ctx_size
            )
            with refusing_bad_input():
                return parse(fields_of(body), served)

        return await asyncio.to_thread(read, await self._body(request))

    async def _body(self, request: Request) -> bytes:
        def check(size: int) -> None:
            if size > self._max_body_bytes:
                raise RefusalError(
                    413,
                    f"The body is over {self._max_body_bytes} bytes. "
                    "Send less, or raise --max-body-bytes.",
                    "request_too_large",
                )

        check(int(request.headers.get("content-length", 0)))
        body = bytearray()
        try:
            async with asyncio.timeout(_UPLOAD_SECONDS):
                async for part in request.stream():
                    body += part
                    check(len(body))
        except (TimeoutError, ClientDisconnect):
            raise RefusalError(408, "The body did not arrive in time. Send it again.") from None
        return bytes(body)


async def _close(request: Request, stream: AsyncStream) -> None:
    with suppress(Error):  # only a client that has left is not yet told of it
        await stream.aclose()
    log_reply(request, stream.result)


async def _stop_on_disconnect(request: Request, stream: AsyncStream) -> None:
    while (await request.receive())["type"] != "http.disconnect":
        pass
    stream.cancel()
