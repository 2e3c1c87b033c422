"""Workers on the loopback address, each a real `ssd-local worker`."""

import os
import select
import socket
import threading
import time
from contextlib import contextmanager, suppress

import pytest

from ssd_local._native import core

from . import command


def require_rpc():
    if "RPC" not in core.backends():
        give_up = pytest.fail if os.environ.get("SSD_TEST_NEEDS_RPC") else pytest.skip
        give_up("llama-cpp-python was built without -DGGML_RPC=ON")


@contextmanager
def running_worker(port=0):
    """The process, with its `address`."""
    require_rpc()
    with command.start("worker", "--port", port, "--device", "cpu", "-t", 1) as process:
        try:
            line = process.stdout.readline().decode()
            assert line.startswith("Offering CPU at 127.0.0.1:"), process.stderr.read()
            process.address = line.split()[-1]
            yield process
        finally:
            process.kill()


@contextmanager
def listener(serve):
    """An address at which `serve` gets the first connection."""

    def run():
        with suppress(OSError), server.accept()[0] as connection:
            serve(connection)

    with socket.create_server(("127.0.0.1", 0)) as server:
        server.settimeout(20)
        thread = threading.Thread(target=run)
        thread.start()
        yield f"127.0.0.1:{server.getsockname()[1]}"
        thread.join()


def cable(worker, breaks_after, carried, delay=0, returned=None):
    """For `listener`: leads to a worker, until it has carried that many bytes either way.

    Those that come from the worker are also counted in `returned`.
    """

    def serve(near):
        with socket.create_connection(("127.0.0.1", int(worker.address.split(":")[1]))) as far:
            other_end = {near: far, far: near}
            for end in other_end:
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while True:
                end = select.select(other_end, [], [])[0][0]
                if not (data := end.recv(min(2**20, breaks_after - sum(carried)))):
                    return
                time.sleep(delay)
                carried.append(len(data))
                if returned is not None and end is far:
                    returned.append(len(data))
                other_end[end].sendall(data)

    return serve
