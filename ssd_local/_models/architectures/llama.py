"""Llama, of which the other families are variations."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import gguf
import numpy as np
from numpy.typing import NDArray

from ..checkpoint import Checkpoint, Tensor, UnsupportedError
from ..tokenizer import Tokenizer
from .base import Architecture, Description


class Llama(Architecture):
    kind = gguf.MODEL_ARCH.LLAMA
    _rope_types: tuple[str, ...] = ("default", "linear", "llama3")
    _default_rope_base = 10_000.0

    def __init__(self, config: dict[str, Any]) -> None:
        super().__init__(config)
        if config.get("hidden_act", "silu") != "silu":
            raise UnsupportedError(f"its activation is {config['hidden_act']}, not silu")

        self._feed_forward_size: int = config["intermediate_size"]
        self._heads: int = config["num_attention_heads"]
        self._kv_heads: int = config.get("num_key_value_heads") or self._heads
        self._head_size: int = config.get("head_dim") or config["hidden_size"] // self._heads
        self._rope: dict[str, Any] = (
            config.get("rope_parameters") or config.get("rope_scaling") or {}
        )
        self._rope_base: float = (
            self._rope.get("rope_theta") or config.get("rope_theta") or self._default_rope_base
        )
        self._rope_type: str = self._rope.get("rope_type") or self._rope.get("type") or "default"
        if self._rope_type not in self._rope_types:
            raise UnsupportedError(f"it scales positions by the {self._rope_type} method")

    def read(self, folder: Path) -> Description:
        return Tokenizer(folder, self.vocabulary_size)

    def describe(self, writer: gguf.GGUFWriter) -> None:
        config = self._config
        writer.add_vocab_size(self.vocabulary_size)
        writer.add_block_count(config["num_hidden_layers"])
        writer.add_context_length(config["max_position_embeddings"])
        writer.add_embedding_length(config["hidden_size"])
        writer.add_feed_forward_length(self._feed_forward_size)
        writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
        writer.add_head_count(self._heads)
        writer.add_head_count_kv(self._kv_heads)
        writer.add_key_length(self._head_size)
        writer.add_value_length(self._head_size)
        writer.add_rope_dimension_count(self._head_size)
        writer.add_rope_freq_base(self._rope_base)
        if self._rope_type == "linear":
            writer.add_rope_scaling_type(gguf.RopeScalingType.LINEAR)
            writer.add_rope_scaling_factor(self._rope["factor"])

    def tensors(self, checkpoint: Checkpoint) -> Iterator[Tensor]:
        if self._rope_type == "llama3":
            shape = (self._head_size // 2,)
            yield Tensor("rope_freqs.weight", shape, gguf.GGMLQuantizationType.F32, self._slowdowns)

        for tensor in checkpoint:
            if not tensor.name.endswith("rotary_emb.inv_freq"):  # llama.cpp computes these
                yield from self._translate(tensor)

    def _translate(self, tensor: Tensor) -> Iterator[Tensor]:
        """The tensors, under llama.cpp's names, that one of the checkpoint's becomes."""
        name = self._name_of(tensor.name)
        if ".attn_q." in name or ".attn_k." in name:
            tensor = self._with_rotary_pairs_adjacent(tensor)
        # llama.cpp takes vectors in 32 bits. A router too, since rounding changes its choice.
        if len(tensor.shape) == 1 or ".ffn_gate_inp." in name:
            tensor = tensor.as_float32()
        yield replace(tensor, name=name)

    def _with_rotary_pairs_adjacent(self, tensor: Tensor) -> Tensor:
        """For RoPE, transformers pairs row i with row i + half; llama.cpp pairs neighbours."""
        half = self._head_size // 2
        in_head = np.column_stack([np.arange(half), half + np.arange(half)]).ravel()
        order = np.add.outer(np.arange(0, tensor.shape[0], self._head_size), in_head).ravel()
        return replace(tensor, load=lambda: tensor.load()[order])

    def _slowdowns(self) -> NDArray[np.float32]:
        """Llama 3 slows the frequencies that made few turns in its first training context."""
        rope = self._rope
        frequencies = self._rope_base ** -(np.arange(0, self._head_size, 2) / self._head_size)
        turns = rope["original_max_position_embeddings"] * frequencies / (2 * np.pi)
        bounds = [rope["low_freq_factor"], rope["high_freq_factor"]]
        speeds = np.interp(turns, bounds, [1 / rope["factor"], 1])
        return np.asarray(1 / speeds, dtype=np.float32)
