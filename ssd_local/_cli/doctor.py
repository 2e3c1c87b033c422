from typing import Any

import click

from .options import DRAFT, MODELS, PLACEMENT, engine_options, tunable_options, with_options
from .output import write


@click.command()
@with_options(
    DRAFT, *MODELS, *PLACEMENT, *tunable_options(False, ["threads", "draft_threads", "mode"])
)
def doctor(model: str | None, draft: str | None, **options: Any) -> None:
    """Show the build, devices, cores and kernels, and the placement that would be chosen.

    Nothing is downloaded or loaded.
    """
    pair, loading, speculation = engine_options(model, draft, options)

    from .diagnosis import diagnose

    for line in diagnose(pair, loading, speculation.mode):
        write(line + "\n")
