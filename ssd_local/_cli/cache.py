import json
import time
from pathlib import Path

import click

from .._devices.machine import as_size
from .._directories import cache_directory
from .._errors import Error
from .._prompt_folder import PromptFolder
from .._terminal.output import printable, write
from .._text.tables import aligned
from .help import EachFlagOnce


@click.command(cls=EachFlagOnce, epilog="Example: ssd-local cache --clear")
@click.option(
    "--cache-dir",
    type=click.Path(file_okay=False, path_type=Path),
    help="Where they are kept.  [default: the user's cache folder]",
)
@click.option("--clear", is_flag=True, help="Remove them all.")
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
def cache(cache_dir: Path | None, clear: bool, as_json: bool) -> None:
    """List or clear the prompts that are kept on disk."""
    folder = PromptFolder(cache_dir or cache_directory())
    shelves = folder.shelves()
    if clear:
        folder.clear()
        if folder.shelves():
            raise Error(
                f"Some files remain in {folder.path}. Check their permissions, and stop any "
                "ssd-local that is writing there."
            )
    total = sum(shelf.bytes for shelf in shelves)
    if as_json:
        models = [shelf._asdict() for shelf in shelves]
        write(json.dumps({"folder": str(folder.path), "bytes": total, "models": models}) + "\n")
        return
    rows = [
        [model, as_size(size), time.strftime("%Y-%m-%d %H:%M", time.localtime(used))]
        for model, size, used in shelves
    ]
    summary = f"Removed {as_size(total)} from" if clear else f"{as_size(total)} in"
    lines = [*(aligned(rows, left=(0, 2)) if rows else ()), f"{summary} {folder.path}"]
    write("".join(f"{printable(line)}\n" for line in lines))
