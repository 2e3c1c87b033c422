"""Tiny MTP and EAGLE-3 heads.

A head is random, unless it is `made_to_agree` with a target whose embeddings have `LOUD_GAIN`. Such
a target's next token mostly follows from the last, so the head passes that one's embedding on.
"""

import numpy as np

from ssd_local._models.header import MTP_FAMILIES

from . import tiny
from .families import FAMILIES, HEAD, VARIANTS, WIDTH, Layer

LOUD_GAIN = 160
LAYERS = 2
_FIRST_HALF = np.eye(WIDTH, 2 * WIDTH)  # the token's; the second is the hidden state's
_LOUD = LOUD_GAIN / np.sqrt(WIDTH)


def write_mtp(path, family="qwen35", *, alone=False, made_to_agree=False, **details):
    """A model with an MTP layer, or that layer `alone`."""
    add_layer, _ = (FAMILIES | VARIANTS)[family]

    def add_head(put):
        # An odd layer of a hybrid model attends.
        layer = Layer(1, lambda name, *rest: put(name.replace("blk.1", f"blk.{LAYERS}"), *rest))
        add_layer(layer)
        layer.add("nextn.enorm.weight", WIDTH, gain=None)
        layer.add("nextn.hnorm.weight", WIDTH, gain=None)
        gain = _LOUD * _FIRST_HALF if made_to_agree else 1.0
        layer.add("nextn.eh_proj.weight", WIDTH, 2 * WIDTH, gain=gain)

    header = {f"{family}.block_count": LAYERS + 1, f"{family}.nextn_predict_layers": 1}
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


def write_random_pairs(folder):
    """By name, a target and a head that guesses from the hidden state as much as from the token."""
    exact = {"kind": tiny.Type.F32}
    dense = tiny.write_model(folder / "dense.gguf", layers=3, **exact)
    own = {name: write_mtp(folder / f"{name}.gguf", name, **exact) for name in MTP_FAMILIES}
    return {
        **{name: (path, path) for name, path in own.items()},
        "mtp_alone": (own["qwen35"], write_mtp(folder / "mtp.gguf", alone=True, **exact)),
        "eagle": (dense, write_eagle(folder / "eagle.gguf", ids=range(250, 9, -2), **exact)),
        "eagle_borrowing": (dense, write_eagle(folder / "borrowing.gguf", borrows=True, **exact)),
    }
