"""A line for each request. It never holds the text, nor an error's message, which may quote it."""

import logging

from starlette.requests import Request

from .._result import Result
from .errors import RefusalError

logger = logging.getLogger("ssd_local.server")


def log_reply(request: Request, result: Result | None, model: str | None) -> None:
    opening = ": ".join(filter(None, (_route(request), model)))
    if result is None:
        logger.info("%s: failed", opening)
        return
    stats = result.stats
    logger.info(
        f"{opening}: {stats.prompt_tokens} tokens read ({stats.cached_prompt_tokens} "
        f"reused), {stats.generated_tokens} written, first in {stats.first_token_seconds:.2f} s, "
        f"{stats.tokens_per_second:.1f} a second, {stats.mode}, {stats.accepted_tokens} of "
        f"{stats.drafted_tokens} accepted, {result.finish_reason}"
    )


def log_answer(request: Request) -> None:
    logger.info("%s: answered", _route(request))


def log_refusal(request: Request, refusal: RefusalError) -> None:
    logger.info("%s: %s", _route(request), f"{refusal.status} {refusal.code or ''}".strip())


def _route(request: Request) -> str:
    """As the server knows it, because a path is the caller's text too."""
    return f"{request.method} {getattr(request.scope.get('route'), 'path', '(no route)')}"
