"""Many requests to one engine, cancelled at random moments. Checks tokens, and shows memory."""

import random
import threading
from typing import Any

import click
import psutil

from ssd_local import Engine
from ssd_local._bench.prompts import BUILT_IN

VARIANTS: list[dict[str, Any]] = [
    {"temperature": 0},
    {"seed": 1, "logprobs": 3},
    {"seed": 2, "json_schema": {"type": "array", "items": {"type": "string"}, "minItems": 9}},
]


@click.command()
@click.option("-m", "--model")
@click.option("-d", "--draft")
@click.option("--requests", default=1200)
def main(model: str | None, draft: str | None, requests: int) -> None:
    calls = [
        {"prompt": [{"role": "user", "content": task.prompt}], "max_tokens": 32, **variant}
        for task in BUILT_IN
        for variant in VARIANTS
    ]
    chance, process = random.Random(1), psutil.Process()
    rounds = cancelled = 0
    with Engine(model, draft, prefix_cache=512) as engine:
        plain = [engine.generate(**call, mode="ar") for call in calls]
        for number in range(1, requests + 1):
            call, expected = chance.choice(list(zip(calls, plain, strict=True)))
            stream = engine.stream(**call, mode=chance.choice(["auto", "ar", "sd", "ssd", "ssd"]))
            usual_seconds = len(expected.tokens) / expected.stats.tokens_per_second
            timer = threading.Timer(chance.uniform(0, 1.5 * usual_seconds), stream.cancel)
            timer.start()
            tokens = [token for chunk in stream for token in chunk.tokens]
            timer.cancel()
            timer.join()

            assert stream.result is not None
            was_cancelled = stream.result.finish_reason == "cancelled"
            if tokens != expected.tokens[: len(tokens) if was_cancelled else None]:
                raise SystemExit(f"Request {number} differs from plain decoding: {call}")
            rounds += stream.result.stats.rounds
            cancelled += was_cancelled
            if number % 100 == 0:
                print(
                    f"{number} requests, {cancelled} cancelled, {rounds} rounds: "
                    f"{process.memory_info().rss / 1e6:.1f} MB, {process.num_threads()} threads",
                    flush=True,
                )


if __name__ == "__main__":
    main()
