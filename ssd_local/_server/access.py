"""Who may call the server."""

import ipaddress
import secrets
from collections.abc import Collection
from dataclasses import dataclass
from urllib.parse import urlsplit

from starlette.datastructures import Headers
from starlette.requests import Request
from starlette.types import ASGIApp, Receive, Scope, Send

from .errors import RefusalError
from .log import log_refusal


@dataclass(frozen=True)
class Access:
    hosts: Collection[str] = ()
    """Names beside `localhost`, in lower case. Addresses are always allowed."""
    origins: Collection[str] = ()
    api_key: str | None = None

    def check_site(self, headers: Headers) -> None:
        """Refuses web pages: those of another origin, and those that use DNS rebinding."""
        host = _host_name(headers.get("host", ""))
        if not (_is_address(host) or host == "localhost" or host in self.hosts):
            raise RefusalError(
                403,
                f"This server does not answer to the name {host!r}. Start it with --allow-host.",
                "host_not_allowed",
            )
        origin = headers.get("origin")
        is_our_page = origin is not None and origin.partition("://")[2] == headers["host"].lower()
        if not (origin is None or is_our_page or origin in self.origins or "*" in self.origins):
            raise RefusalError(
                403,
                f"Pages from {origin} may not call this server. Start it with --allow-origin.",
                "origin_not_allowed",
            )

    def check_key(self, headers: Headers) -> None:
        if self.api_key is None:
            return
        scheme, _, key = headers.get("authorization", "").partition(" ")
        given = (key if scheme.lower() == "bearer" else "", headers.get("x-api-key", ""))
        wanted = self.api_key.encode()
        if not any(secrets.compare_digest(each.strip().encode(), wanted) for each in given):
            raise RefusalError(
                401,
                "The API key is missing or wrong. "
                "Send it as 'Authorization: Bearer KEY' or 'x-api-key: KEY'.",
                "invalid_api_key",
                {"WWW-Authenticate": "Bearer"},
            )


class SiteGuard:
    """Middleware, so that it covers every route."""

    def __init__(self, app: ASGIApp, access: Access) -> None:
        self._app = app
        self._access = access

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        app = self._app
        try:
            self._access.check_site(Headers(scope=scope))
        except RefusalError as refusal:
            log_refusal(Request(scope), refusal)
            app = refusal.response(Request(scope))
        await app(scope, receive, send)


def _host_name(header: str) -> str:
    try:
        return urlsplit(f"//{header}").hostname or ""
    except ValueError:
        return header


def _is_address(host: str) -> bool:
    try:
        ipaddress.ip_address(host)
    except ValueError:
        return False
    return True
