"""Writes models with random weights, in the shapes of recent ones that may be hard to fetch.

They show what a pass costs and whether it is exact. They say nothing about acceptance.
"""

import ctypes
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from typing import Any, NamedTuple

import click
import gguf
import numpy as np
from gguf import GGMLQuantizationType as Type
from numpy.typing import NDArray

DRAWN_BLOCKS = 4096
SPREAD = 0.02
Q4_K_M, IQ3 = (Type.Q4_K, Type.Q6_K), (Type.IQ3_XXS, Type.IQ3_S)


class Tensor(NamedTuple):
    name: str
    shape: tuple[int, ...]
    kind: Type = Type.F32
    fill: float | None = None
    """Every value is this one. If it is `None`, they are random."""


@dataclass(frozen=True)
class Model:
    architecture: str
    vocabulary: int
    settings: dict[str, Any]
    tensors: list[Tensor]


def norms(block: str, size: int, *names: str) -> Iterator[Tensor]:
    return (Tensor(f"{block}.{name}_norm.weight", (size,), fill=1) for name in names)


def feed_forward(
    block: str, width: int, hidden: int, kinds: tuple[Type, Type], suffix: str = "", *experts: int
) -> Iterator[Tensor]:
    """Every other layer's last matrix has the finer type."""
    for name in ("gate", "up"):
        yield Tensor(f"{block}.ffn_{name}{suffix}.weight", (*experts, hidden, width), kinds[0])
    down = kinds[int(block.removeprefix("blk.")) % 2]
    yield Tensor(f"{block}.ffn_down{suffix}.weight", (*experts, width, hidden), down)


def qwen35(kinds: tuple[Type, Type], is_mixture: bool = False) -> Model:
    """The mixture has a fifth of its layers and of its vocabulary, so that it fits in memory."""
    layers, heads, value_heads, vocabulary = (
        (8, 16, 32, 49664) if is_mixture else (24, 8, 16, 248320)
    )
    width, inner, channels = 2048, 128 * value_heads, 128 * (32 + value_heads)
    settings = {
        "block_count": layers,
        "embedding_length": width,
        "feed_forward_length": 512 if is_mixture else 6144,
        "attention.head_count": heads,
        "attention.head_count_kv": 2,
        "attention.key_length": 256,
        "attention.value_length": 256,
        "rope.dimension_count": 64,
        "rope.dimension_sections": [11, 11, 10, 0],
        "ssm.conv_kernel": 4,
        "ssm.inner_size": inner,
        "ssm.state_size": 128,
        "ssm.time_step_rank": value_heads,
        "ssm.group_count": 16,
    }
    if is_mixture:
        settings |= {"expert_count": 256, "expert_used_count": 8, "expert_feed_forward_length": 512}
    tensors = [
        Tensor("token_embd.weight", (vocabulary, width), Type.Q6_K),
        Tensor("output_norm.weight", (width,), fill=1),
    ]
    for layer in range(layers):
        block = f"blk.{layer}"
        tensors += norms(block, width, "attn", "post_attention")
        if layer % 4 == 3:
            tensors += norms(block, 256, "attn_q", "attn_k")
            tensors += [
                Tensor(f"{block}.attn_q.weight", (512 * heads, width), kinds[0]),
                Tensor(f"{block}.attn_k.weight", (512, width), kinds[0]),
                Tensor(f"{block}.attn_v.weight", (512, width), kinds[1]),
                Tensor(f"{block}.attn_output.weight", (width, 256 * heads), kinds[0]),
            ]
        else:
            tensors += norms(block, 128, "ssm")
            tensors += [
                Tensor(f"{block}.attn_qkv.weight", (channels, width), kinds[0]),
                Tensor(f"{block}.attn_gate.weight", (inner, width), kinds[0]),
                Tensor(f"{block}.ssm_alpha.weight", (value_heads, width), kinds[0]),
                Tensor(f"{block}.ssm_beta.weight", (value_heads, width), kinds[0]),
                Tensor(f"{block}.ssm_out.weight", (width, inner), kinds[0]),
                Tensor(f"{block}.ssm_conv1d.weight", (channels, 4), fill=0.25),
                Tensor(f"{block}.ssm_dt.bias", (value_heads,)),
                Tensor(f"{block}.ssm_a", (value_heads,), fill=-0.1),
            ]
        if is_mixture:
            tensors.append(Tensor(f"{block}.ffn_gate_inp.weight", (256, width)))
            tensors.append(Tensor(f"{block}.ffn_gate_inp_shexp.weight", (width,)))
            tensors += feed_forward(block, width, 512, kinds, "_exps", 256)
            tensors += feed_forward(block, width, 512, kinds, "_shexp")
        else:
            tensors += feed_forward(block, width, 6144, kinds)
    return Model("qwen35moe" if is_mixture else "qwen35", vocabulary, settings, tensors)


def gemma4() -> Model:
    layers, own_keys, width, extra, vocabulary = 35, 15, 1536, 256, 262144
    slides = [layer % 5 != 4 for layer in range(layers)]
    hidden = [6144 if layer < own_keys else 12288 for layer in range(layers)]
    settings = {
        "block_count": layers,
        "embedding_length": width,
        "embedding_length_per_layer_input": extra,
        "feed_forward_length": hidden,
        "attention.head_count": 8,
        "attention.head_count_kv": 1,
        "attention.sliding_window": 512,
        "attention.sliding_window_pattern": slides,
        "attention.shared_kv_layers": layers - own_keys,
    }
    for name in ("attention.key_length", "attention.value_length", "rope.dimension_count"):
        settings |= {name: 512, f"{name}_swa": 256}
    tensors = [
        Tensor("token_embd.weight", (vocabulary, width), Type.Q4_K),
        Tensor("per_layer_token_embd.weight", (vocabulary, extra * layers), Type.Q4_K),
        Tensor("per_layer_model_proj.weight", (extra * layers, width), Type.Q4_K),
        Tensor("per_layer_proj_norm.weight", (extra,), fill=1),
        Tensor("output_norm.weight", (width,), fill=1),
        Tensor("rope_freqs.weight", (256,), fill=1),
    ]
    for layer in range(layers):
        block, head = f"blk.{layer}", 256 if slides[layer] else 512
        tensors += norms(block, width, "attn", "post_attention", "ffn", "post_ffw", "post")
        tensors += [
            Tensor(f"{block}.attn_q_norm.weight", (head,), fill=head**-0.5),
            Tensor(f"{block}.attn_q.weight", (8 * head, width), Type.Q4_K),
            Tensor(f"{block}.attn_output.weight", (width, 8 * head), Type.Q4_K),
            Tensor(f"{block}.inp_gate.weight", (extra, width), Type.Q4_K),
            Tensor(f"{block}.proj.weight", (width, extra), Type.Q4_K),
        ]
        if layer < own_keys:
            tensors += norms(block, head, "attn_k")
            tensors.append(Tensor(f"{block}.attn_k.weight", (head, width), Type.Q4_K))
            tensors.append(Tensor(f"{block}.attn_v.weight", (head, width), Type.Q6_K))
        tensors += feed_forward(block, width, hidden[layer], Q4_K_M)
    return Model("gemma4", vocabulary, settings, tensors)


SHAPES: dict[str, Callable[[], Model]] = {
    "qwen3.5-2b": partial(qwen35, Q4_K_M),
    "qwen3.5-2b-iq3": partial(qwen35, IQ3),
    "qwen3.5-35b-a3b": partial(qwen35, Q4_K_M, is_mixture=True),
    "gemma4-e2b": gemma4,
}


@cache
def quantized_noise(kind: Type) -> NDArray[np.uint8]:
    """Every matrix draws its blocks from these, because quantizing it whole would take minutes."""
    from llama_cpp._ggml import libggml

    values, size = gguf.GGML_QUANT_SIZES[kind]
    noise = np.random.default_rng(0).normal(0, SPREAD, (DRAWN_BLOCKS, values)).astype(np.float32)
    blocks = np.empty((DRAWN_BLOCKS, size), np.uint8)
    start_rows_columns = map(ctypes.c_int64, (0, *noise.shape))
    libggml.ggml_quantize_chunk(int(kind), noise.ctypes, blocks.ctypes, *start_rows_columns, None)
    return blocks


def data_of(tensor: Tensor) -> NDArray[Any]:
    random = np.random.default_rng([*tensor.name.encode()])
    if tensor.fill is not None:
        return np.full(tensor.shape, tensor.fill, np.float32)
    if tensor.kind == Type.F32:
        return random.normal(0, SPREAD, tensor.shape).astype(np.float32)
    count = math.prod(tensor.shape) // gguf.GGML_QUANT_SIZES[tensor.kind][0]
    return quantized_noise(tensor.kind)[random.integers(DRAWN_BLOCKS, size=count)]


def add_tokenizer(writer: gguf.GGUFWriter, source: Path, size: int) -> None:
    """A real tokenizer gives prompts their usual length. Made-up words fill the vocabulary."""
    for key, field in gguf.GGUFReader(source).fields.items():
        if key.startswith("tokenizer."):
            value = field.contents()
            if key == "tokenizer.ggml.tokens":
                value += [f"word{token}" for token in range(len(value), size)]
            elif key == "tokenizer.ggml.token_type":
                value += [int(gguf.TokenType.NORMAL)] * (size - len(value))
            writer.add_key_value(key, value, *field.types)


def write(model: Model, path: Path, tokenizer: Path) -> None:
    writer = gguf.GGUFWriter(path, model.architecture)
    writer.add_context_length(131072)
    writer.add_layer_norm_rms_eps(1e-6)
    for name, value in model.settings.items():
        add = writer.add_array if isinstance(value, list) else writer.add_uint32
        add(f"{model.architecture}.{name}", value)
    add_tokenizer(writer, tokenizer, model.vocabulary)
    for name, shape, kind, _ in model.tensors:
        size = math.prod(gguf.quant_shape_to_byte_shape(shape, kind))
        writer.add_tensor_info(name, shape, np.dtype(np.float32), size, kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_ti_data_to_file()
    for tensor in model.tensors:
        writer.write_tensor_data(data_of(tensor))
    writer.close()


@click.command(help=__doc__)
@click.argument("folder", type=click.Path(file_okay=False, path_type=Path))
@click.argument("names", nargs=-1, type=click.Choice(list(SHAPES)))
def main(folder: Path, names: tuple[str, ...]) -> None:
    from ssd_local._cli.options import fetch
    from ssd_local._models import choose_pair

    folder.mkdir(parents=True, exist_ok=True)
    tokenizer = fetch(choose_pair(None, None).model)
    for name in names or SHAPES:
        write(SHAPES[name](), folder / f"{name}.gguf", tokenizer)


if __name__ == "__main__":
    main()
