"""A server of several models: its speed, its memory after swaps, and a crowd."""

import itertools
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import click
import openai
from fronts import PROMPTS, ask, serving, take_turns

MODELS = [f"HuggingFaceTB/SmolLM2-{size}-Instruct:Q4_0" for size in ("135M", "360M", "1.7B")]
FLAGS = [word for model in MODELS for word in ("-m", model)]


def complete(client: openai.OpenAI, model: str, text: str, tokens: int) -> int:
    request = {"messages": ask(text), "max_tokens": tokens, "temperature": 0}
    return client.chat.completions.create(model=model, **request).usage.completion_tokens


@click.group()
def main() -> None:
    pass


@main.command()
@click.option("--repeats", default=6)
def speed(repeats: int) -> None:
    """Of the smallest, on which a request's overhead weighs most, while the others are loaded too.

    It decodes plainly, so that no server learns the prompts.
    """

    def measure(client: openai.OpenAI) -> Callable[[str], float]:
        def run(text: str) -> float:
            begin = time.perf_counter()
            return complete(client, MODELS[0], text, 96) / (time.perf_counter() - begin)

        return run

    plain = ["--mode", "ar", "-t", "2"]
    with (
        serving("-m", MODELS[0], *plain) as (alone, _),
        serving(*FLAGS, *plain) as (pooled, _),
    ):
        for client, model in itertools.product((alone, pooled), MODELS):
            complete(client, model, "Hello", 8)
        take_turns({"alone": measure(alone), "in a pool": measure(pooled)}, PROMPTS, repeats)


@main.command()
def swaps() -> None:
    """There is room for two, so each request unloads one model and loads another."""
    with serving(*FLAGS, "--max-models", "2") as (client, server):
        for number, model in zip(range(-1, 51), itertools.cycle(MODELS), strict=False):
            complete(client, model, PROMPTS[number % len(PROMPTS)], 24)
            if number % 15 == 5:  # The same two are loaded at each of these.
                megabytes, threads = server.memory_info().rss / 1e6, server.num_threads()
                print(f"After {number} swaps: {megabytes:.0f} MB, {threads} threads")


@main.command()
def crowd() -> None:
    """200 requests from 20 clients, with room for two models. One in three is dropped."""

    def request(number: int) -> tuple[str | None, float]:
        model, text = MODELS[number // 3 % 3], PROMPTS[number % len(PROMPTS)]
        begin = time.perf_counter()
        asked = {"model": model, "messages": ask(text), "seed": number % 5, "stream": True}
        with client.chat.completions.create(**asked) as chunks:
            read = itertools.islice(chunks, None if number % 3 else 2)
            reply = "".join(chunk.choices[0].delta.content or "" for chunk in read)
        return reply if number % 3 else None, time.perf_counter() - begin

    with serving(*FLAGS, "-n", "16") as (client, _):
        alone = [request(number)[0] if number % 3 else None for number in range(200)]
    with (
        serving(*FLAGS, "-n", "16", "--max-models", "2") as (client, _),
        ThreadPoolExecutor(20) as clients,
    ):
        replies, seconds = zip(*clients.map(request, range(200)), strict=True)
    pairs = [(one, other) for one, other in zip(replies, alone, strict=True) if other is not None]
    print(f"{sum(one == other for one, other in pairs)} of {len(pairs)} as alone")
    for index, model in enumerate(MODELS):
        longest = max(each for number, each in enumerate(seconds) if number // 3 % 3 == index)
        print(f"{model}: the longest request took {longest:.1f} s")


if __name__ == "__main__":
    main()
