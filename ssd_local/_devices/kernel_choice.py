"""Whether our kernels beat llama.cpp's on this kind of processor."""

import json
import logging
import os
from pathlib import Path
from statistics import median_high

from .._native import core
from .measurements import MeasurementFile

_TRIALS = 3  # whose median decides
_HANDICAP = 1.1  # ours bring attention and exact replies too, which the trial does not see

logger = logging.getLogger("ssd_local")


def prefer_our_kernels() -> bool:
    """Only trials from several loads settle this, and only in favour of ours.

    Without ours a reply is slower and not reproducible, so that verdict is tested at every load.
    """
    kernels = core.native_kernels()
    if kernels is None or os.environ.get("SSD_LOCAL_KERNELS") == "ours":
        return True

    file = MeasurementFile("kernels", kernels)
    trials = _read(file.path)
    if len(trials) < _TRIALS or not _favour_ours(trials):
        try:
            trials = _with_new_trials(trials)
        except RuntimeError:  # out of memory, which loading the model will report
            return True
        file.write({"speedup": median_high(trials), "trials": trials})

    preferred = _favour_ours(trials)
    logger.log(
        logging.DEBUG if preferred else logging.INFO,
        "Our %s kernels measured %.2f times as fast as llama.cpp's here, so %s are used (%s).",
        *(kernels, median_high(trials), "ours" if preferred else "llama.cpp's", file.path),
    )
    return preferred


def _favour_ours(trials: list[float]) -> bool:
    return median_high(trials) * _HANDICAP >= 1


def _with_new_trials(trials: list[float]) -> list[float]:
    """Adds one trial. While ours lose it adds more, until the new ones are the majority."""
    for _ in range(_TRIALS // 2 + 1):
        ours, theirs = core.time_kernels()
        trials = [*trials, theirs / ours][-_TRIALS:]
        if _favour_ours(trials):
            break
    return trials


def _read(path: Path) -> list[float]:
    try:
        record = json.loads(path.read_bytes())
        return [float(trial) for trial in record.get("trials", [record["speedup"]])]
    except (OSError, ValueError, KeyError, TypeError, AttributeError):
        return []
