from typing import Any

import click

from .._models import choose_pair
from .._options import Loading, Speculation
from .options import DRAFT, MODELS, PLACEMENT, as_usage_error, tunable_options, with_options
from .output import write


@click.command()
@with_options(
    DRAFT, *MODELS, *PLACEMENT, *tunable_options(False, ["threads", "draft_threads", "mode"])
)
def doctor(model: str | None, draft: str | None, **options: Any) -> None:
    """Show the build, devices, cores and kernels, and the placement that would be chosen.

    Nothing is downloaded or loaded.
    """
    with as_usage_error():
        pair = choose_pair(model, draft)
        loading = Loading().updated(options)
        speculation = Speculation().updated(options)
        speculation.check_draft(pair.draft is not None)
        loading.wishes(pair.draft is not None)

    from .._devices.diagnosis import diagnose

    for line in diagnose(pair, loading, speculation.mode):
        write(line + "\n")
