"""The chat page: its static files, and the route that reads its attachments."""

from functools import partial
from importlib import resources
from pathlib import PurePath

from fastapi import APIRouter, FastAPI, HTTPException, Request, Response

from ..._content import Picture
from ..._openai.responses import Json
from ..._text.attachments import named
from ..._text.files import document_in
from ..service import Service

_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript"}
# Whatever a reply holds, the browser runs only our scripts and asks only this server.
_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; "
    "img-src data:; connect-src 'self'; base-uri 'none'; form-action 'none'; "
    "frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-cache",
}


def add_page(app: FastAPI, api: APIRouter, service: Service) -> None:
    """The files hold nothing of the server's, so they need no key. Routes on `api` do."""
    folder = resources.files(__package__)
    files = {
        file.name: (file.read_bytes(), kind)
        for file in (*folder.iterdir(), *(folder / "vendor").iterdir())
        if (kind := _TYPES.get(PurePath(file.name).suffix))
    }

    @app.get("/page/{name}")
    async def static_file(name: str) -> Response:
        if name not in files:
            raise HTTPException(404)
        content, kind = files[name]
        return Response(content, headers=_HEADERS, media_type=kind)

    @app.get("/")
    async def page() -> Response:
        return await static_file("index.html")

    @api.post("/attachment")
    async def attachment(request: Request, name: str = "") -> Response:
        return await service.read_file(request, partial(_as_part, name))


def _as_part(name: str, data: bytes) -> Json:
    piece = named(name, document_in(data, "The file"))  # A name might be logged.
    return piece.part if isinstance(piece, Picture) else {"type": "text", "text": piece}
