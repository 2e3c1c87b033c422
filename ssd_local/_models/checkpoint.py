"""Reads safetensors checkpoints, one tensor at a time."""

import json
import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
from gguf import GGMLQuantizationType as GgmlType
from gguf.utility import LocalTensor, SafetensorsLocal
from numpy.typing import NDArray

# numpy has no bfloat16, so those are carried as their bits.
_DTYPES: dict[GgmlType, np.dtype[Any]] = {
    GgmlType.F32: np.dtype("<f4"),
    GgmlType.F16: np.dtype("<f2"),
    GgmlType.BF16: np.dtype("<u2"),
}


class UnsupportedError(Exception):
    """The checkpoint is of a kind that we do not convert. The message says which."""


@dataclass(frozen=True)
class Tensor:
    name: str
    shape: tuple[int, ...]
    type: GgmlType
    load: Callable[[], NDArray[Any]]

    @property
    def dtype(self) -> np.dtype[Any]:
        return _DTYPES[self.type]

    @property
    def size(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize

    def as_float32(self) -> Self:
        def load() -> NDArray[np.float32]:
            if self.type == GgmlType.BF16:
                return (self.load().astype(np.uint32) << 16).view(np.float32)
            return self.load().astype(np.float32)

        return replace(self, type=GgmlType.F32, load=load)

    def as_float16(self) -> Self:
        load = self.as_float32().load
        return replace(self, type=GgmlType.F16, load=lambda: load().astype(np.float16))


class Checkpoint:
    def __init__(self, files: Iterable[Path]) -> None:
        self._tensors = [
            _describe(name, stored)
            for file in files
            for name, stored in SafetensorsLocal(file).tensors.items()
            if not name.endswith("_ids")  # BERT saves its ranges of positions and types.
        ]
        self.size = sum(tensor.size for tensor in self._tensors)

    def __iter__(self) -> Iterator[Tensor]:
        return iter(self._tensors)


def read_json(path: Path) -> dict[str, Any]:
    value = json.loads(path.read_bytes())
    if not isinstance(value, dict):
        raise ValueError(f"{path.name} holds no JSON object")
    return value


def read_optional_json(path: Path) -> dict[str, Any]:
    return read_json(path) if path.is_file() else {}


def weight_files(index: Path) -> list[str]:
    return sorted(set(read_json(index)["weight_map"].values()))


def _describe(name: str, stored: LocalTensor) -> Tensor:
    kind = GgmlType.__members__.get(stored.dtype)
    if kind not in _DTYPES:
        raise UnsupportedError(f"its tensor {name} is {stored.dtype}, not 16 or 32-bit floats")
    return Tensor(
        name,
        stored.shape,
        kind,
        lambda: stored.mmap_bytes().view(_DTYPES[kind]).reshape(stored.shape),
    )
