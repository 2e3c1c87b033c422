"""Chooses among what a Hugging Face repository holds, and what of it is here already."""

import re
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

from .._errors import ModelError
from .._progress import OnProgress
from . import store
from .names import Repository

GGUF_DEFAULT = "Q4_K_M"
CONVERTED_DEFAULT = "Q4_0"
SHARD = re.compile(r"-(\d{5})-of-(\d{5})$")
_QUANTIZATION = re.compile(r"(?:UD-)?(?:[IT]?Q\d\w*|B?FP?(?:16|32)|MXFP4\w*)$")
_NOT_MODELS = ("MMPROJ", "IMATRIX")


def find_here(repository: Repository) -> Path | None:
    if (converted := _converted_path(repository)).is_file():
        return converted

    from .hub import cached_snapshots

    for folder, files in cached_snapshots(repository.name):
        if shards := choose_gguf(files, repository.quantization or GGUF_DEFAULT):
            return folder / shards[0]
    return None


def obtain(repository: Repository, on_progress: OnProgress) -> Path:
    if found := find_here(repository):
        return found

    from .hub import Hub

    wanted = repository.quantization or GGUF_DEFAULT
    hub = Hub(repository.name, on_progress)
    if shards := choose_gguf(hub.files, wanted):
        return hub.download(shards) / shards[0]
    if offered := sorted({_label(stem) for stem in _whole_models(hub.files)}):
        raise ModelError(
            f"{repository.name} has no {wanted} file. It offers {', '.join(offered)}; "
            f"name one as {repository.name}:{offered[0]}."
        )

    from .convert import convert

    converted = _converted_path(repository)
    convert(hub, repository.quantization or CONVERTED_DEFAULT, converted, on_progress)
    return converted


def choose_gguf(files: Iterable[str], quantization: str) -> list[str]:
    """The shards of the model with that quantization, in order; empty if there is none."""
    models = _whole_models(files)
    ending = re.compile(rf"(^|[-./_]){re.escape(quantization)}$")
    matches = [stem for stem in models if ending.search(stem.upper())]
    return models[min(matches, key=lambda stem: (len(stem), stem))] if matches else []


def _converted_path(repository: Repository) -> Path:
    return store.converted_path(repository.name, repository.quantization or CONVERTED_DEFAULT)


def _whole_models(files: Iterable[str]) -> dict[str, list[str]]:
    groups: defaultdict[tuple[str, int], list[str]] = defaultdict(list)
    for file in sorted(files):
        stem, _, extension = file.rpartition(".")
        if extension.lower() == "gguf" and not any(word in stem.upper() for word in _NOT_MODELS):
            shard = SHARD.search(stem)
            groups[SHARD.sub("", stem), int(shard[2]) if shard else 1].append(file)
    return {stem: shards for (stem, count), shards in groups.items() if len(shards) == count}


def _label(stem: str) -> str:
    match = _QUANTIZATION.search(stem.upper())
    return match[0] if match else stem.rpartition("/")[2]
