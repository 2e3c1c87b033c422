"""How a target and its drafts fit a machine, and the longest context with which they do."""

from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from .._devices.footprint import dry_run, footprint_of
from .._devices.machine import Machine
from .._devices.placement import Footprint, Memory, Placement, candidates, memory_of
from .._errors import ModelError
from .._models.header import Header
from .._models.heads import is_head_for, is_own_head, shares_weights
from .._native import core
from .._options import Loading

# An automatic context is never cut below this, nor made longer at the price of a worse placement.
_SHORTEST_AUTOMATIC = 4096
LONGEST_AUTOMATIC = 2**20
_CONTEXT_STEP = 1024
# A cache must fit even if it were this much larger, so that a full one leaves room for others.
_CACHE_MARGIN = 1.25
# With several slots, earlier texts also stay in the cells that the running replies leave.
_MOST_CELLS_BESIDE_A_SHARED_CONTEXT = 8192


@dataclass(frozen=True)
class Fit:
    context: int
    candidates: list[Placement]
    draft_layers: dict[Path, int]
    too_wide: set[Path]
    """There is no memory to repack these files for our kernels."""
    expert_cache: int
    """It needs no more bytes than the experts have."""
    memory: Memory
    """The first candidate takes this much once its context is full."""

    @property
    def outline(self) -> object:
        """This leaves out only how layers are shared among the same devices."""
        best = self.candidates[0]
        splits = [split for split in (best.target, best.draft) if split]
        return [(s.cpu_layers, s.cpu_experts, s.sites) for s in splits], self.too_wide


def cells_for(options: Loading, context: int, is_draft_model: bool) -> tuple[int, int]:
    """Returns a model's own context, and its prefix cache."""
    prefix_cache = context if options.prefix_cache == "auto" else options.prefix_cache
    if options.prefix_cache == "auto" and options.parallel > 1:
        prefix_cache = min(context, _MOST_CELLS_BESIDE_A_SHARED_CONTEXT)
    if is_draft_model:  # It reads only an excerpt of each text.
        longest = core.LONGEST_DRAFT_TEXT
        return min(context, longest * options.parallel), min(prefix_cache, 4 * longest)
    return context, prefix_cache


def best_fit(
    machine: Machine,
    target: Header,
    drafts: Sequence[Header],
    options: Loading,
    reads_pictures: bool = False,
) -> Fit:
    """Raises `ModelError` if there is none. Each draft goes where the largest would."""
    growth = {each.path: each.growth_when_packed() for each in (target, *drafts)}

    @cache
    def footprints(context: int) -> tuple[Footprint, list[Footprint]]:
        def run_of(header: Header, role: str, parent: core.DryRun | None) -> core.DryRun | None:
            is_draft = role == "draft"
            offloaded = bool(machine.devices) and not options.device_request(role).is_cpu
            tokens, prefix_cache = cells_for(options, context, is_draft and parent is None)
            settings = core.ContextSettings(
                tokens,
                is_draft=is_draft,
                prefix_cache=prefix_cache,
                q8_cache=options.cache_type == "q8_0" and not is_draft,
                replies=options.parallel,
                rope={} if is_draft and parent is None else dict(options.rope),
                reads_pictures=reads_pictures and not is_draft,
            )
            ours = options.kernels == "auto" and (is_draft or not options.from_disk)
            return dry_run(header, settings, ours, offloaded, parent)

        own = run_of(target, "target", None)
        runs = (
            run_of(each, "draft", own if is_head_for(each, target) else None) for each in drafts
        )
        return footprint_of(target, own), [*map(footprint_of, drafts, runs)]

    def fit(context: int, margin: float = 1) -> Fit:
        own, others = footprints(context)
        has_gpu = bool(machine.devices) and not options.device_request("target").is_cpu
        expert_cache = min(options.expert_cache, sum(own.experts)) if has_gpu else 0
        own, separate = own.with_larger_cache(margin).with_expert_cache(expert_cache), []
        for draft, footprint in zip(drafts, others, strict=True):
            if shares_weights(draft, target):
                own = own.with_head(footprint, in_its_file=is_own_head(draft, target))
            else:
                separate.append(footprint)
        largest = max(separate, key=lambda found: found.weights, default=None)
        needed = sum(sum(each.layers) + each.scratch for each in (own, largest) if each)
        is_tight = needed + sum(growth.values()) > machine.free_ram
        placements = candidates(machine, own, largest, options)
        memory = memory_of(own, placements[0].target, options.from_disk)
        if largest and placements[0].draft:
            memory += memory_of(largest, placements[0].draft)
        return Fit(
            context,
            placements,
            {draft.path: len(found.layers) for draft, found in zip(drafts, others, strict=True)},
            {path for path, more in growth.items() if more and is_tight},
            expert_cache,
            memory,
        )

    def with_room_to_spare(context: int) -> Fit | None:
        try:
            return fit(context, _CACHE_MARGIN)
        except ModelError:
            return None

    trained = target.number("context_length")
    if options.ctx_size != "auto":
        # A table of positions has no row beyond the trained length, however the rest is rotated.
        stretches = options.rope and "position_embd.weight" not in target.tensors
        return fit(options.ctx_size if stretches or not trained else min(options.ctx_size, trained))
    longest = min(trained or _SHORTEST_AUTOMATIC, LONGEST_AUTOMATIC)
    whole = with_room_to_spare(longest)
    if whole and not whole.too_wide and not machine.devices:
        return fit(longest)

    shortest = fit(min(longest, _SHORTEST_AUTOMATIC))

    def is_worse(context: int) -> bool:
        found = with_room_to_spare(context)
        return found is None or found.outline != shortest.outline

    if not is_worse(longest):
        return fit(longest)
    contexts = range(shortest.context, longest, _CONTEXT_STEP)
    affordable = bisect_left(contexts, True, key=is_worse)
    return fit(contexts[affordable - 1]) if affordable else shortest
