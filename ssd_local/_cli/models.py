import dataclasses
import json
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import click

from .._devices.machine import as_size
from .._errors import ModelError
from .._models import choose_pair, locate_here
from .._models.names import catalogue
from .._terminal.output import write
from .._text.tables import aligned
from .help import EachFlagOnce
from .options import as_usage_error

if TYPE_CHECKING:
    from .._loading.inventory import Entry


@click.command(cls=EachFlagOnce, short_help="List the models on this machine.")
@click.argument("folders", nargs=-1, type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option("-m", "--model", help="A target: say which files can draft for it, and why not.")
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
def models(folders: tuple[Path, ...], model: str | None, as_json: bool) -> None:
    """List the GGUF files in FOLDERS and in the usual places, and the known pairs.

    Those places are ssd-local's own folder and the caches of Hugging Face, llama.cpp, LM Studio
    and Ollama. Nothing is downloaded.
    """
    with as_usage_error():
        name = choose_pair(model, None).model

    from .._loading.inventory import examine
    from .._loading.loader import read_model
    from .._models.discovery import discover

    target = None
    if model is not None:
        if (path := locate_here(name)) is None:
            raise ModelError(f"{name} is not on this machine. Fetch it: ssd-local pull {name}")
        target = read_model(path)
    entries = [examine(file, target) for file in discover(folders, target.path if target else None)]
    if as_json:
        listed = {
            "models": [dataclasses.asdict(entry) for entry in entries],
            "pairs": {name: dataclasses.asdict(pair) for name, pair in catalogue().items()},
        }
        write(json.dumps(listed) + "\n")
    elif target is None:
        write("\n".join([*_files(entries), "", "Pairs:", _pairs(), ""]))
    else:
        fit, unfit = ([e for e in entries if e.can_draft is can] for can in (True, False))
        fit.sort(key=lambda entry: -(entry.speedup or 0))
        lines = [f"Can draft for {target.path.name}:", *_files(fit), "", "Cannot:", *_files(unfit)]
        write("\n".join([*lines, ""]))


def _files(entries: Sequence["Entry"]) -> Iterator[str]:
    if not entries:
        yield "No GGUF files."
        return
    rows = [
        [
            entry.name,
            "-" if entry.bytes is None else as_size(entry.bytes),
            entry.quantization or "-",
            entry.architecture or "-",
            entry.source,
        ]
        for entry in entries
    ]
    for line, entry in zip(aligned(rows, left=(0, 2, 3, 4)), entries, strict=True):
        yield line
        yield f"    {entry.path}"
        if remark := entry.why_not or entry.problem or entry.verdict:
            yield f"    {remark[0].upper()}{remark[1:]}."


def _pairs() -> str:
    rows = [
        [name, "run" if pair.run else "never run", f"{pair.model} with {pair.draft}"]
        for name, pair in catalogue().items()
    ]
    return "\n".join(aligned(rows, left=range(3)))
