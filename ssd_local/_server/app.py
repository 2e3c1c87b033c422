"""The routes."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import AsyncExitStack
from dataclasses import dataclass
from typing import Annotated, Any

from fastapi import APIRouter, Depends, FastAPI, Request, Response
from fastapi.middleware.cors import CORSMiddleware
from fastapi.responses import StreamingResponse
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from .._engine.async_stream import AsyncStream
from .._engine.engine import Engine
from .._errors import Error, PromptError, PromptTooLongError
from .._openai.responses import Json
from .access import Access, SiteGuard
from .errors import RefusalError, json_response, refusal_for
from .requests import CompletionRequest, Served, parse_chat, parse_completion
from .responses import server_sent_events, whole_response

RequestParser = Callable[[bytes, Served], CompletionRequest]

_UPLOAD_SECONDS = 60
_ROUTES = "POST /v1/chat/completions, POST /v1/completions, GET /v1/models and GET /health"


@dataclass
class Service:
    engine: Engine
    model: str
    """The name that clients see."""
    defaults: Mapping[str, Any]
    """Options for the requests that leave them out."""
    max_queue: int
    max_body_bytes: int
    requests: int = 0
    """The one being answered, and those that wait. The engine keeps them in order."""

    async def admit(self) -> AsyncIterator[AsyncExitStack]:
        """Holds a place, and what is put on the stack, until the response has been sent."""
        if self.requests > self.max_queue:
            raise RefusalError(
                429,
                f"The queue of {self.max_queue} is full. Try again soon, or raise --max-queue.",
                "queue_full",
                {"Retry-After": "1"},
            )
        self.requests += 1
        try:
            async with AsyncExitStack() as stack:
                yield stack
        finally:
            self.requests -= 1

    async def answer(
        self, request: Request, read: RequestParser, stack: AsyncExitStack
    ) -> Response:
        completion, stream = await asyncio.to_thread(self._start, await self._body(request), read)
        await stack.enter_async_context(stream)
        stack.callback(asyncio.create_task(_stop_on_disconnect(request, stream)).cancel)
        if not completion.streamed:
            return json_response(await whole_response(stream, completion))
        return StreamingResponse(
            server_sent_events(stream, completion),
            media_type="text/event-stream",
            headers={"Cache-Control": "no-cache", "X-Accel-Buffering": "no"},
        )

    async def _body(self, request: Request) -> bytes:
        def check(size: int) -> None:
            if size > self.max_body_bytes:
                raise RefusalError(
                    413,
                    f"The body is over {self.max_body_bytes} bytes. "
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

    def _start(self, body: bytes, read: RequestParser) -> tuple[CompletionRequest, AsyncStream]:
        try:
            completion = read(body, Served(self.model, self.defaults, self.engine._has_option))
            return completion, self.engine.astream(completion.prompt, **completion.options)
        except PromptTooLongError as error:
            raise RefusalError(400, str(error), "context_length_exceeded") from error
        except (ValueError, PromptError) as error:
            raise RefusalError(400, str(error)) from error
        except RecursionError as error:
            raise RefusalError(400, "The body is nested too deeply. Flatten it.") from error


def create_app(service: Service, access: Access) -> FastAPI:
    async def check_key(request: Request) -> None:
        access.check_key(request.headers)

    app = FastAPI(openapi_url=None)
    api = APIRouter(prefix="/v1", dependencies=[Depends(check_key)])
    admitted = Depends(service.admit)
    model = {
        "id": service.model,
        "object": "model",
        "created": int(time.time()),
        "owned_by": "ssd-local",
    }

    @api.post("/chat/completions")
    async def chat(request: Request, stack: Annotated[AsyncExitStack, admitted]) -> Response:
        return await service.answer(request, parse_chat, stack)

    @api.post("/completions")
    async def complete(request: Request, stack: Annotated[AsyncExitStack, admitted]) -> Response:
        return await service.answer(request, parse_completion, stack)

    @api.get("/models")
    async def models() -> Json:
        return {"object": "list", "data": [model]}

    @api.get("/models/{name}")
    async def one_model(name: str) -> Json:
        if name != service.model:
            raise RefusalError(404, f"The only model here is {service.model}.", "model_not_found")
        return model

    @app.get("/health")
    async def health() -> Json:
        return {"status": "ok", "requests": service.requests}

    app.include_router(api)
    for kind in (RefusalError, HTTPException, Error):
        app.add_exception_handler(kind, _explain)
    app.add_middleware(
        CORSMiddleware,
        allow_origins=list(access.origins),
        allow_methods=["GET", "POST"],
        allow_headers=["*"],
        allow_private_network=True,
    )
    app.add_middleware(SiteGuard, access=access)
    return app


async def _stop_on_disconnect(request: Request, stream: AsyncStream) -> None:
    while (await request.receive())["type"] != "http.disconnect":
        pass
    stream.cancel()


async def _explain(_: Request, error: Exception) -> Response:
    if isinstance(error, HTTPException):
        message = f"{error.detail}. This server has {_ROUTES}."
        error = RefusalError(error.status_code, message, headers=error.headers)
    return refusal_for(error).response()
