"""The machine that the bench ran on, and what else ran there."""

import os
import time
from pathlib import Path

from .._cores import available_cores
from .._devices.build import describe_versions
from .._devices.hardware import local_cpu
from .._native import core
from .._system import read_setting


def describe_machine() -> str:
    return (
        f"{local_cpu().properties().description.strip()}, {available_cores().physical} cores, "
        f"{core.native_kernels() or 'no'} kernels; {describe_versions()}"
    )


class OtherPrograms:
    """Measures from when it is made. Only Linux tells."""

    def __init__(self) -> None:
        self._cpus = {f"cpu{cpu}" for each in available_cores().cpus for cpu in each}
        self._began = time.monotonic()
        self._before = self._seconds()

    def share(self) -> float:
        """Returns the share of our cores' time that other programs took."""
        available = (time.monotonic() - self._began) * len(self._cpus)
        return max(0.0, (self._seconds() - self._before) / available)

    def _seconds(self) -> float:
        rows = [line.split() for line in read_setting(Path("/proc/stat")).splitlines()]
        # The fields for user, nice, system and stolen time.
        ticks = sum(int(row[at]) for row in rows if row[0] in self._cpus for at in (1, 2, 3, 8))
        return ticks / os.sysconf("SC_CLK_TCK") - time.process_time() if ticks else 0.0
