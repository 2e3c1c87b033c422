"""Queueing, leaving, and who gets in."""

import re
import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import openai
import psutil
import pytest

from support.command import fail
from support.server import HELLO, LETTERS, serving

COMPLETE = "/v1/completions"
SHORT = {"prompt": "Hi", "max_tokens": 2}
ENDLESS = {"prompt": "Hi", "max_tokens": -1}
LONG_PROMPT = {"prompt": "z" * 99_000}


def test_a_long_prompt_gets_headers_and_then_keep_alive_comments(server):
    with server.send("POST", COMPLETE, LONG_PROMPT | {"stream": True}) as connection:
        response = connection.getresponse()
        assert response.headers["content-type"].startswith("text/event-stream")
        assert response.readline() == b": keep-alive\n"
    server.wait_for_requests(0)


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("body", [ENDLESS, LONG_PROMPT], ids=["writing", "reading"])
def test_work_stops_when_the_client_leaves(server, body, stream):
    with server.send("POST", COMPLETE, body | {"stream": stream}):
        server.wait_for_requests(1)
    server.wait_for_requests(0)
    assert server.ask("POST", COMPLETE, SHORT)[0] == 200


def test_a_request_for_a_title_leaves_the_chat_cached(client):
    def ask(messages, **more):
        return client.chat.completions.create(
            model="any", messages=messages, max_tokens=200, extra_body=LETTERS, **more
        )

    chat = [{"role": "user", "content": "Tell me of the sea. " * 9}]
    stream = ask(chat, stream=True)
    assert ask([{"role": "user", "content": "A title, please."}]).usage.completion_tokens == 200
    text = "".join(chunk.choices[0].delta.content or "" for chunk in stream)
    assert len(text) == 200

    usage = ask([*chat, {"role": "assistant", "content": text}, *HELLO]).usage
    assert usage.prompt_tokens_details.cached_tokens == 1 + len("user: \n") + 9 * 20 + 1


def test_no_request_waits_for_an_endless_one_or_for_a_client_that_does_not_read(server):
    with (
        server.send("POST", COMPLETE, ENDLESS | {"stream": True, "logprobs": 20}),
        server.send("POST", COMPLETE, ENDLESS),
    ):
        server.wait_for_requests(2)
        assert server.ask("POST", COMPLETE, SHORT)[0] == 200
        assert server.ask("GET", "/health")[1]["requests"] >= 2
    server.wait_for_requests(0)


def test_a_line_for_each_request_and_never_its_text(long_target):
    secret = "sesame" * 5
    with serving("-m", long_target) as server:
        for _ in range(2):
            server.ask("POST", COMPLETE, {"prompt": secret, "max_tokens": 3})
            server.wait_for_requests(0)
        server.ask("POST", COMPLETE, {"prompt": secret, "temperature": secret})
        server.ask("POST", "/tokenize", {"content": secret})
        server.ask("GET", f"/{secret}")
    first, second, *others = filter(None, server.log)
    speeds = r"3 written, first in [\d.]+ s, [\d.]+ a second, (ar|sd), \d+ of \d+ accepted, length"
    assert re.fullmatch(rf"POST /v1/completions: 30 tokens read \(0 reused\), {speeds}", first)
    assert "(29 reused)" in second
    assert others == [
        "POST /v1/completions: 400",
        "POST /tokenize: answered",
        "GET (no route): 404",
    ]


def test_a_full_queue_refuses_at_once(server):
    with ExitStack() as waiting:
        for _ in range(4 + 20):
            waiting.enter_context(server.send("POST", COMPLETE, ENDLESS))
        server.wait_for_requests(4 + 20)
        status, body = server.ask("POST", COMPLETE, SHORT)
        assert (status, body["error"]["code"]) == (429, "queue_full")
    server.wait_for_requests(0)


def test_a_large_body_is_refused_unread(server):
    announced = server.ask("POST", COMPLETE, b"", Content_Length="200001")
    chunked = server.ask("POST", COMPLETE, iter([b" " * 100_000, b" " * 100_001]))
    for status, body in (announced, chunked):
        assert status == 413
        assert "200000 bytes" in body["error"]["message"]


def test_fifty_clients_a_third_of_which_leave(long_target, tiny_draft, engine):
    def prompt(number):
        return f"{number % 8} says " * 5 + str(number)

    def ask(number):
        request = {"model": "any", "prompt": prompt(number), "seed": number}
        if number % 3 == 0:
            with client.completions.create(max_tokens=-1, stream=True, **request) as events:
                if number % 2:
                    next(events)
            return None
        if number % 2:
            return client.completions.create(**request).choices[0].text
        events = client.completions.create(stream=True, **request)
        return "".join(event.choices[0].text for event in events)

    flags = ["-m", long_target, "-d", tiny_draft, "-c", 20_000, "--max-queue", 200]
    with serving(*flags) as server, server.client() as client:
        with ThreadPoolExecutor(50) as pool:
            texts = list(pool.map(ask, range(200)))
        server.wait_for_requests(0)
        assert psutil.Process(server.process.pid).num_threads() < 20 + psutil.cpu_count() * 2
    assert texts == [
        engine.generate(prompt(number), seed=number, max_tokens=16).text if number % 3 else None
        for number in range(200)
    ]


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Host": "localhost:1"}, 200),
        ({"Host": "[::1]:1"}, 200),
        ({"Host": "pages.example"}, 403),
        ({"Host": "localhost.pages.example"}, 403),
        ({"Origin": "https://pages.example"}, 403),
        ({"Origin": "null"}, 403),
    ],
)
def test_no_page_is_invited_by_default(server, headers, status):
    assert server.ask("POST", COMPLETE, SHORT, **headers)[0] == status


def test_a_key_invited_pages_defaults_and_stopping_during_a_reply(long_target):
    page = "http://localhost:3000"
    flags = ["--api-key", "sesame", "--allow-origin", page + "/", "--allow-host", "Study"]
    with serving("-m", long_target, "-c", 50_000, "-n", 3, *flags) as server:
        with pytest.raises(openai.AuthenticationError):
            server.client("barley").models.list()
        assert server.ask("POST", COMPLETE, SHORT)[0] == 401
        assert server.ask("GET", "/health", Host="study:80")[0] == 200
        assert server.ask("GET", "/health", Origin="http://localhost:3001")[0] == 403

        wanted = {"Access_Control_Request_Method": "POST", "Access_Control_Request_Headers": "x-a"}
        with server.send("OPTIONS", COMPLETE, Origin=page, **wanted) as connection:
            response = connection.getresponse()
            assert (response.status, response.headers["access-control-allow-origin"]) == (200, page)

        client = server.client("sesame").with_options(default_headers={"Origin": page})
        assert client.completions.create(model="any", prompt="Hi").usage.completion_tokens == 3
        events = client.completions.create(model="any", stream=True, prompt="z" * 49_000)
    with pytest.raises(openai.APIError, match="closed"):
        list(events)


def test_a_port_in_use_and_a_missing_extra_are_explained(tiny_target, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        assert "another --port" in fail(1, "serve", "-m", tiny_target, "--port", port)
    (tmp_path / "fastapi.py").write_text("raise ImportError('no fastapi')")
    assert "ssd-local[server]" in fail(1, "serve", env={"PYTHONPATH": str(tmp_path)})


def test_our_own_page_may_call_and_one_on_another_port_may_not(server):
    host, port = server.address.split(":")
    for origin, status in {
        f"http://{host}:{port}": 200,
        f"http://{host}:1": 403,
        "null": 403,
    }.items():
        assert server.ask("POST", COMPLETE, SHORT, origin=origin)[0] == status
    for name in ("__init__.py", "..%2Fapp.py", "README.md"):
        assert server.ask("GET", f"/page/{name}")[0] == 404
