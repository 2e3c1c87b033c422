"""Prints a target's replies for `replay`: on each line a temperature, the prompt's length, and the
tokens of both."""

from pathlib import Path

import click

from ssd_local import Engine
from ssd_local._bench.prompts import read_tasks


@click.command(help=__doc__)
@click.option("-m", "--model")
@click.option(
    "-f",
    "--file",
    type=click.Path(exists=True, path_type=Path),
    default=Path(__file__).with_name("tuning.jsonl"),
)
@click.option("--temp", "temperatures", type=float, multiple=True, default=[0, 0.8])
@click.option("-n", "--max-tokens", default=96)
def main(model: str | None, file: Path, temperatures: list[float], max_tokens: int) -> None:
    with Engine(model) as engine:
        for task in read_tasks(file):
            prompt = engine.encode([{"role": "user", "content": task.prompt}])
            for temperature in temperatures:
                reply = engine.generate(
                    prompt, temperature=temperature, seed=0, max_tokens=max_tokens
                )
                print(temperature, len(prompt), *prompt, *reply.tokens)


if __name__ == "__main__":
    main()
