"""Granite: Llama with four multipliers, and in some models a mixture of experts."""

import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import gguf
import numpy as np

from ..checkpoint import Tensor, UnsupportedError
from .llama import Llama

_FUSED_BLOCK = re.compile(
    r"model\.layers\.(\d+)\.(block_sparse_moe|shared_mlp)\.(input|output)_linear\.weight"
)


class Granite(Llama):
    def __init__(self, config: dict[str, Any]) -> None:
        super().__init__(config)
        self.experts = config.get("num_local_experts") or 0
        self.kind = gguf.MODEL_ARCH.GRANITE_MOE if self.experts else gguf.MODEL_ARCH.GRANITE
        self._shared_size: int = config.get("shared_intermediate_size") or 0
        if self._shared_size and not self.experts:  # the shared expert is then the whole block
            self._feed_forward_size = self._shared_size

    def describe(self, writer: gguf.GGUFWriter) -> None:
        super().describe(writer)
        config = self._config
        # Transformers takes 1 for each of these, where llama.cpp has defaults of its own.
        writer.add_attention_scale(config.get("attention_multiplier", 1.0))
        writer.add_embedding_scale(config.get("embedding_multiplier", 1.0))
        writer.add_residual_scale(config.get("residual_multiplier", 1.0))
        writer.add_logit_scale(config.get("logits_scaling", 1.0))
        if self.experts:
            writer.add_expert_count(self.experts)
            writer.add_expert_used_count(config["num_experts_per_tok"])
            if self._shared_size:
                writer.add_expert_shared_feed_forward_length(self._shared_size)

    def _translate(self, tensor: Tensor) -> Iterator[Tensor]:
        if not (match := _FUSED_BLOCK.fullmatch(tensor.name)):
            yield from super()._translate(tensor)
            return
        layer, block, side = match.groups()
        suffix = "_exps" if block == "block_sparse_moe" else "_shexp" if self.experts else ""
        if side == "input":
            parts = {"gate": _half_of_rows(tensor, 0), "up": _half_of_rows(tensor, 1)}
        else:
            parts = {"down": tensor}
        for role, part in parts.items():
            yield replace(part, name=f"blk.{layer}.ffn_{role}{suffix}.weight")


class GraniteHybrid(Granite):
    """Granite 4's class, which its models with attention in every layer use too."""

    def __init__(self, config: dict[str, Any]) -> None:
        if set(config.get("layer_types") or ["mamba"]) - {"attention", "full_attention"}:
            raise UnsupportedError("it has Mamba layers")
        if config.get("position_embedding_type") != "rope":
            raise UnsupportedError("it has no rotary positions")
        super().__init__(config)


def _half_of_rows(tensor: Tensor, half: int) -> Tensor:
    """Of a matrix, or of each expert's."""
    *experts, rows, columns = tensor.shape
    return replace(
        tensor,
        shape=(*experts, rows // 2, columns),
        load=lambda: np.ascontiguousarray(np.split(tensor.load(), 2, axis=-2)[half]),
    )
