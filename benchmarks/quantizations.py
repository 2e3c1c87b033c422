"""Each quantization's size, divergence from F16, and speed over the first's, on our kernels."""

import statistics
import time

import click
import numpy as np
from quality import divergences, load, tokenized_passages

from ssd_local._cli.options import fetch
from ssd_local._native import core

PASSES = {"decode": (1, 12), "verify": (4, 24), "prefill": (64, 64)}
"""The tokens in a pass, and in a turn."""


@click.command(help=__doc__)
@click.argument("repository")
@click.argument("quantizations", nargs=-1, required=True)
@click.option("--passages", default=4, show_default=True, help="For the divergence; 0 skips it.")
@click.option("--turns", default=9, show_default=True, help="For the speed.")
@click.option("-t", "--threads", default=2, show_default=True)
def main(
    repository: str, quantizations: tuple[str, ...], passages: int, turns: int, threads: int
) -> None:
    paths = [fetch(f"{repository}:{each}") for each in quantizations]
    models = [load(path, threads, True) for path in paths]
    texts = tokenized_passages(paths[0], max(1, passages))
    nats: list[list[float]] = [[] for _ in models]
    if passages:
        unquantized = load(fetch(f"{repository}:F16"), threads, True)
        for text in texts:
            truth = unquantized.logits(text, batch=32)
            for model, found in zip(models, nats, strict=True):
                found.extend(divergences(model.logits(text, batch=32), truth))
    speeds = [speeds_of(models, texts[0][:count], size, turns) for size, count in PASSES.values()]

    click.echo(f"{'':8}{'MB':>7}{'mean':>8}{'median':>8}{''.join(f'{name:>9}' for name in PASSES)}")
    for name, path, found, *ratios in zip(quantizations, paths, nats, *speeds, strict=True):
        divergence = f"{np.mean(found):8.3f}{np.median(found):8.3f}" if found else " " * 16
        cells = "".join(f"{ratio:9.2f}" for ratio in ratios)
        click.echo(f"{name:8}{path.stat().st_size / 1e6:7.0f}{divergence}{cells}")


def speeds_of(models: list[core.Model], tokens: list[int], batch: int, turns: int) -> list[float]:
    """The median over the turns of each model's speed over the first's."""

    def seconds(model: core.Model) -> float:
        began = time.perf_counter()
        model.logits(tokens, batch=batch)
        return time.perf_counter() - began

    rows = [[seconds(model) for model in models] for _ in range(turns)]
    return [statistics.median(row[0] / row[index] for row in rows) for index in range(len(models))]


if __name__ == "__main__":
    main()
