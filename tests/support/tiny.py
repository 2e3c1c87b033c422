"""Tiny GGUF models with random weights, whose tokens are single bytes."""

import gguf
import numpy as np
from gguf import GGMLQuantizationType as Type

from ssd_local._models.random_weights import byte_spellings

from .families import ALL, HEAD, HIDDEN, WIDTH, Layer

GRID_TYPES = [Type.IQ2_XXS, Type.IQ2_XS, Type.IQ2_S, Type.IQ3_XXS, Type.IQ3_S]
CONTROLS = ["<s>", "</s>", "<|turn|>"]
BOS, EOS, TURN = 257, 258, 259
TEMPLATE = (
    "{% for message in messages %}<|turn|>{{ message.role }}: {{ message.content }}\n{% endfor %}"
    "<|turn|>"
)


def write_model(
    path,
    *,
    family="llama",
    layers=2,
    kind=Type.Q4_0,
    kinds=None,
    noise=0.0,
    embedding_gain=8,
    padding=0,
    controls=CONTROLS,
    user_defined=(),
    vocabulary=None,
    add_bos=False,
    template=TEMPLATE,
    trained_context=512,
    tensors_per_shard=0,
    norm=1.0,
    header=None,
    add_tensors=None,
    left_out=(),
):
    """Models share their weights but for `noise`, so that one can draft for another.

    None ever ends its turn. `kinds` has the types of some tensors. `header` replaces values, or
    with None removes them. `add_tensors` is given `put` (see `Layer`), after those `left_out`.
    `vocabulary` is a GGUF file whose tokenizer takes the place of ours.
    """
    add_layer, own_settings = ALL[family]
    writer = gguf.GGUFWriter(path, family, split_max_tensors=tensors_per_shard)
    writer.add_layer_norm_rms_eps(1e-5)
    settings = {
        "block_count": layers,
        "context_length": trained_context,
        "embedding_length": WIDTH,
        "feed_forward_length": HIDDEN,
        "attention.head_count": 4,
        "attention.head_count_kv": 2,
    }
    for name, value in (settings | own_settings).items():
        add = {list: writer.add_array, int: writer.add_uint32, float: writer.add_float32}[
            type(value)
        ]
        add(f"{family}.{name}", value)

    tokens = [
        *byte_spellings(),
        "ab",
        *controls,
        *user_defined,
        *(f"[PAD{i}]" for i in range(padding)),
    ]
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("gpt-2")
    writer.add_token_list(tokens)
    types = gguf.TokenType
    special = [types.CONTROL] * len(controls) + [types.USER_DEFINED] * len(user_defined)
    writer.add_token_types([types.NORMAL] * 257 + special + [types.UNUSED] * padding)
    writer.add_token_merges(["a b"])
    writer.add_bos_token_id(BOS)
    writer.add_eos_token_id(EOS)
    writer.add_add_bos_token(add_bos)
    if vocabulary:
        tokens = _copy_tokenizer(vocabulary, writer)
    if template:
        writer.add_chat_template(template)
    for key, value in (header or {}).items():
        writer.kv_data[0].pop(key, None)
        if type(value) is int and value >= 0:
            writer.add_uint32(key, value)
        elif value is not None:
            writer.add_key_value(key, value, gguf.GGUFValueType.get_type(value))

    block = max(32, gguf.GGML_QUANT_SIZES[kind][0])

    def put(name, shape, gain):
        if gain is None or isinstance(gain, np.ndarray):
            precision = np.int64 if name == "d2t" else np.float32
            writer.add_tensor(name, np.full(shape, norm if gain is None else gain, precision))
            return
        values = random_tensor(name, shape, gain, noise)
        if name == "output.weight" and not vocabulary:
            values[BOS : len(tokens) - padding] = 0
        is_matrix = len(shape) > 1 and shape[-1] % block == 0 and not name.endswith(".bias")
        own_kind = (kinds or {}).get(name, kind if is_matrix else Type.F32)
        writer.add_tensor(name, quantize(values, own_kind), raw_dtype=own_kind)

    scaled_in_use = np.sqrt(WIDTH) if family.startswith("gemma") else 1
    if "token_embd.weight" not in left_out:
        put("token_embd.weight", (len(tokens), WIDTH), embedding_gain / scaled_in_use)
    if family != "gemma2" and "output.weight" not in left_out:  # gemma2 always ties the two
        put("output.weight", (len(tokens), WIDTH), 3)
    if "output_norm.weight" not in left_out:
        put("token_embd_norm.weight" if "lfm2" in family else "output_norm.weight", (WIDTH,), None)
    if family == "gemma4" and layers:
        put("per_layer_token_embd.weight", (len(tokens), HEAD * layers), 1)
        put("per_layer_model_proj.weight", (HEAD * layers, WIDTH), 1)
        put("per_layer_proj_norm.weight", (HEAD,), None)
        put("rope_freqs.weight", (HEAD // 2,), None)
    for index in range(layers):
        add_layer(Layer(index, put))
    if add_tensors:
        add_tensors(put)
    return finish(writer)


def _copy_tokenizer(path, writer):
    for key in [key for key in writer.kv_data[0] if key.startswith("tokenizer.")]:
        del writer.kv_data[0][key]
    fields = gguf.GGUFReader(path).fields
    for key, field in fields.items():
        if key.startswith("tokenizer."):
            writer.add_key_value(key, field.contents(), *field.types)
    return fields["tokenizer.ggml.tokens"].data


def random_tensor(name, shape, gain, noise=0.0):
    seed = name.removesuffix(".weight").encode()
    common, own = (np.random.RandomState([salt, *seed]).randn(*shape) for salt in (0, 1))
    return ((common + noise * own) * gain / np.sqrt(shape[-1])).astype(np.float32)


def quantize(values, kind):
    """Q1_0, which our kernels do not cover and `gguf` does not write, is a scale and 128 signs."""
    if (
        kind in GRID_TYPES
    ):  # `gguf` cannot write these either, and any bytes after the unit will do.
        count, size = values.size // 256, gguf.GGML_QUANT_SIZES[kind][1]
        blocks = np.random.default_rng(0).integers(256, size=(count, size), dtype=np.uint8)
        blocks[:, :2] = np.array([2**-11], "<f2").view(np.uint8)
        return blocks.reshape(*values.shape[:-1], -1)
    if kind != Type.Q1_0:
        return gguf.quantize(values, kind)
    blocks = values.reshape(-1, 128)
    scales = np.abs(blocks).mean(axis=1, keepdims=True).astype("<f2").view(np.uint8)
    signs = np.packbits(blocks > 0, axis=1, bitorder="little")
    return np.hstack([scales, signs]).reshape(*values.shape[:-1], -1)


def write_header(path, architecture, tensors=("blk.0.attn_q.weight",), **settings):
    """A file that has only the marks of its kind. In a setting's name, `__` is a dot."""
    writer = gguf.GGUFWriter(path, architecture)
    for name, value in settings.items():
        writer.add_key_value(name.replace("__", "."), value, gguf.GGUFValueType.get_type(value))
    for name in tensors:
        writer.add_tensor(name, np.zeros((4, 32), np.float32))
    return finish(writer)


def finish(writer):
    path = writer.path
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return writer.format_shard_names(path)[0]
