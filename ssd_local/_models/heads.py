"""Heads are small drafts that read their own target's hidden states."""

from contextlib import suppress
from pathlib import Path

from .._errors import ModelError
from . import locate_here
from .gguf_file import check_gguf
from .header import Header
from .names import Pair
from .sidecars import heads_named_for


def with_own_head(pair: Pair) -> Pair:
    """Makes the head in the model's file, or beside it, its draft, if none was named.

    Once the file has been read the question is closed, so that nobody reads it again for this.
    """
    if pair.takes_own_head:
        with suppress(ModelError):  # Loading will say what is wrong.
            if path := locate_here(pair.model):
                target = Header(path)
                return Pair(pair.model, pair.model if target.has_own_head else _beside(target))
    return pair


def _beside(target: Header) -> Path | None:
    """A repository may keep each quantization in a folder, and one head above them all."""
    folder = target.path.parent
    files = (file for each in (folder, folder / "..") for file in each.glob("*.gguf"))
    for path in heads_named_for(target.path, files):
        with suppress(ModelError):
            check_gguf(path)
            head = Header(path)
            if head.head and not misfit(head, target) and not head.impossible_setting():
                return path
    return None


def is_own_head(draft: Header, target: Header) -> bool:
    """Whether it is the target's file, standing for the head in it."""
    return draft.has_own_head and draft.path.samefile(target.path)


def is_head_for(draft: Header, target: Header) -> bool:
    """Whether it drafts as a head, and not as a whole model."""
    return bool(draft.head) or is_own_head(draft, target)


def shares_weights(head: Header, target: Header) -> bool:
    stands_alone = head.head is not None and not head.head.extends_its_target
    borrows = stands_alone and not {"token_embd.weight", "output.weight"} <= head.tensors.keys()
    return borrows or is_own_head(head, target)


def misfit(head: Header, target: Header) -> str | None:
    """Says how it differs from a head that was made for this target."""
    kind, layers = head.head, target.trunk_layers
    assert kind is not None
    if head.architecture not in kind.architectures:
        return f"only the {kind.name} heads of {', '.join(kind.architectures)} can be run"
    if outside := [n for n in head.numbers("target_layers") if not 0 <= n <= layers]:
        return f"it reads layer {outside[0]}, and {target.path.name} has {layers}"
    needs: dict[str, tuple[object, object]] = {}
    if kind.extends_its_target or kind.reads_cache_of:
        needs["architecture"] = kind.reads_cache_of or head.architecture, target.architecture
    needs["hidden size"] = head.number(kind.target_width_key), target.number("embedding_length")
    if kind.extends_its_target:
        needs["number of layers"] = head.trunk_layers, layers
    needs["number of tokens"] = len(head.spellings), len(target.spellings)
    for name, (needed, given) in needs.items():
        if needed != given:
            return f"its target's {name} is {needed!r}, and that of {target.path.name} is {given!r}"
    return None
