"""What the converter needs to know of a family."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import Any, Protocol

import gguf

from ..checkpoint import Checkpoint, Tensor, UnsupportedError


class Description(Protocol):
    def describe(self, writer: gguf.GGUFWriter) -> None: ...


class Contents(Description, Protocol):
    """What one GGUF file holds."""

    kind: gguf.MODEL_ARCH

    def tensors(self, checkpoint: Checkpoint) -> Iterator[Tensor]: ...


class Architecture(ABC):
    kind: gguf.MODEL_ARCH
    experts = 0
    is_encoder = False
    own_files: tuple[str, ...] = ()
    """`read` needs these beside the tokenizer's, where the repository has them."""
    projector: Contents | None = None
    """If the model takes pictures, `read` sets this."""

    def __init__(self, config: dict[str, Any]) -> None:
        if config.get("quantization_config"):
            raise UnsupportedError("its weights are quantized already, in another format")
        self._config = config
        self.vocabulary_size: int = config["vocab_size"]

    @abstractmethod
    def read(self, folder: Path) -> Description:
        """Reads the small files, and returns the tokenizer."""

    @abstractmethod
    def describe(self, writer: gguf.GGUFWriter) -> None: ...

    @abstractmethod
    def tensors(self, checkpoint: Checkpoint) -> Iterator[Tensor]: ...

    def _name_of(self, tensor: str) -> str:
        return name_in(self._names, tensor)

    @cached_property
    def _names(self) -> gguf.TensorNameMap:
        return gguf.get_tensor_name_map(self.kind, self._config["num_hidden_layers"])


def name_in(names: gguf.TensorNameMap, tensor: str) -> str:
    """Returns llama.cpp's name for one of the checkpoint's tensors."""
    if (name := names.get_name(tensor, try_suffixes=(".weight", ".bias"))) is None:
        raise UnsupportedError(f"its tensor {tensor} is not one of its architecture's")
    return name
