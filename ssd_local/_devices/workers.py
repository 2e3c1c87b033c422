"""Reaching a worker, and being one."""

import socket
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress

from .._errors import DeviceError
from .._native import core
from .._options.loading import split_address
from .build import Build

_CONNECT_SECONDS = 5
# A machine that has gone silent counts as lost after about half a minute.
_TCP_OPTIONS = {
    "TCP_NODELAY": 1,
    "TCP_KEEPIDLE": 10,
    "TCP_KEEPALIVE": 10,  # the same, on macOS
    "TCP_KEEPINTVL": 5,
    "TCP_KEEPCNT": 4,
    "TCP_USER_TIMEOUT": 30_000,
}


def connect(address: str) -> core.Worker:
    _require_rpc()
    try:
        with socket.create_connection(split_address(address), _CONNECT_SECONDS) as connection:
            connection.setblocking(True)
            connection.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
            for name, value in _TCP_OPTIONS.items():
                with suppress(AttributeError, OSError):
                    connection.setsockopt(socket.IPPROTO_TCP, getattr(socket, name), value)
            return core.Worker(address, connection.detach())
    except (OSError, RuntimeError, UnicodeError) as error:
        raise DeviceError(
            f"The worker at {address} cannot be used: {getattr(error, 'strerror', None) or error}. "
            "Check the address, and that `ssd-local worker` runs there with a --host that this "
            "machine can reach."
        ) from error


def serve(
    host: str,
    port: int,
    devices: Sequence[core.Device],
    threads: int,
    on_listening: Callable[[str, int], None],
) -> None:
    """Ends only by an exception. Port 0 is any free one."""
    _require_rpc()
    try:  # llama.cpp would neither resolve a name nor say why it cannot listen
        with socket.create_server((host, port)) as trial:
            host, port = trial.getsockname()
    except (OSError, TypeError) as error:
        raise DeviceError(
            f"Cannot listen on {host}:{port}: {getattr(error, 'strerror', None) or error}. "
            "Choose another --port, or a --host that is an IPv4 address of this machine."
        ) from error

    server = threading.Thread(
        target=core.serve, args=(f"{host}:{port}", devices, threads), daemon=True
    )
    server.start()
    while server.is_alive():
        with socket.socket() as probe:
            if probe.connect_ex(("127.0.0.1" if host == "0.0.0.0" else host, port)) == 0:
                probe.close()
                on_listening(host, port)
                while server.is_alive():
                    server.join(0.2)  # on Windows, Ctrl-C does not end a longer wait
        time.sleep(0.02)
    reason = "; ".join(core.take_log()[-2:]) or "llama.cpp gave no reason"
    raise DeviceError(f"The worker stopped: {reason}. Start it again.")


def _require_rpc() -> None:
    build = Build.installed()
    if "RPC" not in build.backends:
        raise DeviceError(
            "Workers need llama.cpp's RPC backend, which this build lacks. On each machine, run:\n"
            f"  {build.command('RPC')}"
        )
