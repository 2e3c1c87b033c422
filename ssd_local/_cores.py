"""The cores that this process may use."""

import os
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from ._system import own_cgroups, read_setting


@dataclass(frozen=True)
class Cores:
    allowed: int
    """So many threads can run at once, within the process's affinity and quota."""
    physical: int
    """So many can each have a performance core. Any further thread adds little."""
    cpus: tuple[tuple[int, ...], ...] = field(default=(), compare=False)
    """These are the logical CPUs of each performance core."""
    slower_cpus: tuple[tuple[int, ...], ...] = field(default=(), compare=False)
    """These are the logical CPUs of each efficiency core."""

    def to_pin(self, threads: int) -> tuple[tuple[int, ...], ...]:
        """Returns the cores on which that many threads run at once."""
        return self.cpus + (self.slower_cpus if threads > len(self.cpus) else ())

    def threads(self, asked: int | None) -> int:
        """A model that works alone gets a thread for each core, or those asked for if they fit."""
        return min(asked or self.physical, self.allowed)


def available_cores(root: Path = Path("/")) -> Cores:
    from ._native import core  # `--help` imports this module, and must not load llama.cpp

    ranks = {tuple(each.cpus): each.rank for each in core.processor_cores()} or _core_ranks(root)
    # With three kinds, only the slowest is left out: the fastest may be a single core.
    slowest = min(ranks.values()) if len(set(ranks.values())) > 1 else None
    fast = tuple(cpus for cpus, rank in ranks.items() if rank != slowest)
    slow = tuple(cpus for cpus, rank in ranks.items() if rank == slowest)
    allowed = min([sum(map(len, ranks)), *_cpu_quotas(root)])
    return Cores(allowed, min(allowed, len(fast)), fast, slow)


def _cpu_quotas(root: Path) -> Iterator[int]:
    limits = [read_setting(group / "cpu.max").split() for group in own_cgroups(root)]
    for group in own_cgroups(root, "cpu"):
        limits.append([read_setting(group / f"cpu.cfs_{name}_us") for name in ("quota", "period")])
    for limit in limits:
        if len(limit) == 2 and all(number.isdigit() for number in limit):
            yield max(1, int(limit[0]) // int(limit[1]))


def _core_ranks(root: Path) -> dict[tuple[int, ...], int]:
    """The logical CPUs of each core that this process may use. A faster kind ranks higher."""
    can_pin = hasattr(os, "sched_getaffinity")
    folder = root / "sys/devices/system/cpu"
    cores: dict[str | int, tuple[int, ...]] = {}
    for cpu in sorted(os.sched_getaffinity(0)) if can_pin else range(os.cpu_count() or 1):
        key = read_setting(folder / f"cpu{cpu}/topology/thread_siblings_list") or cpu
        cores[key] = (*cores.get(key, ()), cpu)

    if intel := _cpu_list(read_setting(root / "sys/devices/cpu_core/cpus")):
        return {cpus: cpus[0] in intel for cpus in cores.values()}
    # Arm's little cores have under half the capacity. Cores of one kind may differ slightly.
    capacities = {
        cpus: int(read_setting(folder / f"cpu{cpus[0]}/cpu_capacity") or 0)
        for cpus in cores.values()
    }
    return {cpus: 2 * own >= max(capacities.values()) for cpus, own in capacities.items()}


def _cpu_list(text: str) -> set[int]:
    """Reads a list such as 0-3,8."""
    runs = (run.split("-") for run in text.split(",") if run)
    return {cpu for run in runs for cpu in range(int(run[0]), int(run[-1]) + 1)}
