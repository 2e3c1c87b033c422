"""What an 8-bit KV cache saves and costs beside F16: memory, speed and divergence."""

import statistics
from contextlib import ExitStack
from pathlib import Path

import click
import numpy as np
import psutil
from filler import passages
from quality import Logits, divergences, load

from ssd_local import Engine
from ssd_local._cli.options import fetch
from ssd_local._models import choose_pair

TYPES = ("f16", "q8_0")
PASSAGE_TOKENS = 768


@click.command(help=__doc__)
@click.option("-m", "--model", help="Named as for ssd-local.  [default: the default target]")
@click.option("--context", default=4000, show_default=True, help="Tokens before the timed ones.")
@click.option("--repeats", default=9, show_default=True)
@click.option("-t", "--threads", default=2, show_default=True)
def main(model: str | None, context: int, repeats: int, threads: int) -> None:
    path = fetch(choose_pair(model, "none").model)
    show_memory_and_speed(path, context, repeats, threads)
    for name, our_kernels in (("our", True), ("llama.cpp's", False)):
        f16, q8 = (logits(path, threads, our_kernels, kind) for kind in TYPES)
        click.echo(
            f"On {name} kernels: KL divergence from F16 {divergences(q8, f16).mean():.4f} nats, "
            f"{np.mean(q8.argmax(1) == f16.argmax(1)):.1%} of top tokens agree"
        )


def show_memory_and_speed(path: Path, context: int, repeats: int, threads: int) -> None:
    (prompt,) = passages(path, context, 1)
    speeds: dict[str, list[float]] = {kind: [] for kind in TYPES}
    with ExitStack() as stack:
        engines, grown = {}, {}
        for kind in TYPES:
            engine = Engine(
                path, "none", mode="ar", threads=threads, ctx_size=context + 64, cache_type=kind
            )
            engines[kind] = stack.enter_context(engine)
            before = psutil.Process().memory_info().rss
            engine.generate(prompt, max_tokens=1)
            grown[kind] = psutil.Process().memory_info().rss - before
        for kind in TYPES * repeats:
            reply = engines[kind].generate(prompt, max_tokens=16, temperature=0)
            speeds[kind].append(reply.stats.tokens_per_second)
    for kind in TYPES:
        speed = statistics.median(speeds[kind])
        click.echo(f"{kind}: {grown[kind] / 1e6:.0f} MB for the prompt, then {speed:.1f} tokens/s")


def logits(path: Path, threads: int, our_kernels: bool, kind: str) -> Logits:
    model = load(path, threads, our_kernels, PASSAGE_TOKENS, q8_cache=kind == "q8_0")
    return model.logits(passages(path, PASSAGE_TOKENS, 1)[0], batch=32)


if __name__ == "__main__":
    main()
