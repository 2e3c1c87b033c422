import dataclasses
import json
from pathlib import Path
from typing import Any

import click

from .._bench.prompts import BUILT_IN, read_prompts
from .._bench.report import Row, format_table
from .._bench.settings import list_settings
from .._models import choose_pair
from .._options import MODES, Loading, Sampling, Speculation
from .options import MODELS, SPECULATION, as_usage_error, fetch, sampling_options, with_options

_SAMPLING = Sampling(max_tokens=96, temperature=0, seed=1)


class _Several(click.ParamType[list[Any]]):
    """Values separated by commas."""

    def __init__(self, kind: click.ParamType[Any], name: str) -> None:
        self._kind = kind
        self.name = name

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        return [self._kind.convert(item.strip(), param, ctx) for item in value.split(",")]


@click.command()
@click.option(
    "-f",
    "--file",
    type=click.Path(path_type=Path),
    help="Prompts: JSON Lines with a 'prompt' field, or plain text with one a line. "
    " [default: a few built in]",
)
@click.option(
    "--mode",
    "modes",
    type=_Several(click.Choice(MODES), "modes"),
    help="Modes to compare, with commas.  [default: all that apply]",
)
@click.option(
    "-k",
    "--lookahead",
    "lookaheads",
    type=_Several(click.INT, "numbers"),
    help="Limits on draft tokens a round to compare, with commas.",
)
@click.option("--repeats", type=click.IntRange(1), default=1, help="Runs of each prompt.")
@click.option("--json", "as_json", is_flag=True, help="Print the figures as one JSON object.")
@with_options(*MODELS, *SPECULATION, *sampling_options(_SAMPLING))
def bench(
    file: Path | None,
    modes: list[str] | None,
    lookaheads: list[int] | None,
    repeats: int,
    as_json: bool,
    model: str | None,
    draft: str | None,
    **options: Any,
) -> None:
    """Compare the modes on this machine.

    The settings take turns on each prompt, and nothing stays cached from one run to the next.
    The baseline is plain decoding on llama.cpp's kernels.
    """
    with as_usage_error():
        pair = choose_pair(model, draft)
        loading = Loading().updated(options)
        sampling = _SAMPLING.updated(options)
        speculation = Speculation().updated(options)
        settings = list_settings(
            loading.kernels, speculation, modes, lookaheads, pair.draft is not None
        )
    prompts = BUILT_IN if file is None else read_prompts(file)

    from .._bench.measure import measure

    runs = measure(fetch(pair), loading, settings, sampling, prompts, repeats)
    rows = Row.compare(runs)
    if as_json:
        click.echo(json.dumps({"settings": [dataclasses.asdict(row) for row in rows]}))
    else:
        click.echo(format_table(rows))
