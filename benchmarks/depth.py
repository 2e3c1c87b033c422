"""Measures speed against the depth of the context, beside llama-server, and plots it."""

import json
from collections.abc import Iterable
from contextlib import ExitStack
from itertools import permutations
from operator import lt
from pathlib import Path
from typing import Any

import click
import contenders
from compare import speed, warmed_up
from filler import passages

OURS = "ssd-local"
# From this depth on, a setting of the server that is slower at both kinds of work drops out. The
# other is credited with the better of their two times so far.
_DECIDED_FROM = 8000
Row = dict[str, Any]


@click.group(help=__doc__)
def main() -> None:
    pass


@main.command()
@click.argument("model", type=click.Path(exists=True, path_type=Path))
@click.argument("depths", nargs=-1, type=int, required=True)
@click.option("-t", "--threads", default=2, show_default=True)
@click.option("-n", "--max-tokens", default=24, show_default=True)
@click.option("--rounds", default=2, show_default=True, help="Replies at each depth.")
def measure(
    model: Path, depths: tuple[int, ...], threads: int, max_tokens: int, rounds: int
) -> None:
    """The engines take turns to read on to each depth, and to decode there. Prints JSON lines."""
    (text,) = passages(model, max(depths), 1)
    room = contenders.Room(max(depths) + 256, caches_ids=True)
    field = {OURS: contenders.ours(model, None, threads, "ar", room=room)}
    for flash in (True, False):
        server = contenders.server(model, threads, flash, room=room)
        field[server.name] = server
    seconds = dict.fromkeys(field, 0.0)
    with ExitStack() as stack:
        running = {name: stack.enter_context(warmed_up(each)) for name, each in field.items()}
        for start, depth in zip((0, *depths), depths, strict=False):
            turns = [
                {name: each.answer(text[:depth], max_tokens) for name, each in running.items()}
                for _ in range(rounds)
            ]
            paces = {}
            for name, first in turns[0].items():
                reading = first.read_tokens / first.first_token_seconds
                paces[name] = reading, speed([turn[name] for turn in turns])
                seconds[name] += (depth - start) / reading  # Tokens that it reads again are free.
                row = {"model": model.stem, "engine": name, "depth": depth}
                row["reading"] = round(depth / seconds[name], 2)
                row["decoding"] = round(paces[name][1], 2)
                click.echo(json.dumps(row))
            for loser, winner in permutations(paces.keys() - {OURS}, 2):
                if depth >= _DECIDED_FROM and all(map(lt, paces[loser], paces[winner])):
                    seconds[winner] = min(seconds[winner], seconds[loser])
                    del running[loser]


@main.command()
@click.argument("results", type=click.File())
@click.argument("picture", type=click.Path(path_type=Path))
def plot(results: Iterable[str], picture: Path) -> None:
    """Draws what `measure` printed, and prints our speed over the server's best."""
    from matplotlib import rc_context
    from matplotlib.figure import Figure

    rows: list[Row] = [json.loads(line) for line in results]
    models = list(dict.fromkeys(row["model"] for row in rows))
    figure = Figure(figsize=(8, 2.8 * len(models)), layout="constrained")
    for model, pair in zip(models, figure.subplots(len(models), 2, squeeze=False), strict=True):
        own = [row for row in rows if row["model"] == model]
        for work, axes in zip(("reading", "decoding"), pair, strict=True):
            for engine in dict.fromkeys(row["engine"] for row in own):
                points = [(row["depth"], row[work]) for row in own if row["engine"] == engine]
                axes.plot(*zip(*points, strict=True), marker=".", label=engine)
            axes.set(title=f"{model}, {work}", xlabel="Tokens of prompt", ylabel="Tokens/s")
            axes.set(xlim=(0, None), ylim=(0, None))
            for depth in dict.fromkeys(row["depth"] for row in own):
                speeds = {row["engine"]: row[work] for row in own if row["depth"] == depth}
                ours, best = speeds.pop(OURS), max(speeds.values())
                click.echo(f"{model}, {work} at {depth}: {ours}, {best}, {ours / best:.2f} times")
    figure.axes[1].legend(loc="lower left", fontsize="small")
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": OURS}):
        figure.savefig(picture, metadata={"Date": None})


if __name__ == "__main__":
    main()
