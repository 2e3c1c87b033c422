"""How a model's passes are shaped for its devices."""

import os

from .placement import LayerSplit

_GRAPH_REPLAYING_DEVICES = ("CUDA", "ROCm")
# PCIe 4 carries this many bytes in under 0.1 ms, which a reduction is unlikely to beat.
_FEWEST_BYTES_REDUCED = 2**21


def wants_steady_shapes(split: LayerSplit) -> bool:
    replays = all(device.name.startswith(_GRAPH_REPLAYING_DEVICES) for device, _ in split.offloads)
    forced = _forced("SSD_LOCAL_STEADY_SHAPES")
    return not split.uses_cpu and (replays if forced is None else forced)


def reduces_logits_from(split: LayerSplit) -> int | None:
    """Returns the least size of a pass's logits that their device reduces, or `None` for never."""
    if (forced := _forced("SSD_LOCAL_REDUCED_LOGITS")) is False or not split.offloads:
        return None
    device, _ = split.offloads[-1]
    return 0 if forced or device.worker else _FEWEST_BYTES_REDUCED


def _forced(variable: str) -> bool | None:
    return {"0": False, "1": True}.get(os.environ.get(variable, ""))
