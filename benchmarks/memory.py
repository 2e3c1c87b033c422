"""Compares the estimate of a model's memory with what it has taken once its context is full."""

import click
import psutil

from ssd_local import Engine
from ssd_local._cli.options import fetch
from ssd_local._devices.footprint import dry_run, footprint_of
from ssd_local._models.header import Header
from ssd_local._native import core

REPLY_TOKENS = 32


@click.command(help=__doc__)
@click.argument("model")
@click.option("-c", "--ctx-size", default=2048, show_default=True)
def main(model: str, ctx_size: int) -> None:
    before = psutil.Process().memory_info().rss
    path = fetch(model)
    with Engine(path, "none", ctx_size=ctx_size) as engine:
        prompt = [1000 + 7 * at for at in range(ctx_size - REPLY_TOKENS)]
        engine.generate(prompt, max_tokens=REPLY_TOKENS)
        taken = psutil.Process().memory_info().rss - before
    header = Header(path)
    needs = footprint_of(header, dry_run(header, core.ContextSettings(ctx_size), our_kernels=True))
    estimate = sum(needs.layers) + needs.scratch + header.growth_when_packed()
    click.echo(f"Estimated {estimate / 1e6:,.0f} MB, and took {taken / 1e6:,.0f} MB.")
    click.echo(f"The ratio is {estimate / taken:.2f}.")
    click.echo(f"Of the estimate, {sum(needs.caches) / 1e6:,.0f} MB are caches.")


if __name__ == "__main__":
    main()
