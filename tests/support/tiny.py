"""Tiny GGUF models with random weights, whose tokens are single bytes."""

import gguf
import numpy as np
from gguf import GGMLQuantizationType as Type

CONTROLS = ["<s>", "</s>", "<|turn|>"]
BOS, EOS, TURN = 257, 258, 259
TEMPLATE = (
    "{% for message in messages %}<|turn|>{{ message.role }}: {{ message.content }}\n{% endfor %}"
    "<|turn|>"
)
WIDTH, HIDDEN, LAYERS = 128, 288, 2


def byte_tokens():
    """GPT-2's spelling of each byte."""
    unprintable = [*range(33), *range(127, 161), 173]
    return [chr(256 + unprintable.index(b) if b in unprintable else b) for b in range(256)]


def write_model(
    path,
    *,
    kind=Type.Q4_0,
    noise=0.0,
    padding=0,
    controls=CONTROLS,
    add_bos=False,
    template=TEMPLATE,
    trained_context=512,
    tensors_per_shard=0,
    norm=1.0,
):
    """Models share their weights but for `noise`, so that one can draft for another.

    None ever ends its turn.
    """
    writer = gguf.GGUFWriter(path, "llama", split_max_tensors=tensors_per_shard)
    writer.add_block_count(LAYERS)
    writer.add_context_length(trained_context)
    writer.add_embedding_length(WIDTH)
    writer.add_feed_forward_length(HIDDEN)
    writer.add_head_count(4)
    writer.add_head_count_kv(2)
    writer.add_layer_norm_rms_eps(1e-5)

    tokens = [*byte_tokens(), "ab", *controls, *(f"[PAD{i}]" for i in range(padding))]
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("gpt-2")
    writer.add_token_list(tokens)
    types = gguf.TokenType
    writer.add_token_types([types.NORMAL] * 257 + [types.CONTROL] * 3 + [types.UNUSED] * padding)
    writer.add_token_merges(["a b"])
    writer.add_bos_token_id(BOS)
    writer.add_eos_token_id(EOS)
    writer.add_add_bos_token(add_bos)
    if template:
        writer.add_chat_template(template)

    def add_matrix(name, rows, depth, gain=1.0):
        common, own = (
            np.random.RandomState([salt, *name.encode()]).randn(rows, depth) for salt in (0, 1)
        )
        values = ((common + noise * own) * gain / np.sqrt(depth)).astype(np.float32)
        if name == "output":
            values[BOS : TURN + 1] = 0
        writer.add_tensor(f"{name}.weight", gguf.quantize(values, kind), raw_dtype=kind)

    def add_norm(name):
        writer.add_tensor(f"{name}.weight", np.full(WIDTH, norm, np.float32))

    add_matrix("token_embd", len(tokens), WIDTH, gain=8)
    add_matrix("output", len(tokens), WIDTH, gain=3)
    add_norm("output_norm")
    shapes = {
        **dict.fromkeys(["attn_q", "attn_output"], (WIDTH, WIDTH)),
        **dict.fromkeys(["attn_k", "attn_v"], (WIDTH // 2, WIDTH)),
        **dict.fromkeys(["ffn_up", "ffn_gate"], (HIDDEN, WIDTH)),
        "ffn_down": (WIDTH, HIDDEN),
    }
    for layer in range(LAYERS):
        add_norm(f"blk.{layer}.attn_norm")
        add_norm(f"blk.{layer}.ffn_norm")
        for name, shape in shapes.items():
            add_matrix(f"blk.{layer}.{name}", *shape)

    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return writer.format_shard_names(path)[0]
