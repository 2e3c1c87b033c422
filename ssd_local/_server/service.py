"""Takes a request from its body to its response."""

import asyncio
from collections import Counter
from collections.abc import AsyncIterator, Callable, Iterator, Mapping
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager
from functools import partial
from typing import Any, NamedTuple, TypeVar

from fastapi import Request, Response
from fastapi.responses import StreamingResponse
from starlette.requests import ClientDisconnect

from .._deadline import check_cancellation
from .._errors import quoted
from .._generation.generator import Generator
from .._openai.responses import Json
from .errors import RefusalError, json_response, refusing_bad_input
from .job import Job
from .listing import Kind
from .log import log_answer, log_reply
from .metrics import Metrics
from .pool import Pool, Slot
from .requests import CompletionRequest, Served, fields_of
from .sending import server_sent_events, whole_response

Parsed = TypeVar("Parsed")
Parser = Callable[[Json, Served], Parsed]

_UPLOAD_SECONDS = 60
_ANSWERS_AT_ONCE = 8
_KINDS = {"chat": "a model that writes text", "embedder": "an embedder", "reranker": "a reranker"}


class Limits(NamedTuple):
    queue: int
    """So many requests may wait for each model."""
    body_bytes: int
    attachment_bytes: int


class Service:
    def __init__(self, pool: Pool, defaults: Mapping[str, Any], limits: Limits) -> None:
        self.pool = pool
        self.metrics = Metrics(pool, self._running_and_waiting)
        self._defaults = defaults
        self._limits = limits
        self._taken: Counter[Slot] = Counter()
        """Each model's replies that are being made or that wait. Its engine keeps them in order."""
        self._answering = asyncio.Semaphore(_ANSWERS_AT_ONCE)
        self._jobs: set[Job] = set()
        self._uploads: set[asyncio.Timeout] = set()

    @property
    def requests(self) -> int:
        return self._taken.total()

    async def reply(
        self, request: Request, parse: Parser[CompletionRequest], stack: AsyncExitStack
    ) -> Response:
        """What is put on the stack is held until the response has been sent."""
        body = await self._body(request)  # This comes first, so that a slow sender holds no place.
        job = await stack.enter_async_context(self._job(request))
        fields, slot = await self._choose(job, body, "chat")
        job.held.enter_context(self._places(slot, 1))
        served = await self._serve(job, slot)
        completion = await job.prepare(partial(_parse, parse, fields, served))
        job.held.enter_context(self._places(slot, len(completion.choices) - 1))

        def start() -> None:
            with refusing_bad_input(served.context):
                for choice in completion.choices:
                    check_cancellation()
                    job.replies.append(served.generator.start(choice))

        await job.prepare(start)
        request.state.has_a_reply = True
        job.held.callback(self._report, request, slot, job)
        if not completion.streamed:
            return await job.run(partial(whole_response, job.replies, completion.writer))
        return StreamingResponse(
            job.each_of(server_sent_events(job.replies, completion.writer)),
            media_type="text/event-stream",
            headers={"Cache-Control": "no-cache", "X-Accel-Buffering": "no"},
        )

    async def encode(self, request: Request, compute: Parser[Json], kind: Kind) -> Response:
        """Answers a request to an embedder or a reranker, which holds a place in the queue."""
        body = await self._body(request)
        async with self._job(request) as job:
            fields, slot = await self._choose(job, body, kind)
            job.held.enter_context(self._places(slot, 1))
            served = await self._serve(job, slot)
            response = await job.prepare(lambda: json_response(_parse(compute, fields, served)))
        log_answer(request)
        return response

    async def answer(self, request: Request, compute: Parser[Json]) -> Response:
        """Answers a request that needs no pass of a model, and so need not wait for one."""
        body = await self._body(request)
        async with self._job(request) as job:
            fields, slot = await self._choose(job, body, "chat")
            served = await self._serve(job, slot)
            async with self._answering:
                response = await job.prepare(lambda: json_response(_parse(compute, fields, served)))
        log_answer(request)
        return response

    async def read_file(self, request: Request, read: Callable[[bytes], Json]) -> Response:
        """Answers a request whose body is a file, and which needs no model."""

        def work() -> Response:
            with refusing_bad_input():
                return json_response(read(body))

        body = await self._body(request, self._limits.attachment_bytes)
        async with self._job(request) as job, self._answering:
            response = await job.prepare(work)
        log_answer(request)
        return response

    async def stop(self) -> None:
        """Ends every request, so that the server has none to wait for."""
        for upload in self._uploads:
            if not upload.expired():
                upload.reschedule(0)
        for job in self._jobs:
            job.cancel(RefusalError(500, "The server is stopping. Ask again once it is back."))
        await asyncio.to_thread(self.pool.close)

    def slot_called(self, id: object) -> Slot:
        slots = self.pool.slots
        if not isinstance(id, str) or id not in slots:
            raise RefusalError(
                404,
                f"There is no model {quoted(id)} here. Name one of these: {', '.join(slots)}.",
                "model_not_found",
            )
        return slots[id]

    async def _choose(self, job: Job, body: bytes, kind: Kind) -> tuple[Json, Slot]:
        """With one model, any name means it. With no name, the first that suits is meant."""
        with refusing_bad_input():
            fields = await job.prepare(partial(fields_of, body))
        slots = list(self.pool.slots.values())
        if len(slots) > 1 and "model" in fields:
            slot = self.slot_called(fields["model"])
        else:
            slot = next((each for each in slots if each.model.kind == kind), slots[0])
        if slot.model.kind != kind:
            remedy = "name one" if any(s.model.kind == kind for s in slots) else "serve one with -m"
            raise RefusalError(
                400,
                f"{slot.model.id} is {_KINDS[slot.model.kind]}, and this route needs "
                f"{_KINDS[kind]}; {remedy}",
            )
        return fields, slot

    async def _serve(self, job: Job, slot: Slot) -> Served:
        loaded = await job.wait_for(job.held.enter_context(self.pool.lease(slot)))
        defaults = self._defaults
        if isinstance(loaded, Generator) and (options := defaults.get("template_options")):
            # The flags are for all the models, and each template knows only some options.
            known = await job.prepare(partial(loaded.model.encoder.known_options, options))
            defaults = {**defaults, "template_options": known}
        return Served(slot.model.id, loaded, defaults, _at_once(slot) + self._limits.queue)

    def _report(self, request: Request, slot: Slot, job: Job) -> None:
        for reply in job.replies:
            log_reply(request, reply.result, slot.model.id if len(self.pool.slots) > 1 else None)
            if reply.result is not None:
                self.metrics.add(slot, reply.result)

    def _running_and_waiting(self, slot: Slot) -> tuple[int, int]:
        admitted = max(0, self._taken[slot] - len(slot.waiting))
        running = min(admitted, _at_once(slot))
        return running, self._taken[slot] - running

    @contextmanager
    def _places(self, slot: Slot, count: int) -> Iterator[None]:
        if count and self._taken[slot] + count > _at_once(slot) + self._limits.queue:
            raise RefusalError(
                429,
                f"The queue of {self._limits.queue} is full. Try again soon, or raise --max-queue.",
                "queue_full",
                {"Retry-After": "1"},
            )
        self._taken[slot] += count
        try:
            yield
        finally:
            self._taken[slot] -= count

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

    async def _body(self, request: Request, most_bytes: int | None = None) -> bytes:
        most = most_bytes or self._limits.body_bytes

        def check(size: int) -> None:
            if size > most:
                raise RefusalError(
                    413,
                    f"The body is over {most} bytes. Send less, or raise --max-body-bytes.",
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


def _parse(parse: Parser[Parsed], fields: Json, served: Served) -> Parsed:
    with refusing_bad_input(served.context):
        return parse(fields, served)


def _at_once(slot: Slot) -> int:
    if isinstance(slot.loaded, Generator):
        return slot.loaded.parallel
    return slot.model.setup.loading.parallel if slot.model.kind == "chat" else 1
