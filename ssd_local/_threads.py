"""The cores that this process may use, and how the two models share them."""

import math
import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Cores:
    allowed: int
    """Threads that can run at once, within affinity and quota."""
    physical: int
    """Those that have a core to themselves; a second thread on a core adds little."""


@dataclass(frozen=True)
class ThreadPlan:
    mode: str
    prompt: int
    target: int
    draft: int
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
    """Settles `auto` too: `ssd` if the target leaves cores for the draft, and otherwise `sd`."""
    alone = min(threads or cores.physical, cores.allowed)
    if mode == "auto":
        spare = cores.physical - alone
        mode = "ar" if not has_draft else "ssd" if spare >= (draft_threads or 1) else "sd"

    if mode == "ssd":
        quarter = max(1, cores.physical // 4)
        spare = cores.physical - alone if threads else quarter
        draft = max(1, min(draft_threads or min(spare, quarter), cores.allowed - 1))
        target = max(1, min(threads or cores.physical - draft, cores.allowed - draft))
    else:
        target, draft = alone, min(draft_threads or cores.physical, cores.allowed)
    return ThreadPlan(mode, alone, target, draft, draft_reads_early=alone + draft <= cores.allowed)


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
