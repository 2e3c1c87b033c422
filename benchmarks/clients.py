"""The server with several clients at once."""

import itertools
import shlex
import statistics
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path

import click
import openai
from contenders import USUAL_ROOM, llama_server
from fronts import COMMAND, PROMPTS, ask, client_for, serving, take_turns

from ssd_local._bench.prompts import read_tasks
from ssd_local._models import locate

TARGET = "HuggingFaceTB/SmolLM2-1.7B-Instruct:Q4_K_M"
DRAFT = "HuggingFaceTB/SmolLM2-135M-Instruct:Q4_0"
MODELS = ("-m", TARGET, "-d", DRAFT)

Start = Callable[[], AbstractContextManager[openai.OpenAI]]


def ours(flags: str, program: Sequence[str] = COMMAND, model: str | None = None) -> Start:
    @contextmanager
    def start() -> Iterator[openai.OpenAI]:
        models = MODELS if model is None else ("-m", model, "-d", "none")
        with serving(*models, *shlex.split(flags), program=program) as (client, _):
            yield client

    return start


def theirs(flags: str, slots: int, model: str | None = None) -> Start:
    @contextmanager
    def start() -> Iterator[openai.OpenAI]:
        usual = ["-m", locate(model or TARGET), "-c", USUAL_ROOM.context, "-np", slots]
        usual += ["--load-mode", "none"]
        draft = ["--spec-type", "draft-simple", "-md", locate(DRAFT)] * ("--spec-draft" in flags)
        with llama_server([*usual, *draft, *shlex.split(flags)]) as (url, _):
            yield client_for(url)

    return start


def written(client: openai.OpenAI, text: str, tokens: int) -> int:
    request = {"messages": ask(text), "max_tokens": tokens, "temperature": 0}
    return client.chat.completions.create(model="", **request).usage.completion_tokens


@click.group()
def main() -> None:
    pass


@main.command()
@click.option("--clients", default=4)
@click.option("--repeats", default=3)
@click.option("--tokens", default=128)
@click.option("--prompts", type=click.Path(path_type=Path), help="As for ssd-local bench.")
@click.option("--ours", "own_flags", multiple=True, help="Flags of one of our servers.")
@click.option("--llama-server", "their_flags", multiple=True, help="Flags of one of theirs.")
@click.option("--other", "others", multiple=True, help="The command of another installation.")
@click.option("-m", "--model", help="Another target, which then has no draft.")
def throughput(
    clients: int,
    repeats: int,
    tokens: int,
    prompts: Path | None,
    own_flags: tuple[str, ...],
    their_flags: tuple[str, ...],
    others: tuple[str, ...],
    model: str | None,
) -> None:
    """All tokens written, over the time from the first request to the last answer.

    Each run has a new server, so that none has seen the prompts.
    """
    texts = [task.prompt for task in read_tasks(prompts)] if prompts else PROMPTS

    def measure(start: Start) -> Callable[[str], float]:
        def run(_: str) -> float:
            with start() as client, ThreadPoolExecutor(clients) as pool:
                written(client, "Count to twenty.", 32)
                begin = time.perf_counter()
                total = sum(pool.map(lambda text: written(client, text, tokens), texts))
                return total / (time.perf_counter() - begin)

        return run

    starts = {f"llama-server {flags}": theirs(flags, clients, model) for flags in their_flags}
    starts |= {other: ours("", [other], model) for other in others}
    starts |= {f"ssd-local {flags}": ours(flags, model=model) for flags in own_flags}
    take_turns({name: measure(start) for name, start in starts.items()}, [""], repeats)


@main.command()
def first_token() -> None:
    """Of a short request: alone, and while a long reply streams."""

    def seconds(number: int) -> float:
        begin = time.perf_counter()
        written(client, f"{number}. Give a title to a chat about the tides of the North Sea.", 1)
        return time.perf_counter() - begin

    alone, beside, rounds = [], [], []
    with ours("")() as client:
        for number in range(12):
            alone.append(seconds(2 * number))
            story = ask(f"{number}. Write a very long story.")
            with client.chat.completions.create(model="", messages=story, stream=True) as chunks:
                times = [time.perf_counter() for _ in itertools.islice(chunks, 2, 14)]
                rounds.append((times[-1] - times[0]) / (len(times) - 1))
                beside.append(seconds(2 * number + 1))
    for name, times in (("alone", alone), ("beside a reply", beside), ("one round", rounds)):
        print(f"{name}: median {statistics.median(times):.3f} s, longest {max(times):.3f} s")


@main.command()
@click.option("--waves", default=3)
@click.argument("flags", nargs=-1)
def crowd(waves: int, flags: tuple[str, ...]) -> None:
    """Waves of 200 requests from 50 clients. One in three is dropped after its first token."""

    def request(number: int) -> str | None:
        asked = {"messages": ask(PROMPTS[number % 8]), "seed": number % 25, "stream": True}
        with client.chat.completions.create(model="", **asked) as chunks:
            read = itertools.islice(chunks, None if number % 3 else 2)
            text = "".join(chunk.choices[0].delta.content or "" for chunk in read)
        return text if number % 3 else None

    with (
        serving("-n", "8", "--max-queue", "100", *flags) as (client, server),
        ThreadPoolExecutor(50) as pool,
    ):
        alone = [request(number) if number % 3 else None for number in range(200)]
        for _ in range(waves):
            same = sum(a == b for a, b in zip(pool.map(request, range(200)), alone, strict=True))
            time.sleep(1)
            megabytes = server.memory_info().rss / 1e6
            print(f"{same} of 200 as alone; {megabytes:.0f} MB, {server.num_threads()} threads")


if __name__ == "__main__":
    main()
