from typing import Any

import click

from .._loading.setup import check_setup
from .._options import Speculation
from .._terminal.output import write
from .flags import DRAFT, LOADING, MODEL, PLACEMENT, THREADS, flags_for, with_flags
from .help import ManyFlags
from .options import as_usage_error


@click.command(
    cls=ManyFlags,
    short_help="Show the build, the devices and the placement.",
    epilog="Example: ssd-local doctor -m model.gguf",
)
@with_flags(DRAFT, MODEL, *LOADING, *PLACEMENT, *THREADS, *flags_for(Speculation(), ["mode"]))
def doctor(model: str | None, draft: str | None, **options: Any) -> None:
    """Show the build, devices, cores and kernels, and the placement that would be chosen.

    Nothing is downloaded or loaded.
    """
    with as_usage_error():
        pair, loading, speculation = check_setup(model, draft, options)

    from .diagnosis import diagnose

    for line in diagnose(pair, loading, speculation.mode):
        write(line + "\n")
