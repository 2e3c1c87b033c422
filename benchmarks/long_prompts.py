"""Measures what the prompt cache on disk saves, and what an automatic context costs."""

import json
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import click
from filler import passages

from ssd_local import Engine

# It prints a line at the first token, and its figures at the end.
ONE_REPLY = """
import json, resource, sys
from ssd_local import Engine
model, prompt, tokens, loading = json.load(sys.stdin)
with Engine(model, "none", mode="ar", **loading) as engine:
    stream = engine.stream(prompt, max_tokens=tokens, temperature=0)
    next(stream, None)
    print(flush=True)
    list(stream)
stats = stream.result.stats
print(json.dumps({
    "after loading": stats.first_token_seconds, "tokens/s": stats.tokens_per_second,
    "MB": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e3, "tokens": stream.result.tokens,
    "cached": stats.cached_prompt_tokens,
}))
"""

model_file = click.argument("model", type=click.Path(exists=True, path_type=Path))


@click.group(help=__doc__)
def main() -> None:
    pass


def in_a_new_process(model: Path, prompt: list[int], tokens: int, **loading: Any) -> dict[str, Any]:
    began = time.perf_counter()
    command = [sys.executable, "-P", "-c", ONE_REPLY]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as run:
        with run.stdin:
            json.dump([str(model), prompt, tokens, loading], run.stdin)
        run.stdout.readline()
        return {"from the start": time.perf_counter() - began, **json.load(run.stdout)}


@main.command()
@model_file
@click.option("--tokens", default=8000, show_default=True)
def restart(model: Path, tokens: int) -> None:
    """Seconds to the first token in a new process: reading a prompt, and finding it on disk."""
    (prompt,) = passages(model, tokens, 1)
    with tempfile.TemporaryDirectory() as folder:
        read, *restored = (in_a_new_process(model, prompt, 8, cache_dir=folder) for _ in range(4))
        stored = sum(file.stat().st_size for file in Path(folder).rglob("*"))
    for name in ("from the start", "after loading"):
        seconds = statistics.median(each[name] for each in restored)
        click.echo(f"{name}: {read[name]:.1f}, {seconds:.2f}, {read[name] / seconds:.0f} times")
    is_same = all(each["tokens"] == read["tokens"] for each in restored)
    click.echo(f"{restored[0]['cached']} tokens from {stored / 1e6:.0f} MB; same reply: {is_same}")


@main.command()
@model_file
@click.option("--repeats", default=5, show_default=True)
def short_chat(model: Path, repeats: int) -> None:
    """A short reply under ctx_size=auto, over the same with 4,096, as medians of paired runs."""
    (prompt,) = passages(model, 16, 1)
    pairs = [
        {size: in_a_new_process(model, prompt, 48, ctx_size=size) for size in sizes}
        for sizes in ([4096, "auto"][:: (-1) ** repeat] for repeat in range(repeats))
    ]
    for name in ("tokens/s", "from the start", "MB"):
        ratios = sorted(pair["auto"][name] / pair[4096][name] for pair in pairs)
        click.echo(f"{name}: {statistics.median(ratios):.3f} ({ratios[0]:.2f}-{ratios[-1]:.2f})")


@main.command()
@model_file
@click.option("--turns", default=20, show_default=True)
def agent(model: Path, turns: int) -> None:
    """Tokens read over tokens that were new, in a session that is restarted half-way.

    Each turn adds the last reply, as token ids, and a tool's result of 100 tokens.
    """
    results = passages(model, 100, 5 + turns)
    history = [token for _ in range(5) for token in results.pop(0)]
    read, new = 0, len(history)
    with tempfile.TemporaryDirectory() as folder:
        for half in (results[: turns // 2], results[turns // 2 :]):
            with Engine(model, "none", cache_dir=folder) as engine:
                for result in half:
                    history += result
                    reply = engine.generate(history, max_tokens=16, seed=1)
                    history += reply.tokens
                    read += reply.stats.prompt_tokens - reply.stats.cached_prompt_tokens
                    new += len(result)
    click.echo(f"{read} read, {new} new: {read / new:.3f}")


if __name__ == "__main__":
    main()
