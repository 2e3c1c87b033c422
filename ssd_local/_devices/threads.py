"""How the two models share the cores."""

from dataclasses import dataclass
from typing import NamedTuple

from .._cores import Cores


class Offloaded(NamedTuple):
    """Which models leave no layer to the CPU."""

    target: bool = False
    draft: bool = False
    together: bool = False
    """Both are on one worker, which would only queue their passes."""


_ON_CPU = Offloaded()
_MOST_USEFUL_TO_A_DRAFT = 8


class Layout(NamedTuple):
    target: int
    draft: int
    overlapped: bool


@dataclass(frozen=True)
class ThreadLayouts:
    target_alone: int
    """The target has this many threads during prefill, or if the draft drops out."""
    layouts: tuple[Layout, ...]
    """There are several under `auto`, which chooses among them while it runs."""
    draft_reads_early: bool


def thread_layouts(
    mode: str,
    has_draft: bool,
    threads: int | None,
    draft_threads: int | None,
    cores: Cores,
    offloaded: Offloaded = _ON_CPU,
    may_overlap: bool = True,
) -> ThreadLayouts:
    """`auto` varies only the numbers that were not given. One thread drives a device."""
    threads = 1 if offloaded.target else threads
    draft_threads = 1 if offloaded.draft else draft_threads
    alone = cores.threads(threads)
    spare = cores.physical - alone
    shares = (max(1, cores.physical // 4), 1, cores.physical // 2)
    if offloaded.target:
        shares = (min(spare, _MOST_USEFUL_TO_A_DRAFT), spare, spare // 2)

    def in_turns(share: int) -> Layout:
        target, draft = (
            given or max(1, cores.physical // share) for given in (threads, draft_threads)
        )
        return Layout(
            min(target, cores.allowed), min(draft, cores.allowed) if has_draft else 1, False
        )

    def side_by_side(usual_draft: int) -> Layout:
        draft = draft_threads or (min(spare, usual_draft) if threads else usual_draft)
        draft = max(1, min(draft, cores.allowed - 1))
        return Layout(
            max(1, min(threads or cores.physical - draft, cores.allowed - draft)), draft, True
        )

    layouts = [side_by_side(shares[0]) if mode == "ssd" and may_overlap else in_turns(1)]
    if mode == "auto":
        has_room = (spare if threads else cores.physical - 1) >= (draft_threads or 1)
        if has_draft and has_room and may_overlap and not offloaded.together:
            splits = [side_by_side(draft) for draft in shares]
            layouts = splits + layouts if threads else layouts + splits
        layouts.append(in_turns(2))
    draft_reads_early = offloaded.draft or alone + layouts[0].draft <= cores.allowed
    return ThreadLayouts(alone, tuple(dict.fromkeys(layouts)), draft_reads_early)
