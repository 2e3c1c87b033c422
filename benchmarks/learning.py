"""What speculation gains, before and after an engine has learnt from other conversations."""

import json
import subprocess
import sys
from collections import defaultdict
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from itertools import product
from pathlib import Path

import click
import numpy as np
from compare import BUSY_LOOP, ask

from ssd_local import Engine
from ssd_local._bench.prompts import read_tasks
from ssd_local._models import locate

# It uses only what the first release had, so that any installation can run it.
CONTENDER = """
import json, sys
from ssd_local import Engine
with Engine(**json.loads(sys.argv[1])) as engine:
    for line in sys.stdin:
        engine.reset()
        stats = engine.generate(**json.loads(line)).stats
        print(json.dumps([stats.generated_tokens - 1, stats.tokens_per_second]), flush=True)
"""

Answer = Callable[[dict[str, object]], tuple[int, float]]
"""It gives the number of tokens after the first, and their speed."""

model_option = click.option("-m", "--model", required=True)
folder_argument = click.argument("folder", type=click.Path(file_okay=False))


@click.group(help=__doc__)
def main() -> None:
    pass


@main.command()
@folder_argument
@model_option
@click.option("--tokens", default=20_000, show_default=True)
def learn(folder: str, model: str, tokens: int) -> None:
    """Fills a cache folder by answering other_conversations.txt, in replies of 200 tokens."""
    written = 0

    def answer(seed: int, prompt: str) -> None:
        nonlocal written
        if written < tokens:
            reply = engine.generate(ask(prompt), max_tokens=200, seed=seed)
            written += len(reply.tokens)

    prompts = [
        task.prompt for task in read_tasks(Path(__file__).with_name("other_conversations.txt"))
    ]
    with (
        Engine(model, "none", cache_dir=folder, parallel=4) as engine,
        ThreadPoolExecutor(4) as pool,
    ):
        list(pool.map(answer, range(len(prompts)), prompts))
    click.echo(f"{written} tokens")


@contextmanager
def contender(python: str, options: dict[str, object]) -> Iterator[Answer]:
    command = [python, "-P", "-c", CONTENDER, json.dumps(options)]
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    ) as process:

        def answer(request: dict[str, object]) -> tuple[int, float]:
            print(json.dumps(request), file=process.stdin, flush=True)
            return json.loads(process.stdout.readline())

        answer({"prompt": ask("Count to twenty."), "max_tokens": 16})
        yield answer


@main.command()
@folder_argument
@model_option
@click.option("-d", "--draft")
@click.option("-f", "--file", type=click.Path(path_type=Path), required=True)
@click.option("-n", "--max-tokens", default=96, show_default=True)
@click.option("--temp", "temperatures", type=float, multiple=True, default=[0, 0.8])
@click.option("--other", help="The Python of another installation, which then is the baseline.")
@click.option("--busy", is_flag=True, help="Runs beside a busy process.")
def race(
    folder: str,
    model: str,
    draft: str | None,
    file: Path,
    max_tokens: int,
    temperatures: list[float],
    other: str | None,
    busy: bool,
) -> None:
    """The defaults against plain decoding. Each engine is reset before each reply."""
    models = {"model": str(locate(model)), "draft": str(locate(draft)) if draft else "none"}
    field = {"other": (other, models)} if other else {}
    field["plain"] = (sys.executable, models | {"mode": "ar"})
    field["nothing learnt"] = (sys.executable, models)
    # With room for one byte, it reads the folder and adds nothing to it.
    field["learnt"] = (sys.executable, models | {"cache_dir": folder, "cache_bytes": 1})

    groups: dict[str, list[list[tuple[int, float]]]] = defaultdict(list)
    with ExitStack() as stack:
        answers = [stack.enter_context(contender(*each)) for each in field.values()]
        if busy:
            loop = stack.enter_context(subprocess.Popen([sys.executable, "-c", BUSY_LOOP]))
            stack.callback(loop.kill)
        for turn, (temperature, task) in enumerate(product(temperatures, read_tasks(file))):
            request = {"prompt": ask(task.prompt), "max_tokens": max_tokens, "seed": turn}
            order = np.roll(range(len(answers)), turn)
            replies = {i: answers[i](request | {"temperature": temperature}) for i in order}
            for group in ("all", f"temperature {temperature:g}", task.category):
                groups[group].append([replies[i] for i in range(len(answers))])

    click.echo(f"{'Tokens/s, and over the first':<30}" + "".join(f"{name:>26}" for name in field))
    for group, rows in groups.items():
        click.echo(f"{group:<30}" + "".join(f"{cell:>26}" for cell in summarize(np.array(rows))))


def summarize(replies: np.ndarray) -> Iterator[str]:
    """`replies` is by prompt and contender. The intervals are of 95%, by resampling prompts."""
    tokens = replies[..., 0]
    seconds = tokens / np.maximum(replies[..., 1], 1e-9)

    def ratios(chosen: np.ndarray) -> np.ndarray:
        speeds = tokens[chosen].sum(0) / seconds[chosen].sum(0)
        return speeds / speeds[0]

    random, count = np.random.default_rng(0), len(replies)
    resampled = [ratios(random.integers(count, size=count)) for _ in range(2000)]
    lows, highs = np.percentile(resampled, [2.5, 97.5], axis=0)
    speeds = tokens.sum(0) / seconds.sum(0)
    for speed, low, high in zip(speeds, lows, highs, strict=True):
        yield f"{speed:.1f}, {speed / speeds[0]:.2f} ({low:.2f}-{high:.2f})"


if __name__ == "__main__":
    main()
