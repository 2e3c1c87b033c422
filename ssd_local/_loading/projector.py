"""Chooses a target's projector, and says how to load it."""

import os
from collections.abc import Sequence
from pathlib import Path

from .._errors import ModelError
from .._models import ModelName, locate
from .._models.header import Header
from .._models.sidecars import projector_beside
from .._native import core, forwarding_log

# A device must have this much to spare beside the weights, for the graph of a large picture.
_SCRATCH_BYTES = 1 << 30
_REMEDY = "Name the one that was made for this model as mmproj (--mmproj)."


def projector_for(target: Path, name: ModelName | None) -> Path | None:
    if name is None:
        return projector_beside(target)
    if name == "none":
        return None
    header = Header(locate(name))
    if header.architecture != "clip":
        raise ModelError(f"{header.path} is no projector. {_REMEDY}")
    return header.path


def load_projector(
    path: Path,
    target: core.Model,
    devices: Sequence[core.Device],
    threads: int,
    cores: Sequence[Sequence[int]],
) -> core.Projector:
    """It goes on the first of `devices` that has room now, and otherwise on the CPU."""
    needed = Header(path).size + _SCRATCH_BYTES
    device = next((each for each in devices if each.properties().free >= needed), None)
    try:
        with forwarding_log():
            settings = core.ProjectorSettings(os.fsencode(path), device, threads, cores)
            return core.Projector(settings, target)
    except RuntimeError as error:
        reason = str(error).removeprefix("error: ").partition("\n")[0]
        raise ModelError(f"The projector {path} does not load: {reason}. {_REMEDY}") from error
