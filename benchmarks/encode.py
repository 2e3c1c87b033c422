"""Prints requests for `replay`: on each line a temperature, a seed, the most tokens of the reply,
and the tokens of the prompt."""

from itertools import product
from pathlib import Path

import click

from ssd_local import Engine
from ssd_local._bench.prompts import read_tasks


@click.command(help=__doc__)
@click.argument("file", type=click.Path(exists=True, path_type=Path))
@click.option("-m", "--model")
@click.option("--temp", "temperatures", type=float, multiple=True, default=[0, 0.8])
@click.option("-n", "--max-tokens", default=96)
@click.option("--first-seed", default=0)
def main(
    file: Path, model: str | None, temperatures: list[float], max_tokens: int, first_seed: int
) -> None:
    requests = product(temperatures, read_tasks(file))
    with Engine(model, "none") as engine:
        for seed, (temperature, task) in enumerate(requests, first_seed):
            prompt = engine.encode([{"role": "user", "content": task.prompt}])
            print(temperature, seed, max_tokens, *prompt)


if __name__ == "__main__":
    main()
