"""Work that a request brings never holds the server."""

import asyncio
import json
import signal
import socket
from contextlib import ExitStack

import pytest

from ssd_local._loading.setup import check_setup
from ssd_local._server.access import Access
from ssd_local._server.app import create_app
from ssd_local._server.listing import ListedModel
from ssd_local._server.pool import Pool
from ssd_local._server.service import Limits, Service

from support.command import start
from support.server import Server
from support.slow_work import ENDLESS_STEPS, never_ending

COMPLETE = "/v1/completions"


async def call(app, method, path, body=None, leaves=None):
    """Returns the status. The client leaves once that event is set."""
    messages, sent = [{"type": "http.request", "body": json.dumps(body).encode()}], []

    async def receive():
        if messages:
            return messages.pop()
        await (leaves or asyncio.Event()).wait()
        return {"type": "http.disconnect"}

    async def send(message):
        sent.append(message)

    scope = {"type": "http", "method": method, "path": path, "query_string": b""}
    await app(scope | {"headers": [(b"host", b"localhost")]}, receive, send)
    return sent[0]["status"]


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("ending", ["leaving", "stopping"])
@pytest.mark.parametrize("step", ENDLESS_STEPS)
def test_others_are_answered_meanwhile_and_it_can_be_ended(engine, step, ending, stream):
    async def main():
        pool = Pool([ListedModel("any", check_setup(engine.model_path, None, {}))], survey=None)
        pool.slots["any"].loaded = engine._generator
        service, leaves = Service(pool, {}, Limits(4, 10_000, 10_000)), asyncio.Event()
        app = create_app(service, Access())
        body = {"prompt": "Hi", "json_schema": {"const": 1}, "stream": stream}
        with never_ending(step) as has_begun:
            slow = asyncio.create_task(call(app, "POST", COMPLETE, body, leaves))
            assert await asyncio.to_thread(has_begun.wait, 30)
        assert await call(app, "GET", "/health") == 200
        assert await call(app, "POST", COMPLETE, {"prompt": "Hi"}) == 200
        assert not slow.done()
        leaves.set() if ending == "leaving" else await service.stop()
        await asyncio.wait_for(slow, 20)
        assert service.requests == 0

    asyncio.run(main())


def send_half_a_body(server, stack):
    host, port = server.address.split(":")
    connection = stack.enter_context(socket.create_connection((host, int(port))))
    head = f"POST {COMPLETE} HTTP/1.1\r\nHost: localhost\r\nContent-Length: 99\r\n\r\n"
    connection.sendall(head.encode() + b'{"prompt": ')


def test_half_sent_bodies_take_no_place_and_do_not_hold_up_sigterm(long_target):
    arguments = ["serve", "--port", 0, "-m", long_target, "-c", 50_000, "--max-queue", 0]
    with start(*arguments) as process, ExitStack() as stack:
        stack.callback(process.kill)
        server = Server(process)
        for _ in range(20):
            send_half_a_body(server, stack)
        assert server.ask("POST", COMPLETE, {"prompt": "Hi"})[0] == 200
        stack.enter_context(server.send("POST", COMPLETE, {"prompt": "z" * 49_000}))
        server.wait_for_requests(1)
        process.terminate()
        assert process.wait(timeout=30) in (-signal.SIGTERM, 1)  # the latter on Windows
        server.log_reader.join()
    assert all(line.startswith("POST ") for line in server.log if line), server.log
