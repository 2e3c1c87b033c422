"""The names under which llama.cpp's tools publish a head or a projector beside its model."""

import re
from collections.abc import Iterable
from contextlib import suppress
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
    """Returns the best first. `files` are all that lie beside the model, and a folder above.

    One is named like `mmproj-MODEL-F16.gguf`. Only where there is no other model may it have a
    shorter name, such as `mmproj-F16.gguf`.
    """

    def rank(file: PurePath) -> tuple[int, int, str]:
        stem = file.stem.upper()
        types = (place for place, kind in enumerate(_PROJECTOR_TYPES) if kind in stem)
        return -len(_bare_name(file)), next(types, len(_PROJECTOR_TYPES)), stem

    folders = model.parents[: 2 if QUANTIZATION.fullmatch(model.parent.name.upper()) else 1]
    near = [file for file in files if file.parent in folders and file.suffix == ".gguf"]
    own = _bare_name(model)
    is_alone = all(_is_a_projector(file) or _bare_name(file).endswith(own) for file in near)
    fits = own.startswith if is_alone else own.__eq__
    return sorted((f for f in near if _is_a_projector(f) and fits(_bare_name(f))), key=rank)


def projector_beside(model: Path) -> Path | None:
    files: list[Path] = []
    for folder in (model := model.absolute()).parents[:2]:
        with suppress(OSError):
            files += folder.glob("[!.]*.gguf")
    return next((file for file in projectors_for(model, files) if file.is_file()), None)


def _is_a_projector(file: PurePath) -> bool:
    return "MMPROJ" in file.stem.upper()


def _bare_name(file: PurePath) -> str:
    name = _PROJECTOR.sub("", SHARD.sub("", file.stem).upper())
    return QUANTIZATION.sub("", name).strip("-._")
