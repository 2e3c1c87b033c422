"""Whether our kernels beat llama.cpp's on this kind of processor."""

import hashlib
import json
import logging
import os
import platform
import re
from contextlib import suppress
from importlib import metadata
from pathlib import Path

from ._directories import data_directory
from ._native import core

FORMAT_VERSION = 1
_TIMED_BY_US = ("avx2 on AuthenticAMD 25 ",)
_HANDICAP = 1.1  # ours bring attention and exact replies too, which the trial does not see
_CPUINFO_KEYS = "vendor_id|cpu family|model|CPU implementer|CPU part"

logger = logging.getLogger("ssd_local")


def prefer_our_kernels(threads: int) -> bool:
    kernels = core.native_kernels()
    kind = f"{kernels} on {processor_kind()}"
    if (
        kernels is None
        or kind.startswith(_TIMED_BY_US)
        or os.environ.get("SSD_LOCAL_KERNELS") == "ours"
    ):
        return True

    # A new release may bring other kernels, so it measures again.
    key = f"ssd-local {metadata.version('ssd-local')}, {kind}"
    name = f"kernels-{hashlib.sha256(key.encode()).hexdigest()[:12]}.json"
    path = data_directory() / "measurements" / f"v{FORMAT_VERSION}" / name
    speedup = _read(path)
    if speedup is None:
        try:
            ours, theirs = core.time_kernels(threads)
        except RuntimeError:  # out of memory, which loading the model will report
            return True
        speedup = theirs / ours
        with suppress(OSError):  # it only saves a moment next time
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(json.dumps({"version": FORMAT_VERSION, "of": key, "speedup": speedup}))

    preferred = speedup * _HANDICAP >= 1
    logger.info(
        "Our %s kernels measured %.2f times as fast as llama.cpp's here, so %s are used (%s).",
        *(kernels, speedup, "ours" if preferred else "llama.cpp's", path),
    )
    return preferred


def processor_kind() -> str:
    with suppress(OSError):
        found = re.findall(
            rf"^(?:{_CPUINFO_KEYS})\s*: (.*)", Path("/proc/cpuinfo").read_text(), re.M
        )
        if found:
            return " ".join(dict.fromkeys(found))
    return f"{platform.system()} {platform.machine()}"


def _read(path: Path) -> float | None:
    try:
        return float(json.loads(path.read_bytes())["speedup"])
    except (OSError, ValueError, KeyError, TypeError):
        return None
