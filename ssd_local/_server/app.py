"""The routes."""

from collections.abc import AsyncIterator
from contextlib import AsyncExitStack
from datetime import UTC, datetime
from typing import Annotated

from fastapi import APIRouter, Depends, FastAPI, Request, Response
from fastapi.middleware.cors import CORSMiddleware
from starlette.exceptions import HTTPException

from .._errors import Error
from .._openai.responses import Json
from .access import Access, SiteGuard
from .errors import RefusalError, refusal_for, speaks_anthropic
from .log import log_refusal
from .page import add_page
from .pool import Slot
from .protocols import PROTOCOLS
from .protocols.encoding import embeddings, rerank
from .protocols.message_requests import parse_prompt
from .protocols.response_requests import NO_STORAGE
from .protocols.tokens import detokenize, tokenize
from .requests import CompletionRequest, Served
from .service import Parser, Service

_ROUTES = (
    f"POST {', '.join(PROTOCOLS)}, /v1/messages/count_tokens, /v1/embeddings, /v1/rerank, "
    "/tokenize, /detokenize and /attachment, and GET /v1/models, /health, /metrics and /"
)


def create_app(service: Service, access: Access) -> FastAPI:
    async def check_key(request: Request) -> None:
        access.check_key(request.headers)

    app = FastAPI(openapi_url=None)
    api = APIRouter(dependencies=[Depends(check_key)])
    _add_replies(api, service)
    _add_tokens(api, service)
    _add_encoding(api, service)
    _add_models(api, service)
    add_page(app, api, service)

    @api.get("/metrics")
    async def metrics() -> Response:
        return service.metrics.response()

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


def _add_replies(api: APIRouter, service: Service) -> None:
    async def until_sent() -> AsyncIterator[AsyncExitStack]:
        async with AsyncExitStack() as stack:
            yield stack

    held = Depends(until_sent)

    def add(path: str, parse: Parser[CompletionRequest]) -> None:
        @api.post(path)
        async def reply(request: Request, stack: Annotated[AsyncExitStack, held]) -> Response:
            return await service.reply(request, parse, stack)

    for path, parse in PROTOCOLS.items():
        add(path, parse)

    @api.api_route("/v1/responses/{id:path}", methods=["GET", "DELETE"])
    async def stored_response() -> None:
        raise RefusalError(404, f"There is no such response: {NO_STORAGE}.")


def _add_tokens(api: APIRouter, service: Service) -> None:
    def count_tokens(fields: Json, served: Served) -> Json:
        (request,) = parse_prompt(fields, served).choices
        return {"input_tokens": len(served.generator.encode(request))}

    def add(path: str, compute: Parser[Json]) -> None:
        @api.post(path)
        async def answer(request: Request) -> Response:
            return await service.answer(request, compute)

    add("/v1/messages/count_tokens", count_tokens)
    add("/tokenize", tokenize)
    add("/detokenize", detokenize)


def _add_encoding(api: APIRouter, service: Service) -> None:
    @api.post("/v1/embeddings")
    async def embed(request: Request) -> Response:
        return await service.encode(request, embeddings, "embedder")

    @api.post("/v1/rerank")
    async def score(request: Request) -> Response:
        return await service.encode(request, rerank, "reranker")


def _add_models(api: APIRouter, service: Service) -> None:
    started = datetime.now(UTC)

    def described(request: Request, slot: Slot) -> Json:
        id = slot.model.id
        if speaks_anthropic(request):
            return {"id": id, "type": "model", "display_name": id, "created_at": started}
        created = int(started.timestamp())
        ours = {
            "kind": slot.model.kind,
            "takes_pictures": slot.model.projector is not None,
            "loaded": slot.loaded is not None,
        }
        return {
            "id": id,
            "object": "model",
            "created": created,
            "owned_by": "ssd-local",
            "ssd_local": ours,
        }

    @api.get("/v1/models")
    async def models(request: Request) -> Json:
        data = [described(request, slot) for slot in service.pool.slots.values()]
        page = {"has_more": False, "first_id": data[0]["id"], "last_id": data[-1]["id"]}
        return (page if speaks_anthropic(request) else {"object": "list"}) | {"data": data}

    @api.get("/v1/models/{name:path}")
    async def one_model(request: Request, name: str) -> Json:
        return described(request, service.slot_called(name))


async def _explain(request: Request, error: Exception) -> Response:
    if isinstance(error, HTTPException):
        message = f"{error.detail}. This server has {_ROUTES}."
        error = RefusalError(error.status_code, message, headers=error.headers)
    refusal = refusal_for(error)
    if not hasattr(request.state, "has_a_reply"):  # A reply logs a line of its own.
        log_refusal(request, refusal)
    return refusal.response(request)
