"""What the chat, the server and the options for embedding cost, on the default pair."""

import itertools
import os
import random
import re
import statistics
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

import click
import numpy as np
import openai
import pexpect
import psutil
from scipy.stats import bootstrap

from ssd_local import Engine
from ssd_local._bench.prompts import BUILT_IN

COMMAND = [sys.executable, "-P", "-m", "ssd_local"]
PROMPTS = [task.prompt for task in BUILT_IN]

Front = Callable[[str], float]
"""From a prompt to tokens a second."""


def ask(text: str) -> list[Any]:
    return [{"role": "user", "content": text}]


def take_turns(fronts: Mapping[str, Front], prompts: list[str], repeats: int) -> None:
    """Prints each one's speed over the first's, with a 95% interval."""
    logs: dict[str, list[float]] = {name: [] for name in fronts}
    for prompt in prompts * repeats:
        for name in random.sample(list(fronts), len(fronts)):
            logs[name].append(np.log(fronts[name](prompt)))
    first = next(iter(logs.values()))
    for name, own in logs.items():
        line = f"{name}: {np.exp(np.mean(own)):.1f} tokens/s"
        if own is not first and len(own) > 1:
            ratios = np.subtract(own, first)
            low, high = np.exp(bootstrap((ratios,), np.mean).confidence_interval)
            line += f", {np.exp(ratios.mean()):.3f} ({low:.3f} to {high:.3f})"
        print(line)


def client_for(url: str) -> openai.OpenAI:
    direct = openai.DefaultHttpxClient(trust_env=False)
    return openai.OpenAI(base_url=url, api_key="-", max_retries=0, http_client=direct)


@contextmanager
def serving(
    *flags: str, program: Sequence[str] = COMMAND
) -> Iterator[tuple[openai.OpenAI, psutil.Process]]:
    """Another installation may be too old to keep prompts, or to know the flag against that."""
    command = [*program, "serve", "--port", "0", *flags]
    usage = subprocess.run([*command, "--help"], capture_output=True, text=True).stdout
    command += ["--no-history"] * ("--no-history" in usage)
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        try:
            url = next(line for line in server.stderr if line.startswith("Listening")).split()[-1]
            threading.Thread(target=server.stderr.read, daemon=True).start()  # its log
            yield client_for(url), psutil.Process(server.pid)
        finally:
            server.terminate()
            server.wait()


@click.group()
def main() -> None:
    pass


@main.command()
@click.option("--repeats", default=4)
@click.option("--mode", default="auto")
def overhead(repeats: int, mode: str) -> None:
    """Decoding through each front. A second engine shows the noise."""
    flags = ["--temp", "0", "-n", "128", "--mode", mode]

    def alone(engine: Engine) -> Front:
        options = {"temperature": 0, "max_tokens": 128}
        return lambda text: engine.generate(ask(text), **options).stats.tokens_per_second

    def through_server(text: str) -> float:
        *_, last = client.chat.completions.create(model="", messages=ask(text), stream=True)
        return last.ssd_local["tokens_per_second"]

    def through_chat(text: str) -> float:
        terminal.send(f"{text}\r")
        terminal.expect(r"tokens, ([\d.]+)/s", searchwindowsize=400)
        speed = float(terminal.match[1])
        terminal.send("/clear\r")
        terminal.expect("Cleared")
        time.sleep(0.1)
        return speed

    with ExitStack() as stack:
        engines = [stack.enter_context(Engine(mode=mode)) for _ in range(2)]
        client, _ = stack.enter_context(serving(*flags))
        arguments = [*COMMAND[1:], "chat", "--no-history", *flags]
        env = os.environ | {"TERM": "xterm", "PROMPT_TOOLKIT_NO_CPR": "1"}
        terminal = stack.enter_context(pexpect.spawn(COMMAND[0], arguments, 120, env=env))
        terminal.expect("/help")
        fronts = {
            "Engine": alone(engines[0]),
            "Engine again": alone(engines[1]),
            "server": through_server,
            "chat": through_chat,
        }
        take_turns(fronts, PROMPTS, repeats)


@main.command()
@click.option("--repeats", default=3)
@click.option("--other", help="The ssd-local command of another installation, to compare with.")
@click.argument("flags", nargs=-1)
def schema(repeats: int, other: str | None, flags: tuple[str, ...]) -> None:
    """Decoding JSON with a schema and without, through the server."""
    person = {"name": {"type": "string"}, "age": {"type": "integer"}, "job": {"type": "string"}}
    people = {"items": {"properties": person, "required": [*person]}, "minItems": 4}
    places = ("a ship", "a hospital", "a farm", "a theatre", "a bank", "a school")
    lists = [f"List four people in {at} as JSON, with name, age and job." for at in places]

    def front(client: openai.OpenAI, **given: Any) -> Front:
        seeds = itertools.count()  # so that no reply is one that the drafts have seen

        def speed(text: str) -> float:
            reply = client.chat.completions.create(
                model="", messages=ask(text), seed=next(seeds), max_tokens=96, extra_body=given
            )
            return reply.ssd_local["tokens_per_second"]

        return speed

    with ExitStack() as stack:
        ours, _ = stack.enter_context(serving(*flags))
        fronts = {"schema": front(ours, json_schema=people), "free": front(ours)}
        if other:
            theirs, _ = stack.enter_context(serving(*flags, program=[other]))
            fronts["other, schema"] = front(theirs, json_schema=people)
        take_turns(fronts, lists, repeats)


@main.command()
@click.option("--repeats", default=2)
def logprobs(repeats: int) -> None:
    """Decoding with log-probabilities and without."""
    with Engine() as engine:

        def front(**given: Any) -> Front:
            given |= {"seed": 1, "max_tokens": 96}
            return lambda text: engine.generate(ask(text), **given).stats.tokens_per_second

        take_turns({"without": front(), "with": front(logprobs=5)}, PROMPTS, repeats)


@main.command()
@click.option("--kernels", default="auto")
def stopping(kernels: str) -> None:
    """From `cancel()` on another thread to the end of the stream."""

    def stop_after(seconds: float, prompt: Any, mode: str) -> float:
        """Counts from the end of the first pass, so that every try gets further."""
        asked: list[float] = []
        reports = itertools.count()
        timer = threading.Timer(seconds, lambda: (asked.append(time.monotonic()), stream.cancel()))
        stream = engine.stream(
            prompt, mode=mode, on_progress=lambda _: next(reports) == 1 and timer.start()
        )
        list(stream)
        ended = time.monotonic()
        timer.join()
        if stream.result.finish_reason != "cancelled" or (prompt is long and stream.result.tokens):
            return 0
        return 1000 * (ended - asked[0])

    modes = itertools.cycle(["auto", "ssd", "sd", "ar"])
    with Engine(kernels=kernels) as engine:
        long = random.choices(range(1000, 40_000), k=4000)
        # What was read stays cached, so each try goes on from the last, to the prompt's end.
        reading = list(iter(lambda: stop_after(random.uniform(0, 2), long, next(modes)), 0))
        story = ask("Write a very long story.")
        writing = [stop_after(random.uniform(1, 2), story, next(modes)) for _ in range(20)]
    for name, times in (("4,000-token prompt", reading), ("reply", [*filter(None, writing)])):
        middle = statistics.median(times)
        print(f"{name}: median {middle:.0f} ms, longest {max(times):.0f} ms, of {len(times)}")


@main.command()
def turns() -> None:
    """How much of each turn's prompt the chat reads."""
    lines = "\n".join([*PROMPTS, "Thank you. Sum that up.", "And in one word?"])
    command = [*COMMAND, "chat", "--no-history", "-n", "64", "--seed", "1"]
    notes = subprocess.run(command, input=lines, capture_output=True, text=True, check=True).stderr
    last_whole = 0
    for written, read, whole in re.findall(r"(\d+) tokens, .* read (\d+) of (\d+)", notes):
        print(f"read {read} of {whole}; new were {int(whole) - last_whole}")
        last_whole = int(whole) + int(written)


if __name__ == "__main__":
    main()
