"""MTP and EAGLE-3 heads: drafts of one layer that read their own target's hidden states."""

from contextlib import suppress

from .._errors import ModelError
from . import locate_here
from .header import MTP_FAMILIES, Header
from .names import Pair


def with_own_head(pair: Pair) -> Pair:
    """Makes the model its own draft, if none was named and its file is here and has a head.

    Once the file has been read the question is closed, so that nobody reads it again for this.
    """
    if pair.takes_own_head:
        with suppress(ModelError):  # loading will say what is wrong
            if path := locate_here(pair.model):
                return Pair(pair.model, pair.model if Header(path).has_own_head else None)
    return pair


def is_own_head(draft: Header, target: Header) -> bool:
    """Whether it is the target's file, standing for the head in it."""
    return draft.has_own_head and draft.path.samefile(target.path)


def is_head_for(draft: Header, target: Header) -> bool:
    """Whether it drafts as a head, and not as a whole model."""
    return bool(draft.head) or is_own_head(draft, target)


def shares_weights(head: Header, target: Header) -> bool:
    borrows = head.head == "EAGLE-3" and {"token_embd.weight", "output.weight"} - {*head.tensors}
    return bool(borrows) or is_own_head(head, target)


def misfit(head: Header, target: Header) -> str | None:
    """How it differs from a head that was made for this target."""
    width, layers = target.number("embedding_length"), target.trunk_layers
    if head.head == "MTP":
        if head.architecture not in MTP_FAMILIES:
            return f"only the MTP heads of {', '.join(MTP_FAMILIES)} can be run"
        needs = {
            "architecture": (head.architecture, target.architecture),
            "hidden size": (head.number("embedding_length"), width),
            "number of layers": (head.trunk_layers, layers),
        }
    else:
        if outside := [n for n in head.numbers("target_layers") if not 0 <= n <= layers]:
            return f"it reads layer {outside[0]}, and {target.path.name} has {layers}"
        needs = {"hidden size": (head.number("target_hidden_size"), width)}
    needs["number of tokens"] = len(head.spellings), len(target.spellings)
    for name, (needed, given) in needs.items():
        if needed != given:
            return f"its target's {name} is {needed!r}, and that of {target.path.name} is {given!r}"
    return None
