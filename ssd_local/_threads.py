"""The cores that this process may use, and how the two models share them."""

import math
import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple


@dataclass(frozen=True)
class Cores:
    allowed: int
    """Threads that can run at once, within affinity and quota."""
    physical: int
    """Those that have a core to themselves; a second thread on a core adds little."""


class Layout(NamedTuple):
    target: int
    draft: int
    overlapped: bool


@dataclass(frozen=True)
class ThreadPlan:
    prompt: int
    """The target's threads while it reads the prompt."""
    layouts: tuple[Layout, ...]
    """Several under `auto`, which chooses among them while it runs."""
    draft_reads_early: bool


def available_cores(root: Path = Path("/")) -> Cores:
    if hasattr(os, "sched_getaffinity"):
        cpus = os.sched_getaffinity(0)
    else:
        cpus = set(range(os.cpu_count() or 1))
    allowed = min([len(cpus), *_cpu_quotas(root)])
    siblings = {
        _read(root / f"sys/devices/system/cpu/cpu{cpu}/topology/thread_siblings_list") or cpu
        for cpu in cpus
    }
    return Cores(allowed=allowed, physical=min(allowed, len(siblings)))


def plan_threads(
    mode: str, has_draft: bool, threads: int | None, draft_threads: int | None, cores: Cores
) -> ThreadPlan:
    """`auto` varies only the numbers that were not given."""
    alone = min(threads or cores.physical, cores.allowed)
    spare = cores.physical - alone
    quarter = max(1, cores.physical // 4)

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

    layouts = [side_by_side(quarter) if mode == "ssd" else in_turns(1)]
    if mode == "auto":
        if has_draft and (spare if threads else cores.physical - 1) >= (draft_threads or 1):
            splits = [side_by_side(draft) for draft in (quarter, 1, cores.physical // 2)]
            layouts = splits + layouts if threads else layouts + splits
        layouts.append(in_turns(2))
    draft_reads_early = alone + layouts[0].draft <= cores.allowed
    return ThreadPlan(alone, tuple(dict.fromkeys(layouts)), draft_reads_early)


def _cpu_quotas(root: Path) -> Iterator[int]:
    cgroups = root / "sys/fs/cgroup"
    limits = [[_read(cgroups / f"cpu/cpu.cfs_{name}_us") for name in ("quota", "period")]]
    own = Path()
    for line in _read(root / "proc/self/cgroup").splitlines():
        if line.startswith("0::"):
            own = Path(line.removeprefix("0::").lstrip("/"))
    limits += [_read(cgroups / group / "cpu.max").split() for group in (own, *own.parents)]
    for limit in limits:
        if len(limit) == 2 and all(number.isdigit() for number in limit):
            yield max(1, math.floor(int(limit[0]) / int(limit[1])))


def _read(path: Path) -> str:
    try:
        return path.read_text().strip()
    except OSError:
        return ""
