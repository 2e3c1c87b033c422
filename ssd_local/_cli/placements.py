import dataclasses
import json
import tempfile
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import click

from .._bench.prompts import BUILT_IN
from .._directories import data_directory
from .._errors import Error
from .._loading.setup import check_setup
from .._options import DeviceRequest, Loading, Sampling
from .._terminal.output import write
from .flags import DRAFT, LOADING, MODEL, REPEATS, THREADS, with_flags
from .help import EachFlagOnce
from .options import as_usage_error, fetch

_NAMES = (
    *("cpu-draft", "one-gpu", "gpu-each", "split"),
    *("experts", "expert-cache", "half", "gpu-draft", "cpu"),
)


@click.command(cls=EachFlagOnce, short_help="Check and time each placement on the devices.")
@click.option(
    "--random-weights",
    "size",
    type=click.Choice(["8b", "1.7b", "hybrid", "mixture"]),
    is_flag=False,
    flag_value="8b",
    help="Download nothing: use a random pair with a target of this size, or a model of this kind "
    "with its own head.  [default size: 8b]",
)
@click.option(
    "-n", "--max-tokens", type=click.IntRange(2), default=64, show_default=True, help="In a reply."
)
@REPEATS
@click.option(
    "--only",
    type=click.Choice(_NAMES),
    multiple=True,
    metavar="NAME",
    help=f"Run just this placement: {', '.join(_NAMES[:-1])} or {_NAMES[-1]}. Repeatable.",
)
@click.option("--json", "as_json", is_flag=True, help="Print the figures as one JSON object.")
@with_flags(DRAFT, MODEL, *LOADING, *THREADS)
def placements(
    size: str | None,
    repeats: int,
    only: tuple[str, ...],
    as_json: bool,
    model: str | None,
    draft: str | None,
    **options: Any,
) -> None:
    """Check exactness, and time ar, sd and ssd, in each placement that this machine allows.

    It fails if a token differs from plain decoding's other than at a near-tie.
    """
    if size is not None and (model or draft):
        raise click.UsageError("--random-weights makes its own models; drop it, or -m and -d")
    with as_usage_error():
        pair = check_setup(model, draft, {}).pair
        loading = Loading().updated(options)
        sampling = Sampling(temperature=0, seed=1).updated(options)
    if pair.draft is None:
        raise click.UsageError("placements are of two models; name a draft with -d")

    from .._bench.placements import NEAR_TIE, try_placements
    from .._bench.table import trial_lines
    from .._devices.build import Build
    from .._devices.hardware import Hardware
    from .._loading.loader import read_model
    from .._models.random_shapes import SHAPES
    from .._models.random_weights import random_pair

    with ExitStack() as stack:
        hardware = stack.enter_context(Hardware([DeviceRequest()], loading.workers))
        if not hardware.machine.devices:
            click.echo(Build.installed().why_no_gpu(), err=True)
        if size is None:
            title = f"{pair.model} with {pair.draft}"
            files = fetch(pair.model), fetch(pair.draft)
        else:
            shapes = " with ".join(shape.name for shape in SHAPES[size])
            title = f"RANDOM WEIGHTS in the shapes of {shapes}. Their agreement is made up."
            data_directory().mkdir(parents=True, exist_ok=True)  # /tmp may be in RAM
            folder = stack.enter_context(
                tempfile.TemporaryDirectory("", ".random-", data_directory())
            )
            files = random_pair(SHAPES[size], Path(folder))
        target = read_model(files[0])
        drafting = read_model(files[1], target)

        if not as_json:
            write(f"{title}\n")
        trials = []
        for trial in try_placements(
            hardware, target, drafting, loading, BUILT_IN[::2], sampling, repeats, only
        ):
            trials.append(trial)
            if not as_json:
                write("\n".join(["", *trial_lines(trial), ""]))

    exact = all(trial.exact for trial in trials)
    if as_json:
        listed = [dataclasses.asdict(trial) for trial in trials]
        whole = {"models": title, "random_weights": size is not None, "exact": exact}
        write(json.dumps({**whole, "placements": listed}) + "\n")
    if not any(trial.runs for trial in trials):
        raise Error(f"No placement could be run. {trials[-1].skipped}")
    if not exact:
        wrong = "; ".join(trial.placement for trial in trials if not trial.exact)
        raise Error(
            f"Tokens differ by more than a near-tie of {NEAR_TIE} in logits with: {wrong}. "
            "Use --mode ar there, and report it with the output of `ssd-local doctor`."
        )
    if not as_json:
        write(f"\nExact, apart from any near-ties above: logits within {NEAR_TIE}.\n")
