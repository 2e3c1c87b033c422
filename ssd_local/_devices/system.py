"""Linux's files of settings. On other systems they read as empty."""

import os
from collections.abc import Iterator
from pathlib import Path


def read_setting(path: Path) -> str:
    try:
        return path.read_text().strip()
    except OSError:
        return ""


def own_cgroups(root: Path, controller: str = "") -> list[Path]:
    """The folders of the groups whose limits bind this process. Only v1 names a controller."""
    own = Path()
    for line in read_setting(root / "proc/self/cgroup").splitlines():
        _, controllers, path = line.split(":", 2)
        if controller in controllers.split(","):
            own = Path(path.lstrip("/"))
    return [root / "sys/fs/cgroup" / controller / group for group in (own, *own.parents)]


def cpu_quotas(root: Path) -> Iterator[int]:
    limits = [read_setting(group / "cpu.max").split() for group in own_cgroups(root)]
    for group in own_cgroups(root, "cpu"):
        limits.append([read_setting(group / f"cpu.cfs_{name}_us") for name in ("quota", "period")])
    for limit in limits:
        if len(limit) == 2 and all(number.isdigit() for number in limit):
            yield max(1, int(limit[0]) // int(limit[1]))


def core_ranks(root: Path) -> dict[tuple[int, ...], int]:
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
    """Such as 0-3,8."""
    runs = (run.split("-") for run in text.split(",") if run)
    return {cpu for run in runs for cpu in range(int(run[0]), int(run[-1]) + 1)}
