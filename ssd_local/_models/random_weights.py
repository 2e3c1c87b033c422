"""Writes models that need no download: real shapes, and random Q4_0 weights."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import gguf
import numpy as np
from gguf import GGMLQuantizationType as Type
from numpy.typing import NDArray

from .random_shapes import SHARED_COLUMNS, Given, Random, Shape

_BLOCK, _BLOCK_BYTES = 32, 18  # a half-precision scale, then four bits a weight
_SPREAD_OF_FOUR_BITS = 4.64
_TEMPLATE = "{% for message in messages %}{{ message.content }}{% endfor %}"


def byte_spellings() -> list[str]:
    """GPT-2's spelling of each byte."""
    unprintable = [*range(33), *range(127, 161), 173]
    return [chr(256 + unprintable.index(b) if b in unprintable else b) for b in range(256)]


def random_pair(shapes: Sequence[Shape], folder: Path) -> tuple[Path, Path]:
    """Returns a target and its draft, and writes those that the folder lacks."""
    paths = [folder / f"random-{shape.name}.gguf" for shape in shapes]
    for shape, path in zip(shapes, paths, strict=True):
        if not path.exists():
            _write(shape, partial := path.with_suffix(".partial"))
            partial.replace(path)
    return paths[0], paths[-1]


def _write(shape: Shape, path: Path) -> None:
    """One tensor at a time is in memory. The model never ends its turn."""
    writer = gguf.GGUFWriter(path, shape.architecture)
    _describe(writer, shape)
    for tensor in shape.tensors():
        size = tensor.shape if isinstance(tensor, Random) else tensor.values.shape
        kind = Type.Q4_0 if isinstance(tensor, Random) or tensor.quantized else Type.F32
        length = math.prod(gguf.quant_shape_to_byte_shape(size, kind))
        writer.add_tensor_info(tensor.name, size, np.dtype(np.float32), length, kind)
    try:
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_ti_data_to_file()
        for tensor in shape.tensors():
            writer.write_tensor_data(_data_of(tensor, shape.name))
    finally:
        writer.close()


def _data_of(tensor: Random | Given, model: str) -> NDArray[Any]:
    if isinstance(tensor, Given):
        return gguf.quantize(tensor.values, Type.Q4_0) if tensor.quantized else tensor.values
    rows, columns = math.prod(tensor.shape[:-1]), tensor.shape[-1]
    random = np.random.default_rng([*(tensor.name + model * (not tensor.shared)).encode()])
    drawn = (SHARED_COLUMNS if tensor.shared else columns) // _BLOCK
    blocks = np.zeros((rows, columns // _BLOCK, _BLOCK_BYTES), np.uint8)
    blocks[:, :drawn] = random.integers(256, size=(rows, drawn, _BLOCK_BYTES), dtype=np.uint8)
    # Four bits run from -8 to 7, so random signs keep the mean at zero.
    scales = (np.array([-1, 1]) * tensor.spread / _SPREAD_OF_FOUR_BITS).astype(np.float16)
    blocks[:, :drawn, :2] = scales[blocks[:, :drawn, :1] & 1].view(np.uint8)
    if tensor.name == "output.weight":
        blocks[-1] = 0  # This row ends the turn.
    return blocks


def _describe(writer: gguf.GGUFWriter, shape: Shape) -> None:
    writer.add_name(f"Random weights in the shape of {shape.name}")
    writer.add_layer_norm_rms_eps(1e-5)
    for name, value in shape.settings().items():
        if isinstance(value, list):
            writer.add_array(f"{shape.architecture}.{name}", value)
        else:
            writer.add_uint32(f"{shape.architecture}.{name}", value)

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
