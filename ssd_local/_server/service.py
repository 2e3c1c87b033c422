"""Takes a request from its body to its response."""

import asyncio
from collections.abc import AsyncIterator, Callable, Iterator, Mapping
from contextlib import AsyncExitStack, ExitStack, asynccontextmanager, contextmanager
from functools import partial
from typing import Any, TypeVar

from fastapi import Request, Response
from fastapi.responses import StreamingResponse
from starlette.requests import ClientDisconnect

from .._deadline import check_cancellation
from .._encoding.encoder import Encoder
from .._generation.generator import Generator
from .._openai.responses import Json
from .errors import RefusalError, json_response, refusing_bad_input
from .job import Job
from .log import log_answer, log_reply
from .requests import CompletionRequest, Served, fields_of
from .sending import server_sent_events, whole_response

Parsed = TypeVar("Parsed")
Parser = Callable[[Json, Served], Parsed]

_UPLOAD_SECONDS = 60
_ANSWERS_AT_ONCE = 8


class Service:
    def __init__(
        self,
        loaded: Generator | Encoder,
        model: str,
        defaults: Mapping[str, Any],
        max_queue: int,
        max_body_bytes: int,
    ) -> None:
        if isinstance(loaded, Generator):
            self._context, at_once = loaded.model.context, loaded.parallel
        else:
            self._context, at_once = loaded.context, 1
        self.model = model
        self.requests = 0
        """The replies that are being made, and those that wait. The engine keeps them in order."""
        self._max_queue = max_queue
        self._max_body_bytes = max_body_bytes
        self._served = Served(model, loaded, defaults, at_once + max_queue)
        self._answering = asyncio.Semaphore(_ANSWERS_AT_ONCE)
        self._jobs: set[Job] = set()
        self._uploads: set[asyncio.Timeout] = set()

    async def reply(
        self, request: Request, parse: Parser[CompletionRequest], stack: AsyncExitStack
    ) -> Response:
        """What is put on the stack is held until the response has been sent."""
        body = await self._body(request)  # This comes first, so that a slow sender holds no place.
        places = stack.enter_context(ExitStack())
        places.enter_context(self._places(1))
        job = await stack.enter_async_context(self._job(request))
        completion = await job.prepare(partial(self._parse, parse, body))
        places.enter_context(self._places(len(completion.choices) - 1))

        def start() -> None:
            with refusing_bad_input(self._context):
                for choice in completion.choices:
                    check_cancellation()
                    job.replies.append(self._served.generator.start(choice))

        await job.prepare(start)
        request.state.has_a_reply = True
        if not completion.streamed:
            return await job.run(partial(whole_response, job.replies, completion.writer))
        return StreamingResponse(
            job.each_of(server_sent_events(job.replies, completion.writer)),
            media_type="text/event-stream",
            headers={"Cache-Control": "no-cache", "X-Accel-Buffering": "no"},
        )

    async def encode(self, request: Request, compute: Parser[Json]) -> Response:
        """Answers a request to an embedder or a reranker, which holds a place in the queue."""
        body = await self._body(request)
        with self._places(1):
            async with self._job(request) as job:
                response = await job.prepare(lambda: json_response(self._parse(compute, body)))
        log_answer(request)
        return response

    async def answer(self, request: Request, compute: Parser[Json]) -> Response:
        """Answers a request that needs no pass of a model, and so need not wait for one."""
        body = await self._body(request)
        async with self._job(request) as job, self._answering:
            response = await job.prepare(lambda: json_response(self._parse(compute, body)))
        log_answer(request)
        return response

    async def stop(self) -> None:
        """Ends every request, so that the server has none to wait for."""
        for upload in self._uploads:
            if not upload.expired():
                upload.reschedule(0)
        for job in self._jobs:
            job.cancel(RefusalError(500, "The server is stopping. Ask again once it is back."))
        await asyncio.to_thread(self._served.loaded.close)

    @contextmanager
    def _places(self, count: int) -> Iterator[None]:
        if self.requests + count > self._served.places:
            raise RefusalError(
                429,
                f"The queue of {self._max_queue} is full. Try again soon, or raise --max-queue.",
                "queue_full",
                {"Retry-After": "1"},
            )
        self.requests += count
        try:
            yield
        finally:
            self.requests -= count

    @asynccontextmanager
    async def _job(self, request: Request) -> AsyncIterator[Job]:
        self._jobs.add(job := Job())
        watching = asyncio.create_task(_cancel_on_disconnect(request, job))
        try:
            yield job
        finally:
            watching.cancel()
            self._jobs.remove(job)
            await job.close()
            if hasattr(request.state, "has_a_reply"):
                for reply in job.replies:
                    log_reply(request, reply.result)

    def _parse(self, parse: Parser[Parsed], body: bytes) -> Parsed:
        with refusing_bad_input(self._context):
            return parse(fields_of(body), self._served)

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
        upload = asyncio.timeout(_UPLOAD_SECONDS)
        try:
            async with upload:
                self._uploads.add(upload)
                async for part in request.stream():
                    body += part
                    check(len(body))
        except (TimeoutError, ClientDisconnect):
            raise RefusalError(408, "The body did not arrive in time. Send it again.") from None
        finally:
            self._uploads.remove(upload)
        return bytes(body)


async def _cancel_on_disconnect(request: Request, job: Job) -> None:
    while (await request.receive())["type"] != "http.disconnect":
        pass
    job.cancel()
