"""A description of a machine, from which placement is decided."""

import re
from dataclasses import dataclass
from pathlib import Path

from .._cores import Cores
from .._system import own_cgroups, read_setting


@dataclass(frozen=True)
class Device:
    """A GPU, or anything that a worker offers."""

    name: str
    description: str
    free: int
    total: int
    shares_ram: bool = False
    worker: str | None = None
    automatic: bool = True
    """If this is false, the device is used only when it is named."""

    @property
    def site(self) -> str:
        """Devices at one site cannot work at once, because a worker runs one graph at a time."""
        return self.worker or self.name


@dataclass(frozen=True)
class Machine:
    cores: Cores
    free_ram: int
    devices: tuple[Device, ...] = ()

    @property
    def automatic(self) -> list[Device]:
        """Local devices come before a worker's, and then those with most free memory."""
        usable = (device for device in self.devices if device.automatic)
        return sorted(usable, key=lambda device: (device.worker is not None, -device.free))


def free_ram(installed: int, root: Path = Path("/")) -> int:
    """Counts swap and the file cache as free, within a container's limit."""

    def figure(path: Path, name: str) -> int:
        found = re.search(rf"^{name}:?\s+(\d+)", read_setting(path), re.MULTILINE)
        return int(found[1]) if found else 0

    available = 1024 * sum(
        figure(root / "proc/meminfo", name) for name in ("MemAvailable", "SwapFree")
    )
    rooms = [available or installed]
    limits = [(group / "memory.max", "anon") for group in own_cgroups(root)]
    for group in own_cgroups(root, "memory"):
        limits.append((group / "memory.limit_in_bytes", "total_rss"))
    for path, in_use in limits:
        if (limit := read_setting(path)).isdigit():
            rooms.append(int(limit) - figure(path.with_name("memory.stat"), in_use))
    return max(0, min(rooms))


def as_size(count: float) -> str:
    return f"{count / 1e9:.1f} GB" if count >= 1e9 else f"{count / 1e6:.0f} MB"
