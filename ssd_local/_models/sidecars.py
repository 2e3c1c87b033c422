"""The names under which llama.cpp's tools publish a head or a projector beside its model."""

import re
from collections.abc import Iterable
from pathlib import Path, PurePath
from typing import TypeVar

from .gguf_file import QUANTIZATION, SHARD

# Those that can draft ahead of a verification come first.
_PREFIXES = ("MTP", "EAGLE3", "DSPARK", "DFLASH")
_PREFERRED_TYPES = ("Q8", "Q6", "Q5", "Q4", "F16")
# A projector is small, and loses more by quantization than its model does.
_PROJECTOR_TYPES = ("-F16", "F16", "Q8", "F32")
_PROJECTOR = re.compile(r"[-._]?MMPROJ(?:-MODEL)?")

File = TypeVar("File", bound=PurePath)


def heads_named_for(model: PurePath, files: Iterable[File]) -> list[File]:
    """Returns those like `mtp-MODEL-Q8_0.gguf`, in any quantization, the best first."""

    def rank(file: PurePath) -> tuple[int, int, str]:
        stem = file.stem.upper()
        types = (place for place, kind in enumerate(_PREFERRED_TYPES) if kind in stem)
        return _PREFIXES.index(stem.partition("-")[0]), next(types, len(_PREFERRED_TYPES)), stem

    names = {f"{prefix}-{_bare_name(model)}" for prefix in _PREFIXES}
    heads = (file for file in files if file.suffix == ".gguf" and not SHARD.search(file.stem))
    return sorted((file for file in heads if _bare_name(file) in names), key=rank)


def projectors_for(model: PurePath, files: Iterable[File]) -> list[File]:
    """Returns those of a repository's files that suit it, the best first.

    One is named like `mmproj-MODEL-F16.gguf`, or with less of the model's name, or with none.
    """

    def rank(file: PurePath) -> tuple[int, int, str]:
        stem = file.stem.upper()
        types = (place for place, kind in enumerate(_PROJECTOR_TYPES) if kind in stem)
        return -len(_bare_name(file)), next(types, len(_PROJECTOR_TYPES)), stem

    projectors = (file for file in files if file.suffix == ".gguf" and _is_a_projector(file))
    return sorted((file for file in projectors if _bare_name(file) in _bare_name(model)), key=rank)


def projector_beside(model: Path) -> Path | None:
    """In a folder of several models, a projector must have the whole name of its own."""
    model, own = model.absolute(), _bare_name(model)
    if repository := repository_folder(model):
        files = [*repository.rglob("*.gguf")]
    else:
        folders = model.parents[: 2 if QUANTIZATION.search(model.parent.name.upper()) else 1]
        files = [file for folder in folders for file in folder.glob("[!.]*.gguf")]
        if not all(_is_a_projector(file) or _bare_name(file).endswith(own) for file in files):
            files = [file for file in files if _bare_name(file) == own]
    return next((file for file in projectors_for(model, files) if file.is_file()), None)


def repository_folder(file: Path) -> Path | None:
    """Returns the folder of its commit, if the file lies in Hugging Face's cache."""
    return next((each for each in file.parents if each.match("models--*/snapshots/*")), None)


def _is_a_projector(file: PurePath) -> bool:
    return "MMPROJ" in file.stem.upper()


def _bare_name(file: PurePath) -> str:
    name = _PROJECTOR.sub("", SHARD.sub("", file.stem).upper())
    return QUANTIZATION.sub("", name).strip("-._")
