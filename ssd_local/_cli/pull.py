import os

import click

from .._models import choose_pair
from .options import as_usage_error, fetch


@click.command()
@click.argument("model")
def pull(model: str) -> None:
    """Fetch or convert MODEL, and print its local path.

    For a pair, the draft's path comes first and the target's last.
    """
    with as_usage_error():
        pair = choose_pair(model, None)
    paths = [fetch(name) for name in (pair.model, pair.draft) if name is not None]
    for path in reversed(paths):
        click.echo(os.fsencode(path))
