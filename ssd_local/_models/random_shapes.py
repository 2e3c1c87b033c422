"""The shapes of real models, and how large to make each of their tensors at random.

Unrelated random models would never agree, and speculation would only show its costs. So all
share the first columns of their embedding and output matrices, and each one's layers add noise of
about the size that makes two agree on three tokens in four. An MTP head passes its token's
embedding on, and so agrees too.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

SHARED_COLUMNS = 256
_NOISE = 0.1  # of all layers together, against an embedding's 1
_SPREAD_OF_LOGITS = 12
_SHARPNESS = 1.5  # of queries and keys, since uniform attention would hide a wrong KV cache
_HYBRID_HEAD, _STATE_HEAD, _CONVOLUTION = 256, 128, 4
_ATTENTION_INTERVAL = 4
_EXPERTS_USED = 8


@dataclass(frozen=True)
class Random:
    """A matrix in Q4_0, or a stack of them."""

    name: str
    shape: tuple[int, ...]
    spread: float
    shared: bool = False


@dataclass(frozen=True)
class Given:
    name: str
    values: NDArray[np.float32]
    quantized: bool = False


Tensors = Iterator[Random | Given]


def _filled(name: str, value: float, *shape: int) -> Given:
    return Given(name, np.full(shape, value, np.float32))


@dataclass(frozen=True)
class Shape:
    """A dense model of Llama's kind."""

    name: str
    layers: int
    width: int
    hidden: int
    heads: int
    kv_heads: int
    vocabulary: int

    @property
    def architecture(self) -> str:
        return "llama"

    def settings(self) -> dict[str, int | list[int]]:
        return {
            "block_count": self.layers,
            "context_length": 8192,
            "embedding_length": self.width,
            "feed_forward_length": self.hidden,
            "attention.head_count": self.heads,
            "attention.head_count_kv": self.kv_heads,
        }

    def tensors(self) -> Tensors:
        size = self.vocabulary, self.width
        before_norm = math.sqrt(SHARED_COLUMNS / self.width + _NOISE**2)
        spread = _SPREAD_OF_LOGITS * before_norm / math.sqrt(SHARED_COLUMNS)
        yield Random("token_embd.weight", size, 1, shared=True)
        yield Random("output.weight", size, spread, shared=True)
        yield _filled("output_norm.weight", 1, self.width)
        yield from self._blocks()

    def _blocks(self) -> Tensors:
        for block in (f"blk.{layer}" for layer in range(self.layers)):
            yield from self._norms(block, "attn", "ffn")
            yield from self._attention(block, self.width // self.heads)
            yield from self._feed_forward(block)

    def _norms(self, block: str, *parts: str) -> Tensors:
        return (_filled(f"{block}.{part}_norm.weight", 1, self.width) for part in parts)

    def _reading(self, name: str, *rows: int, gain: float = 1) -> Random:
        return Random(f"{name}.weight", (*rows, self.width), gain / math.sqrt(self.width))

    def _writing(self, name: str, columns: int, *stack: int, gain: float = 1) -> Random:
        spread = gain * _NOISE / math.sqrt(self.layers * columns)
        return Random(f"{name}.weight", (*stack, self.width, columns), spread)

    def _attention(self, block: str, head: int, gated: bool = False) -> Tensors:
        queries, keys = self.heads * head, self.kv_heads * head
        yield self._reading(f"{block}.attn_q", queries * (1 + gated), gain=_SHARPNESS)
        yield self._reading(f"{block}.attn_k", keys, gain=_SHARPNESS)
        yield self._reading(f"{block}.attn_v", keys)
        yield self._writing(f"{block}.attn_output", queries, gain=1.5)

    def _feed_forward(self, block: str, suffix: str = "", *experts: int) -> Tensors:
        for part in ("gate", "up"):
            yield self._reading(f"{block}.ffn_{part}{suffix}", *experts, self.hidden)
        yield self._writing(f"{block}.ffn_down{suffix}", self.hidden, *experts)


@dataclass(frozen=True)
class HybridShape(Shape):
    """One of Qwen3.5's kind, with its MTP head. If it has experts, `hidden` is the size of each."""

    state_heads: int
    experts: int = 0

    @property
    def architecture(self) -> str:
        return "qwen35moe" if self.experts else "qwen35"

    def settings(self) -> dict[str, int | list[int]]:
        mixture = {
            "expert_count": self.experts,
            "expert_used_count": _EXPERTS_USED,
            "expert_feed_forward_length": self.hidden,
        }
        return {
            **super().settings(),
            **(mixture if self.experts else {}),
            "block_count": self.layers + 1,
            "nextn_predict_layers": 1,
            "full_attention_interval": _ATTENTION_INTERVAL,
            "attention.key_length": _HYBRID_HEAD,
            "attention.value_length": _HYBRID_HEAD,
            "rope.dimension_count": 64,
            "rope.dimension_sections": [11, 11, 10, 0],
            "ssm.conv_kernel": _CONVOLUTION,
            "ssm.inner_size": self.state_heads * _STATE_HEAD,
            "ssm.state_size": _STATE_HEAD,
            "ssm.time_step_rank": self.state_heads,
            "ssm.group_count": self.state_heads // 2,
        }

    def _blocks(self) -> Tensors:
        for layer in range(self.layers + 1):
            block = f"blk.{layer}"
            yield from self._norms(block, "attn", "post_attention")
            if layer == self.layers or (layer + 1) % _ATTENTION_INTERVAL == 0:
                yield from self._attention(block, _HYBRID_HEAD, gated=True)
                for part in "qk":
                    yield _filled(f"{block}.attn_{part}_norm.weight", _SHARPNESS, _HYBRID_HEAD)
            else:
                yield from self._recurrence(block)
            yield from self._mixture(block) if self.experts else self._feed_forward(block)
        head = f"blk.{self.layers}.nextn"
        yield from (_filled(f"{head}.{part}norm.weight", 1, self.width) for part in "eh")
        passing_on = np.eye(self.width, 2 * self.width, dtype=np.float32)
        passing_on *= math.sqrt(SHARED_COLUMNS / self.width)
        yield Given(f"{head}.eh_proj.weight", passing_on, quantized=True)

    def _recurrence(self, block: str) -> Tensors:
        inner = self.state_heads * _STATE_HEAD
        yield self._reading(f"{block}.attn_qkv", 2 * inner)
        yield self._reading(f"{block}.attn_gate", inner)
        yield self._reading(f"{block}.ssm_alpha", self.state_heads)
        yield self._reading(f"{block}.ssm_beta", self.state_heads)
        yield self._writing(f"{block}.ssm_out", inner)
        yield _filled(f"{block}.ssm_conv1d.weight", 0.5, 2 * inner, _CONVOLUTION)
        yield _filled(f"{block}.ssm_dt.bias", 0, self.state_heads)
        yield _filled(f"{block}.ssm_a", -0.1, self.state_heads)
        yield _filled(f"{block}.ssm_norm.weight", 1, _STATE_HEAD)

    def _mixture(self, block: str) -> Tensors:
        yield self._reading(f"{block}.ffn_gate_inp", self.experts)
        yield _filled(f"{block}.ffn_gate_inp_shexp.weight", 0, self.width)
        yield from self._feed_forward(block, "_exps", self.experts)
        yield from self._feed_forward(block, "_shexp")


SHAPES: dict[str, tuple[Shape, ...]] = {
    "8b": (
        Shape("Llama-3.1-8B", 32, 4096, 14336, 32, 8, 128256),
        Shape("Llama-3.2-1B", 16, 2048, 8192, 32, 8, 128256),
    ),
    "1.7b": (
        Shape("SmolLM2-1.7B", 24, 2048, 8192, 32, 32, 49152),
        Shape("SmolLM2-135M", 30, 576, 1536, 9, 3, 49152),
    ),
    "hybrid": (HybridShape("Qwen3.5-9B", 32, 4096, 12288, 16, 4, 248320, 32),),
    "mixture": (HybridShape("half-of-Qwen3.5-35B-A3B", 20, 2048, 512, 16, 2, 248320, 32, 256),),
}
"""Each has a target, and then its draft unless that is its own head."""
