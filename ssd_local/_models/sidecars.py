"""The names under which llama.cpp's tools publish a head beside its model."""

from collections.abc import Iterable
from pathlib import PurePath
from typing import TypeVar

from .gguf_file import QUANTIZATION, SHARD

# Those that can draft ahead of a verification come first.
_PREFIXES = ("MTP", "EAGLE3", "DSPARK", "DFLASH")
_PREFERRED_TYPES = ("Q8", "Q6", "Q5", "Q4", "F16")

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


def _bare_name(file: PurePath) -> str:
    return QUANTIZATION.sub("", SHARD.sub("", file.stem).upper()).rstrip("-._")
