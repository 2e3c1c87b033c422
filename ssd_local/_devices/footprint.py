"""The memory that a model needs, estimated from its header."""

import re

from .._models.header import Header
from .._native import core
from .placement import Footprint

_BATCH = 512
_TREE_CELLS = {"target": 256, "draft": 1792}  # with llama.cpp's rounding
_OUTPUT_ROWS = 70
_FLOAT = 4
_VALUE_BYTES = {"f16": 2, "q8_0": 34 / 32}
_EXPERTS = re.compile(r"ffn_[a-z_]+exps")


def most_states(replies: int, prefix_cache: int) -> int:
    """Counts the recurrent states that our kernels may come to hold for a hybrid."""
    keeps_texts = prefix_cache > 0 or replies > 1
    return replies + core.CHECKPOINTS + core.PREFIX_CACHE_SEQUENCES * keeps_texts


def footprint_of(
    header: Header,
    ctx_size: int,
    role: str,
    prefix_cache: int = 0,
    cache_type: str = "f16",
    states: int = 0,
) -> Footprint:
    """It counts as many recurrent states as llama.cpp would hold, or `states` if that is more."""
    trained = header.number("context_length") or ctx_size
    cells = max(_BATCH, min(ctx_size, trained) + _TREE_CELLS[role] + prefix_cache)
    states = max(states, 1 + (core.WIDEST_STEP if role == "draft" else core.SNAPSHOTS))
    caches = tuple(
        _cache_bytes(header, layer, round(cells * _VALUE_BYTES[cache_type]), states)
        for layer in range(len(header.layers))
    )
    layers = [sum(own.values()) + cache for own, cache in zip(header.layers, caches, strict=True)]
    experts = tuple(
        sum(size for name, size in tensors.items() if _EXPERTS.match(name))
        for tensors in header.layers
    )
    output = header.tensors.get("output.weight") or header.tensors.get("token_embd.weight", 0)
    widths = 3 * header.number("feed_forward_length") + 4 * header.number("embedding_length")
    scratch = _FLOAT * (_BATCH * (widths + cells) + _OUTPUT_ROWS * len(header.spellings))
    return Footprint(header.path.name, header.size, (*layers, output), scratch, caches, experts)


def _cache_bytes(header: Header, layer: int, column_bytes: int, states: int) -> int:
    """`column_bytes` is for one value of every cell."""
    width = header.number("embedding_length")
    if header.attends(layer):
        usual_head = width // max(1, header.number("attention.head_count", layer))
        heads = header.number("attention.head_count_kv", layer) or header.number(
            "attention.head_count", layer
        )
        sizes = [
            header.number(f"attention.{kind}_length") or usual_head for kind in ("key", "value")
        ]
        keys_and_values = column_bytes * heads * sum(sizes)
    else:
        keys_and_values = 0
    if not header.recurs(layer):
        return keys_and_values

    ssm = ("inner_size", "state_size", "group_count", "conv_kernel")
    inner, size, groups, kernel = (header.number(f"ssm.{name}") for name in ssm)
    state = inner * size + (inner + 2 * groups * size) * kernel
    state += width * (header.number("shortconv.l_cache") + header.number("wkv.head_size"))
    return keys_and_values + _FLOAT * state * states
