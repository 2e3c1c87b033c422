"""Compares the estimate of a model's memory with what it has taken once its context is full.

With a worker, half of the layers go there, and the comparison is with llama-server.
"""

from pathlib import Path

import click
import contenders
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
@click.option("--rpc", metavar="HOST:PORT", help="A worker.")
def main(model: str, ctx_size: int, rpc: str | None) -> None:
    prompt = [1000 + 7 * at for at in range(ctx_size - REPLY_TOKENS)]
    if rpc:
        beside_the_server(fetch(model), prompt, ctx_size, rpc)
    else:
        beside_the_estimate(fetch(model), prompt, ctx_size)


def beside_the_server(path: Path, prompt: list[int], ctx_size: int, rpc: str) -> None:
    devices = contenders.Devices("RPC0", gpu_layers=len(Header(path).layers) // 2, rpc=rpc)
    placed = {"devices": devices, "room": contenders.Room(ctx_size)}
    for contender in (
        contenders.ours(path, None, **placed),
        contenders.server(path, None, True, **placed),
    ):
        with contender.start() as running:
            running.answer(prompt, REPLY_TOKENS - 1)
            taken, peak = psutil.Process(running.pid).memory_info().rss, running.peak_bytes()
        click.echo(f"{contender.name}: {taken / 1e6:,.0f} MB, and {peak / 1e6:,.0f} at its peak.")


def beside_the_estimate(path: Path, prompt: list[int], ctx_size: int) -> None:
    before = psutil.Process().memory_info().rss
    with Engine(path, "none", ctx_size=ctx_size) as engine:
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
