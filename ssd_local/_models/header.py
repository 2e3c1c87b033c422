"""What a GGUF file holds, read without loading it."""

import os
import re
from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from typing import Any

from .._errors import ModelError
from .._native import core

_MOST_LAYERS = 10_000
_LAYER = re.compile(r"blk\.(\d{1,4})\.(.*)")

MTP_FAMILIES = [name for k in core.HEAD_KINDS if k.extends_its_target for name in k.architectures]

POOLINGS = {"mean": 1, "cls": 2, "last": 3, "rank": 4}
"""These are llama.cpp's numbers."""

_HEAD = "which only drafts for the model that it was made for"
_NOT_MODELS = {  # The keys are values of general.type or general.architecture.
    "adapter": "a LoRA adapter, which goes with its base model as lora (--lora)",
    **dict.fromkeys(
        ["mmproj", "clip"], "an mmproj file, which encodes images or sound for a model"
    ),
    "imatrix": "an importance matrix, which only guides quantization",
    "controlvector": "a control vector, which only steers a model",
}


class Header:
    def __init__(self, path: Path) -> None:
        self.path = path
        try:
            self.native = core.read_header(os.fsencode(path))
        except RuntimeError as error:
            raise ModelError(
                f"{path} does not load: {error}. Fetch the file again, or choose another model."
            ) from error
        self.architecture = self.text("general.architecture")
        self.tensors = self.native.tensor_bytes()
        self.size = sum(self.tensors.values())

    def number(self, name: str, layer: int = 0) -> int:
        """One of the architecture's settings, some of which vary by layer; zero if it is absent."""
        values = self.native.values(f"{self.architecture}.{name}") or [0]
        value = values[min(layer, len(values) - 1)]
        return value if isinstance(value, int) else 0

    def numbers(self, name: str) -> list[int]:
        values = self.native.values(f"{self.architecture}.{name}")
        return [value for value in values if isinstance(value, int)]

    @property
    def trunk_layers(self) -> int:
        """Counts the layers before any MTP layer."""
        return self.number("block_count") - self.number("nextn_predict_layers")

    @property
    def head(self) -> core.HeadKind | None:
        """If the file is only a head, this is its kind."""
        lacks_a_trunk = self.tensors and not any(self.layers[:1])
        is_a_layer = lacks_a_trunk and self.number("nextn_predict_layers")
        for kind in core.HEAD_KINDS:
            if is_a_layer if kind.extends_its_target else self.architecture in kind.architectures:
                return kind
        return None

    @property
    def head_title(self) -> str:
        assert self.head is not None
        return f"{'an' if self.head.name[0] in 'EM' else 'a'} {self.head.name} head"

    @property
    def has_own_head(self) -> bool:
        """Whether it is a whole model, with an MTP layer that can be run."""
        has_layer = f"blk.{self.trunk_layers}.nextn.eh_proj.weight" in self.tensors
        return has_layer and self.architecture in MTP_FAMILIES and not self.head

    @property
    def quantization(self) -> str:
        from gguf import LlamaFileType

        names = {kind.value: kind.name.partition("_")[2] for kind in LlamaFileType}
        stated = self.native.values("general.file_type") or [-1]
        return names.get(stated[0]) or self.native.main_type().upper()

    @cached_property
    def layers(self) -> list[dict[str, int]]:
        """Each layer maps its tensors to their sizes in bytes."""
        count = min(self.number("block_count"), _MOST_LAYERS)  # Some may have no tensors.
        layers: list[dict[str, int]] = [{} for _ in range(count)]
        for name, size in self.tensors.items():
            if match := _LAYER.fullmatch(name):
                layers += [{} for _ in range(len(layers), int(match[1]) + 1)]
                layers[int(match[1])][match[2]] = size
        return layers

    @cached_property
    def spellings(self) -> list[bytes]:
        return [s for s in self.native.values("tokenizer.ggml.tokens") if isinstance(s, bytes)]

    def uncovered_matrices(self) -> dict[str, list[str]]:
        """Returns the names of the matrices that our kernels leave to llama.cpp's, by type."""
        names: dict[str, list[str]] = {}
        for name, kind in self.native.uncovered_matrices().items():
            names.setdefault(kind.upper(), []).append(name)
        return names

    def growth_when_packed(self) -> int:
        """Our kernels widen IQ2 and IQ3, and so need this many bytes more than the file has."""
        return self.native.growth_when_packed()

    def what_else(self) -> str | None:
        """What it is, if it is not a model that writes text."""
        if known := _NOT_MODELS.get(self.text("general.type")) or _NOT_MODELS.get(
            self.architecture
        ):
            return known
        if not self.tensors:
            return "a vocabulary with no weights"
        if self.head:
            return f"{self.head_title}, {_HEAD}"
        if self.is_encoder:
            return "an embedding model or another encoder, which cannot write text token by token"
        return None

    @property
    def pooling(self) -> str | None:
        """How the states of a text's tokens become one vector, if the file says."""
        named = {number: name for name, number in POOLINGS.items()}.get(self.number("pooling_type"))
        # Most rerankers' files name none, and have only the layer that gives the score.
        return named or (
            "rank" if {"cls.weight", "cls.output.weight"} & self.tensors.keys() else None
        )

    @property
    def is_encoder(self) -> bool:
        causal = self.native.values(f"{self.architecture}.attention.causal")
        return not self.head and (causal == [False] or self.pooling is not None)

    def misfit_as_adapter(self, base: "Header") -> str | None:
        """Says why it cannot adapt `base`. The tensors' shapes are left for llama.cpp to check."""
        if self.text("general.type") != "adapter":
            return "it is no LoRA adapter"
        if self.architecture != base.architecture:
            return f"it was made for a {self.architecture} model, not a {base.architecture} one"
        if self.has("adapter.alora.invocation_tokens"):
            return "it is an activated LoRA, which applies to only a part of the prompt"
        return None

    def impossible_setting(self) -> str | None:
        """Describes a bad setting that llama.cpp would crash on, if the header has one."""
        routed = [at for at, layer in enumerate(self.layers) if "ffn_gate_inp.weight" in layer]
        rules: dict[str, Callable[[list[Any]], bool]] = {
            "attention.layer_norm_rms_epsilon": lambda values: values[0] >= 0,
            "attention.layer_norm_epsilon": lambda values: values[0] >= 0,
            "full_attention_interval": lambda values: values[0] > 0,
            "rope.dimension_sections": lambda values: min(values) >= 0,
            "expert_used_count": lambda values: all(values[at % len(values)] for at in routed),
        }
        for name, holds in rules.items():
            values = self.native.values(f"{self.architecture}.{name}")
            if values and not isinstance(values[0], bytes) and not holds(values):
                return f"its {name} is {', '.join(map(str, values[:8]))}"
        return None

    def has(self, key: str) -> bool:
        return bool(self.native.values(key))

    def text(self, key: str) -> str:
        (value, *_) = self.native.values(key) or [b""]
        return value.decode(errors="replace") if isinstance(value, bytes) else ""
