"""The socket, and uvicorn on it."""

import os
import socket
import threading
from types import FrameType

import uvicorn

from .._errors import Error
from .access import Access
from .app import create_app
from .service import Service

_SECONDS_TO_STOP = 5
_SECONDS_TO_EXIT = 8  # Docker and systemd wait longer before they kill


def listen(host: str, port: int) -> socket.socket:
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = socket.create_server((host, port), family=family)
    except (OSError, TypeError) as error:
        raise Error(
            f"The server cannot listen on {host}, port {port}: {error}. "
            "Choose another --port or --host."
        ) from error
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # a token is a small packet
    return listener


def url_of(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    return f"http://{f'[{host}]' if ':' in host else host}:{port}"


def run(listener: socket.socket, service: Service, access: Access) -> None:
    class Server(uvicorn.Server):
        def handle_exit(self, sig: int, frame: FrameType | None) -> None:
            # A pass or a library call that cannot be interrupted must not keep the process alive.
            timer = threading.Timer(_SECONDS_TO_EXIT, os._exit, [128 + sig])
            timer.daemon = True
            timer.start()
            super().handle_exit(sig, frame)

        async def startup(self, sockets: list[socket.socket] | None = None) -> None:
            service.pool.start()
            await super().startup(sockets)

        async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
            await service.stop()  # or uvicorn would wait for every reply
            await super().shutdown(sockets)

    config = uvicorn.Config(
        create_app(service, access),
        lifespan="off",
        ws="none",
        log_level="warning",
        timeout_graceful_shutdown=_SECONDS_TO_STOP,
    )
    Server(config).run([listener])
