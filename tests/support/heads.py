"""Tiny heads of every kind.

A head is random, unless it is `made_to_agree` with a target whose embeddings have `LOUD_GAIN`. Such
a target's next token mostly follows from the last, so the head passes that one's embedding on.
"""

import numpy as np

from . import tiny
from .families import ALL, HEAD, HIDDEN, WIDTH, Layer

LOUD_GAIN = 160
LAYERS = 2
MTP_FAMILIES = ["qwen35", "qwen35moe", "qwen3next", "glm4moe", "deepseek2", "mimo2"]
DFLASH_VARIANTS = ["dflash", "dflash2", "dspark", "dspark_in_place", "lilicorr"]
BLOCK, CANDIDATES, RANK = 4, 8, 32
VOCABULARY = tiny.TURN + 1
_ADDED = ["lilicorr.slot_embedding.weight", "lilicorr.rank_embedding.weight"]
_FIRST_HALF = np.eye(WIDTH, 2 * WIDTH)  # the token's; the second is the hidden state's
_LOUD = LOUD_GAIN / np.sqrt(WIDTH)


def write_mtp(path, family="qwen35", *, alone=False, made_to_agree=False, **details):
    """A model with its MTP layers, or those layers `alone`."""
    add_layer, _ = ALL[family]
    count = 3 if family == "mimo2" else 1

    def add_head(put):
        for index in range(LAYERS, LAYERS + count):
            # An odd layer of a hybrid model attends.
            own = f"blk.{index}"
            layer = Layer(1, lambda name, *rest, own=own: put(name.replace("blk.1", own), *rest))
            add_layer(layer)
            layer.add("nextn.enorm.weight", WIDTH, gain=None)
            layer.add("nextn.hnorm.weight", WIDTH, gain=None)
            gain = _LOUD * _FIRST_HALF if made_to_agree else 1.0
            layer.add("nextn.eh_proj.weight", WIDTH, 2 * WIDTH, gain=gain)

    header = {f"{family}.block_count": LAYERS + count, f"{family}.nextn_predict_layers": count}
    return tiny.write_model(
        path,
        family=family,
        layers=0 if alone else LAYERS,
        add_tensors=add_head,
        header=header | details.pop("header", {}),
        embedding_gain=LOUD_GAIN if made_to_agree else 8,
        **details,
    )


def write_eagle(path, *, ids=None, borrows=False, made_to_agree=False, **details):
    """For a target of three layers. `ids` are the only tokens that it can guess. One that `borrows`
    has neither embeddings nor an output of its own."""

    def add_head(put):
        put("fc.weight", (WIDTH, 3 * WIDTH), 0.02 if made_to_agree else 1)
        layer = Layer(0, put)
        layer.norms(WIDTH, "attn", "ffn")
        layer.add("attn_norm_2.weight", WIDTH, gain=None)
        layer.feed_forward()
        # Each position attends to itself alone, and its value is its token's embedding.
        for name, gain in {"q": 3, "k": 3, "v": 1}.items():
            chosen = gain * _FIRST_HALF if made_to_agree else 1.0
            layer.add(f"attn_{name}.weight", WIDTH, 2 * WIDTH, gain=chosen)
        chosen = _LOUD * np.eye(WIDTH) if made_to_agree else 1.0
        layer.add("attn_output.weight", WIDTH, WIDTH, gain=chosen)
        if ids is not None:
            whole = tiny.random_tensor("output.weight", (tiny.TURN + 1, WIDTH), 3)
            put("output.weight", (len(ids), WIDTH), whole[np.clip(ids, 0, tiny.TURN)])
            put("d2t", (len(ids),), np.array(ids, np.int64))

    header = {
        "eagle3.block_count": 1,
        "eagle3.attention.head_count_kv": WIDTH // HEAD,
        "eagle3.target_layers": [0, 1, 2],
        "eagle3.target_hidden_size": WIDTH,
    }
    left_out = ["token_embd.weight"] * borrows + ["output.weight"] * (borrows or ids is not None)
    return tiny.write_model(
        path,
        family="eagle3",
        layers=0,
        add_tensors=add_head,
        left_out=left_out,
        header=header | details.pop("header", {}),
        **details,
    )


def write_assistant(path, *, made_to_agree=False, **details):
    """For a `gemma4` target. It is as wide as the target, and 32 more."""
    width = WIDTH + 32

    def add_head(put):
        output = tiny.random_tensor("output.weight", (VOCABULARY, WIDTH), 3)
        agreeing = np.pad(output, [(0, 0), (0, width - WIDTH)])
        put("token_embd.weight", (VOCABULARY, width), agreeing if made_to_agree else 3)
        put("output_norm.weight", (width,), None)
        passing_on = np.eye(width, 2 * WIDTH) * (np.arange(2 * WIDTH) < WIDTH)
        put(
            "nextn.pre_projection.weight",
            (width, 2 * WIDTH),
            3 * passing_on if made_to_agree else 1,
        )
        put("nextn.post_projection.weight", (WIDTH, width), 1)
        put("rope_freqs.weight", (HEAD // 2,), None)
        for layer in (Layer(index, put) for index in range(LAYERS)):
            layer.norms(width, "attn", "post_attention", "ffn", "post_ffw")
            layer.add("attn_q_norm.weight", HEAD, gain=np.full(HEAD, HEAD**-0.5))
            layer.add("layer_output_scale.weight", 1, gain=None)
            layer.matrices((WIDTH, width), "attn_q")
            layer.matrices((width, WIDTH), "attn_output")
            layer.matrices((HIDDEN, width), "ffn_up", "ffn_gate")
            layer.matrices((width, HIDDEN), "ffn_down")

    settings = {
        **{name: value for name, value in ALL["gemma4"][1].items() if "attention" in name},
        **dict.fromkeys(["block_count", "nextn_predict_layers"], LAYERS),
        **dict.fromkeys(["attention.key_length", "attention.value_length"], HEAD),
        "embedding_length": width,
        "embedding_length_out": WIDTH,
    }
    header = {f"gemma4-assistant.{name}": value for name, value in settings.items()}
    return tiny.write_model(
        path,
        family="gemma4-assistant",
        layers=0,
        add_tensors=add_head,
        left_out=["token_embd.weight", "output.weight", "output_norm.weight"],
        header=header | details.pop("header", {}),
        **details,
    )


def write_dflash(path, variant="dflash", *, made_to_agree=False, **details):
    """For a target of three layers. A `dspark` head agrees through its bias from token to token."""

    def add_head(put):
        put("fc.weight", (WIDTH, 2 * WIDTH), 1)
        put("enc.output_norm.weight", (WIDTH,), None)
        for layer in (Layer(index, put) for index in range(LAYERS)):
            layer.norms(WIDTH, "attn", "ffn")
            layer.norms(HEAD, "attn_q", "attn_k")
            layer.attention()
            layer.feed_forward()
            for part in ("attn", "ffn") if variant == "dflash2" else ():
                layer.add(f"{part}_conv_base", 2, 2, WIDTH, gain=np.full((2, 2, WIDTH), 0.7))
                layer.add(f"{part}_conv_proj.weight", 2 * 2 * WIDTH // 16, WIDTH, gain=0.3)
        if variant == "dflash2":
            put("selector_predecessor.weight", (VOCABULARY, RANK), 4)
            put("selector_successor.weight", (VOCABULARY, RANK), 4)
            put("selector_hidden.weight", (RANK, WIDTH), 1)
        elif made_to_agree:
            shape = (VOCABULARY, WIDTH)
            put(
                "markov_w1.weight", shape, tiny.random_tensor("token_embd.weight", shape, LOUD_GAIN)
            )
            put("markov_w2.weight", shape, tiny.random_tensor("output.weight", shape, 3 / _LOUD))
        elif variant.startswith("dspark"):
            put("markov_w1.weight", (VOCABULARY, RANK), 3)
            put("markov_w2.weight", (VOCABULARY, RANK), 1)
            put("conf_proj.weight", (1, WIDTH + RANK), 1)
        elif variant == "lilicorr":
            _add_scorer(put)

    header = {
        "dflash.block_count": LAYERS,
        "dflash.block_size": BLOCK,
        "dflash.target_layers": [1, 2],
        "tokenizer.ggml.mask_token_id": tiny.TURN,
    }
    own = {
        "dflash2": {
            "dflash.conv_kernel_size": 2,
            "dflash.conv_group_size": 16,
            "dflash.selector_rank": RANK,
            "dflash.selector_top_k": CANDIDATES,
        },
        "dspark_in_place": {
            "dflash.sample_from_anchor": False,
            "dflash.attention.sliding_window": 8,
            "dflash.attention.sliding_window_pattern": [True, False],
        },
        "lilicorr": {
            **{f"lilicorr.{name}_size": WIDTH for name in ("hidden", "mlp_hidden")},
            "lilicorr.candidate_topk": CANDIDATES,
            "lilicorr.num_heads": 2,
            "lilicorr.num_layers": 1,
            "lilicorr.factor_dim": RANK,
            "lilicorr.vector_eps": 1e-6,
            "lilicorr.logit_scale": 8.0,
        },
    }
    return tiny.write_model(
        path,
        family="dflash",
        layers=0,
        add_tensors=add_head,
        left_out=["token_embd.weight", "output.weight"],
        kinds=dict.fromkeys(_ADDED, tiny.Type.F32) | details.pop("kinds", {}),
        norm=0.01 if made_to_agree else 1.0,
        header=header | own.get(variant, {}) | details.pop("header", {}),
        **details,
    )


def _add_scorer(put):
    """LiliCorr scores its lattice with a small transformer."""
    layer, features = f"blk.{LAYERS}", f"blk.{LAYERS + 1}"
    square = ["lilicorr.pass_hidden_proj", "lilicorr.context_proj", f"{features}.ffn_down"]
    square += [f"{layer}.{name}" for name in ("attn_output", "ffn_up", "ffn_down")]
    shapes = {
        **dict.fromkeys(square, (WIDTH, WIDTH)),
        **{f"lilicorr.{name}_head": (RANK, WIDTH) for name in ("in", "out", "anchor_out")},
        f"{features}.ffn_up": (WIDTH, 5),
        "lilicorr.layers.0.attn.in_proj": (3 * WIDTH, WIDTH),
        "lilicorr.factor_input_proj": (WIDTH, 3 * WIDTH),
    }
    for name, shape in shapes.items():
        put(f"{name}.weight", shape, 1)
        put(f"{name}.bias", shape[:1], 1)
    norms = [f"{layer}.attn", f"{layer}.ffn", "lilicorr.output", "lilicorr.anchor"]
    for name in norms:
        put(f"{name}_norm.weight", (WIDTH,), None)
    put(f"{features}.ffn_norm.weight", (5,), None)
    put(f"{features}.ffn_norm.bias", (5,), 1)
    put("lilicorr.slot_embedding.weight", (BLOCK - 1, WIDTH), 1)
    put("lilicorr.rank_embedding.weight", (CANDIDATES, WIDTH), 1)
    put("lilicorr.attention_bias.bias", (2, *[(BLOCK - 1) * CANDIDATES] * 2), 1)


def write_agreeing_pair(folder, kind):
    """A target, and a head that often agrees with it; None for one in the target's file. Of the
    DFlash variants, only `dspark` agrees."""
    target, head = folder / "target.gguf", folder / "head.gguf"
    if kind in MTP_FAMILIES:
        return write_mtp(target, kind, made_to_agree=True), None
    family, layers = {"mtp_alone": ("qwen35", 2), "assistant": ("gemma4", 2)}.get(
        kind, ("llama", 3)
    )
    tiny.write_model(target, family=family, layers=layers, embedding_gain=LOUD_GAIN)
    if kind == "mtp_alone":
        return target, write_mtp(head, alone=True, made_to_agree=True)
    if kind == "assistant":
        return target, write_assistant(head, made_to_agree=True)
    if kind in DFLASH_VARIANTS:
        return target, write_dflash(head, kind, made_to_agree=kind == "dspark")
    ids = range(255, 9, -1) if kind == "eagle_with_ids" else None
    return target, write_eagle(head, ids=ids, borrows=kind == "eagle_borrowing", made_to_agree=True)


def write_random_pairs(folder):
    """By name, a target and a head that guesses from the hidden state as much as from the token."""
    exact = {"kind": tiny.Type.F32}
    dense = tiny.write_model(folder / "dense.gguf", layers=3, **exact)
    own = {name: write_mtp(folder / f"{name}.gguf", name, **exact) for name in MTP_FAMILIES}
    gemma = tiny.write_model(folder / "gemma4.gguf", family="gemma4", **exact)
    return {
        **{name: (path, path) for name, path in own.items()},
        "mtp_alone": (own["qwen35"], write_mtp(folder / "mtp.gguf", alone=True, **exact)),
        "eagle": (dense, write_eagle(folder / "eagle.gguf", ids=range(250, 9, -2), **exact)),
        "eagle_borrowing": (dense, write_eagle(folder / "borrowing.gguf", borrows=True, **exact)),
        "assistant": (gemma, write_assistant(folder / "assistant.gguf", **exact)),
        **{
            name: (dense, write_dflash(folder / f"{name}.gguf", name, **exact))
            for name in DFLASH_VARIANTS
        },
    }
