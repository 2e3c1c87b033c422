"""The memory that a model needs: its header gives the weights, and a dry run the rest."""

import re
from contextlib import suppress
from itertools import zip_longest

from .._models.header import Header
from .._native import core
from .placement import Footprint

_EXPERTS = re.compile(r"ffn_[a-z_]+exps")


def dry_run(
    header: Header,
    context: core.ContextSettings,
    our_kernels: bool = False,
    offloaded: bool = False,
    head_for: core.DryRun | None = None,
) -> core.DryRun | None:
    """Returns `None` if llama.cpp refuses the model. Loading it will then say why."""
    with suppress(RuntimeError):
        return core.DryRun(header.native, context, our_kernels, offloaded, head_for)
    return None


def footprint_of(header: Header, run: core.DryRun | None) -> Footprint:
    caches = tuple(run.caches if run else ())
    layers = [
        sum((tensors or {}).values()) + (cache or 0)
        for tensors, cache in zip_longest(header.layers, caches)
    ]
    experts = tuple(
        sum(size for name, size in tensors.items() if _EXPERTS.match(name))
        for tensors in header.layers
    )
    output = header.tensors.get("output.weight") or header.tensors.get("token_embd.weight", 0)
    # Of the tables of embeddings, only the rows that are used become resident.
    output += sum(
        size
        for name, size in header.tensors.items()
        if not name.startswith("blk.") and name != "output.weight" and "token_embd." not in name
    )
    scratch = run.scratch if run else 0
    return Footprint(header.path.name, header.size, (*layers, output), scratch, caches, experts)
