"""Failures in OpenAI's shape."""

import json
from collections.abc import Mapping

from fastapi import Response

from .._errors import SchemaMismatchError
from .._openai.responses import Json

_TYPES = {401: "authentication_error", 403: "permission_error", 429: "rate_limit_error"}


class RefusalError(Exception):
    def __init__(
        self,
        status: int,
        message: str,
        code: str | None = None,
        headers: Mapping[str, str] | None = None,
    ) -> None:
        super().__init__(message)
        self._status = status
        self._headers = headers
        usual = "invalid_request_error" if status < 500 else "server_error"
        error = {"message": message, "type": _TYPES.get(status, usual), "param": None, "code": code}
        self.body: Json = {"error": error}

    def response(self) -> Response:
        return json_response(self.body, self._status, self._headers)


def refusal_for(error: Exception) -> RefusalError:
    if not isinstance(error, SchemaMismatchError):
        return error if isinstance(error, RefusalError) else RefusalError(500, str(error))
    refusal = RefusalError(422, str(error), "schema_mismatch")
    refusal.body["error"]["reply"] = error.result.message
    return refusal


def json_response(
    body: Json, status: int = 200, headers: Mapping[str, str] | None = None
) -> Response:
    """In ASCII, since a message may quote a lone surrogate from the request."""
    return Response(json.dumps(body), status, headers, "application/json")
