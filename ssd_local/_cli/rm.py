import click

from .._devices.machine import as_size
from .._errors import ModelError
from .._models import choose_pair
from .._terminal.output import write
from .flags import complete_model
from .help import EachFlagOnce
from .options import as_usage_error


@click.command(cls=EachFlagOnce, epilog="Example: ssd-local rm HuggingFaceTB/SmolLM3-3B:Q4_K_M")
@click.argument("model", shell_complete=complete_model)
def rm(model: str) -> None:
    """Remove what was fetched or converted for MODEL. Your own files are never removed.

    For a pair, that is both models. A checkpoint goes with the last file converted from it.
    """
    with as_usage_error():
        pair = choose_pair(model, None)

    from .._models.removal import plan_removal

    planned = [plan_removal(name) for name in (pair.model, pair.draft) if name is not None]
    if not (removals := [each for each in planned if each is not None]):
        raise ModelError(f"{model} is not on this machine. `ssd-local models` lists what is.")
    for removal in removals:
        lines = [f"Removed {path} ({as_size(path.stat().st_size)})\n" for path in removal.files]
        removal.carry_out()
        write("".join(lines))
