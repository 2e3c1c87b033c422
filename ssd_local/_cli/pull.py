import os
import sys

import click

from .._models import choose_pair
from .._terminal.output import printable
from .flags import complete_model
from .help import EachFlagOnce
from .options import as_usage_error, fetch


@click.command(cls=EachFlagOnce, epilog="Example: ssd-local pull HuggingFaceTB/SmolLM3-3B:Q4_K_M")
@click.argument("model", shell_complete=complete_model)
def pull(model: str) -> None:
    """Fetch or convert MODEL, and print its local path.

    For a pair, the draft's path comes first and the target's last.
    """
    with as_usage_error():
        pair = choose_pair(model, None)
    paths = [fetch(name) for name in (pair.model, pair.draft) if name is not None]
    for path in reversed(paths):
        click.echo(os.fsencode(printable(str(path)) if sys.stdout.isatty() else path))
