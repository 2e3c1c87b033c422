"""A target and a draft that need no download: real shapes, and random Q4_0 weights.

Unrelated random models would never agree, and speculation would only show its costs. So both
share the first columns of their embedding and output matrices, and each one's layers add noise of
about the size that makes them agree on three tokens in four.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import gguf
import numpy as np
from numpy.typing import NDArray

_BLOCK, _BLOCK_BYTES = 32, 18  # a half-precision scale, then four bits a weight
_SPREAD_OF_FOUR_BITS = 4.64
_SHARED_COLUMNS = 256
_NOISE = 0.1  # of all layers together, against an embedding's 1
_SPREAD_OF_LOGITS = 12
_SHARPNESS = 1.5  # of queries and keys, since uniform attention would hide a wrong KV cache
_TEMPLATE = "{% for message in messages %}{{ message.content }}{% endfor %}"


@dataclass(frozen=True)
class Shape:
    name: str
    layers: int
    width: int
    hidden: int
    heads: int
    kv_heads: int
    vocabulary: int


SHAPES = {
    "8b": (
        Shape("Llama-3.1-8B", 32, 4096, 14336, 32, 8, 128256),
        Shape("Llama-3.2-1B", 16, 2048, 8192, 32, 8, 128256),
    ),
    "1.7b": (
        Shape("SmolLM2-1.7B", 24, 2048, 8192, 32, 32, 49152),
        Shape("SmolLM2-135M", 30, 576, 1536, 9, 3, 49152),
    ),
}


@dataclass(frozen=True)
class _Matrix:
    name: str
    rows: int
    columns: int
    spread: float
    shared: bool = False

    def blocks(self, model: str) -> NDArray[np.uint8]:
        random = np.random.default_rng([*(self.name + model * (not self.shared)).encode()])
        drawn = (_SHARED_COLUMNS if self.shared else self.columns) // _BLOCK
        blocks = np.zeros((self.rows, self.columns // _BLOCK, _BLOCK_BYTES), np.uint8)
        blocks[:, :drawn] = random.integers(
            256, size=(self.rows, drawn, _BLOCK_BYTES), dtype=np.uint8
        )
        # Four bits run from -8 to 7, so random signs keep the mean at zero.
        signs = np.where(blocks[:, :drawn, :1] & 1, 1, -1)
        scales = (signs * self.spread / _SPREAD_OF_FOUR_BITS).astype(np.float16)
        blocks[:, :drawn, :2] = scales.view(np.uint8)
        return blocks.reshape(self.rows, -1)


def byte_spellings() -> list[str]:
    """GPT-2's spelling of each byte."""
    unprintable = [*range(33), *range(127, 161), 173]
    return [chr(256 + unprintable.index(b) if b in unprintable else b) for b in range(256)]


def write_random_model(shape: Shape, folder: Path) -> Path:
    """One matrix at a time is in memory. The model never ends its turn."""
    path = folder / f"random-{shape.name}.gguf"
    writer = gguf.GGUFWriter(path, "llama")
    _describe(writer, shape)
    norms = ["output_norm"]
    norms += [
        f"blk.{layer}.{part}_norm" for layer in range(shape.layers) for part in ("attn", "ffn")
    ]
    ones = np.ones(shape.width, np.float32)
    for name in norms:
        writer.add_tensor_info(f"{name}.weight", ones.shape, ones.dtype, ones.nbytes)
    for matrix in _matrices(shape):
        size = matrix.rows, matrix.columns // _BLOCK * _BLOCK_BYTES
        writer.add_tensor_info(
            f"{matrix.name}.weight",
            size,
            np.dtype(np.uint8),
            math.prod(size),
            gguf.GGMLQuantizationType.Q4_0,
        )
    try:
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_ti_data_to_file()
        for _ in norms:
            writer.write_tensor_data(ones)
        for matrix in _matrices(shape):
            blocks = matrix.blocks(shape.name)
            if matrix.name == "output":
                blocks[-1] = 0  # the end of the turn
            writer.write_tensor_data(blocks)
    finally:
        writer.close()
    return path


def _describe(writer: gguf.GGUFWriter, shape: Shape) -> None:
    writer.add_name(f"Random weights in the shape of {shape.name}")
    writer.add_block_count(shape.layers)
    writer.add_context_length(8192)
    writer.add_embedding_length(shape.width)
    writer.add_feed_forward_length(shape.hidden)
    writer.add_head_count(shape.heads)
    writer.add_head_count_kv(shape.kv_heads)
    writer.add_layer_norm_rms_eps(1e-5)

    tokens = [*byte_spellings(), "ab"]
    tokens += [f"w{token}" for token in range(len(tokens), shape.vocabulary - 1)]
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("gpt-2")
    writer.add_token_list([*tokens, "</s>"])
    writer.add_token_types([gguf.TokenType.NORMAL] * len(tokens) + [gguf.TokenType.CONTROL])
    writer.add_token_merges(["a b"])
    writer.add_bos_token_id(len(tokens))
    writer.add_eos_token_id(len(tokens))
    writer.add_chat_template(_TEMPLATE)


def _matrices(shape: Shape) -> Iterator[_Matrix]:
    width, hidden = shape.width, shape.hidden
    kv_width = width // shape.heads * shape.kv_heads
    unit = 1 / math.sqrt(width)
    noise = _NOISE / math.sqrt(shape.layers)
    before_norm = math.sqrt(_SHARED_COLUMNS / width + _NOISE**2)
    yield _Matrix("token_embd", shape.vocabulary, width, 1, shared=True)
    spread = _SPREAD_OF_LOGITS * before_norm / math.sqrt(_SHARED_COLUMNS)
    yield _Matrix("output", shape.vocabulary, width, spread, shared=True)
    for block in (f"blk.{layer}" for layer in range(shape.layers)):
        yield _Matrix(f"{block}.attn_q", width, width, _SHARPNESS * unit)
        yield _Matrix(f"{block}.attn_k", kv_width, width, _SHARPNESS * unit)
        yield _Matrix(f"{block}.attn_v", kv_width, width, unit)
        yield _Matrix(f"{block}.attn_output", width, width, 1.5 * noise * unit)
        yield _Matrix(f"{block}.ffn_gate", hidden, width, unit)
        yield _Matrix(f"{block}.ffn_up", hidden, width, unit)
        yield _Matrix(f"{block}.ffn_down", width, hidden, noise / math.sqrt(hidden))
