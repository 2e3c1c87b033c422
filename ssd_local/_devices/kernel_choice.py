"""Whether our kernels beat llama.cpp's on this kind of processor."""

import logging
import os
from dataclasses import dataclass
from statistics import median_high

from .._native import core
from .measurements import MeasurementFile

_TRIALS = 3  # The median of this many decides.
_HANDICAP = 1.1  # Ours also bring faster attention and exact replies, which a trial misses.

logger = logging.getLogger("ssd_local")


@dataclass(frozen=True)
class _Speedups:
    trials: list[float]


def prefer_our_kernels() -> bool:
    """Only trials from several loads settle this, and only in favour of ours.

    Without ours a reply is slower and not reproducible, so that verdict is tested at every load.
    """
    kernels = core.native_kernels()
    if kernels is None or os.environ.get("SSD_LOCAL_KERNELS") == "ours":
        return True

    file = MeasurementFile("kernels", kernels, _Speedups)
    trials = saved.trials if (saved := file.read()) else []
    if len(trials) < _TRIALS or not _favour_ours(trials):
        try:
            trials = _with_new_trials(trials)
        except RuntimeError:  # Memory has run out, and loading the model will report that.
            return True
        file.write(_Speedups(trials))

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
