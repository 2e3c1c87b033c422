"""Failures, in the shape of the caller's protocol."""

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from starlette.requests import Request
from starlette.responses import Response

from .._errors import PromptError, PromptTooLongError, SchemaMismatchError
from .._openai.responses import Json

_TYPES = {401: "authentication_error", 403: "permission_error", 429: "rate_limit_error"}
_ANTHROPICS_TYPES = _TYPES | {404: "not_found_error", 413: "request_too_large", 500: "api_error"}


class RefusalError(Exception):
    def __init__(
        self,
        status: int,
        message: str,
        code: str | None = None,
        headers: Mapping[str, str] | None = None,
    ) -> None:
        super().__init__(message)
        self.status = status
        self.code = code
        self.details: Json = {}
        self.anthropics_message = message
        self._headers = headers

    def for_openai(self) -> Json:
        usual = "invalid_request_error" if self.status < 500 else "server_error"
        kind = _TYPES.get(self.status, usual)
        error = {"message": str(self), "type": kind, "param": None, "code": self.code}
        return {"error": error | self.details}

    def for_anthropic(self) -> Json:
        kind = _ANTHROPICS_TYPES.get(self.status, "invalid_request_error")
        message = self.anthropics_message
        return {"type": "error", "error": {"type": kind, "message": message} | self.details}

    def response(self, request: Request) -> Response:
        body = self.for_anthropic() if speaks_anthropic(request) else self.for_openai()
        return json_response(body, self.status, self._headers)


def speaks_anthropic(request: Request) -> bool:
    path = request.scope["path"]
    is_shared = path.startswith("/v1/models") and "anthropic-version" in request.headers
    return bool(is_shared or path.startswith("/v1/messages"))


def refusal_for(error: Exception) -> RefusalError:
    if not isinstance(error, SchemaMismatchError):
        return error if isinstance(error, RefusalError) else RefusalError(500, str(error))
    refusal = RefusalError(422, str(error), "schema_mismatch")
    refusal.details["reply"] = error.result.message
    return refusal


@contextmanager
def refusing_bad_input(context: int = 0) -> Iterator[None]:
    """Only a block that encodes a prompt needs the `context`."""
    try:
        yield
    except PromptTooLongError as error:
        raise _too_long(error, context) from error
    except (ValueError, PromptError) as error:
        raise RefusalError(400, str(error)) from error
    except RecursionError as error:
        raise RefusalError(400, "The body is nested too deeply. Flatten it.") from error


def _too_long(error: PromptTooLongError, context: int) -> RefusalError:
    """Clients look for each API's own words, and then shorten the conversation."""
    message = f"This model's maximum context length is {context} tokens. {error}"
    refusal = RefusalError(400, message, "context_length_exceeded")
    counts = f"{error.tokens} tokens > {context - 1} maximum. " if error.tokens else ""
    refusal.anthropics_message = f"prompt is too long: {counts}{error}"
    return refusal


def json_response(
    body: Json, status: int = 200, headers: Mapping[str, str] | None = None
) -> Response:
    """In ASCII, since a message may quote a lone surrogate from the request."""
    return Response(json.dumps(body), status, headers, "application/json")
