"""Which layers of each model go on which device. Nothing here looks at the real machine."""

from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass, replace

from .._errors import ModelError
from .._options import DeviceRequest, Loading
from .._options.loading import MOST_DEVICES
from .machine import Device, Machine, as_size
from .threads import Offloaded

_RESERVE = 512 * 2**20  # on each device, for its driver and for errors of estimate
_WHOLE = 2**30  # parts into which a share is divided

# Assumed speeds of reading memory, in GB/s.
_GPU_SPEED = 400
_CORE_SPEED = 10
_RAM_SPEED = 60
_STEPS_TO_KEEP_UP = 3  # of the draft, during one pass of the target


@dataclass(frozen=True)
class Footprint:
    name: str
    weights: int
    layers: tuple[int, ...]
    """Bytes of each, with its cache. As in llama.cpp, the output counts as the last."""
    scratch: int
    """On each device that takes part."""

    def with_head(self, head: "Footprint", in_its_file: bool) -> "Footprint":
        """A head that shares its weights goes with its output."""
        output = self.layers[-1] + head.scratch + (0 if in_its_file else sum(head.layers))
        return replace(self, layers=(*self.layers[:-1], output))


@dataclass(frozen=True)
class LayerSplit:
    """Where one model runs."""

    layers: int
    offloads: tuple[tuple[Device, int], ...] = ()
    """The last layers, in order. The CPU has the rest."""

    @property
    def cpu_layers(self) -> int:
        return self.layers - sum(count for _, count in self.offloads)

    @property
    def sites(self) -> set[str]:
        return {device.site for device, _ in self.offloads}

    def at_output(self) -> "LayerSplit":
        """Wholly on the device of this one's last layer."""
        return LayerSplit(self.layers, tuple((to, self.layers) for to, _ in self.offloads[-1:]))

    def resized(self, layers: int) -> "LayerSplit":
        """The same shares, of a model with another number of layers."""
        offloads = [(to, count * layers // self.layers) for to, count in self.offloads]
        if not self.cpu_layers:
            offloads[-1] = offloads[-1][0], layers - sum(count for _, count in offloads[:-1])
        return LayerSplit(layers, tuple((to, count) for to, count in offloads if count))

    def __str__(self) -> str:
        parts = [("CPU", self.cpu_layers)] if self.cpu_layers else []
        parts += [(device.name, count) for device, count in self.offloads]
        if len(parts) == 1:
            return parts[0][0]
        names, counts = (" + ".join(map(str, column)) for column in zip(*parts, strict=True))
        return f"{names} ({counts} layers)"


@dataclass(frozen=True)
class Placement:
    target: LayerSplit
    draft: LayerSplit | None

    @property
    def on_cpu(self) -> bool:
        return not self.target.offloads and not (self.draft and self.draft.offloads)

    @property
    def offloaded(self) -> Offloaded:
        target = not self.target.cpu_layers
        if self.draft is None or self.draft.cpu_layers:
            return Offloaded(target)
        return Offloaded(target, True, target and bool(self.target.sites & self.draft.sites))

    def __str__(self) -> str:
        return f"target on {self.target}" + (f", draft on {self.draft}" if self.draft else "")


def place(
    machine: Machine, target: Footprint, draft: Footprint | None, loading: Loading, mode: str
) -> Placement:
    """Raises `ModelError` if the models do not fit."""
    memory = _FreeMemory(machine)
    target_request, draft_request = (
        loading.device_request("target"),
        loading.device_request("draft"),
    )
    alone = memory.split(target, target_request)
    if draft is None:
        return Placement(memory.take(target, alone), None)

    # A target that waits for the CPU gains more from a fast draft than from a few more layers.
    if draft_request.is_automatic and not (alone.cpu_layers and target_request.layers is None):
        memory.take(target, alone)
        may_share = bool(alone.cpu_layers) or not _cpu_suits(machine, alone, target, draft, mode)
        return Placement(alone, memory.take(draft, memory.draft_split(draft, alone, may_share)))
    if draft_request.is_automatic:
        draft_split = memory.draft_split(draft, alone, may_share=True)
    else:
        draft_split = memory.split(draft, draft_request, avoided=alone.sites)
    memory.take(draft, draft_split)
    split = memory.split(target, target_request, avoided=draft_split.sites)
    return Placement(memory.take(target, split), draft_split)


def _cpu_suits(
    machine: Machine, split: LayerSplit, target: Footprint, draft: Footprint, mode: str
) -> bool:
    """Whether a draft does more on the CPU, beside this target, than in turns on its GPU."""
    if mode in ("sd", "ssd"):
        return mode == "ssd"
    if any(device.shares_ram for device, _ in split.offloads):
        return False
    speed = min(_RAM_SPEED, _CORE_SPEED * (machine.cores.physical - 1))
    return _STEPS_TO_KEEP_UP * draft.weights * _GPU_SPEED <= target.weights * speed


class _FreeMemory:
    """The memory that is left."""

    def __init__(self, machine: Machine) -> None:
        self._ram = machine.free_ram
        self._free = {device: device.free for device in machine.devices}
        self._automatic = machine.automatic

    def split(
        self, model: Footprint, request: DeviceRequest, avoided: set[str] | None = None
    ) -> LayerSplit:
        """With no number of layers asked for, as many as fit."""
        total = len(model.layers)
        count = total if request.layers is None else min(request.layers, total)
        if request.is_cpu:
            return LayerSplit(total)
        if request.devices:
            named = {device.name.upper(): device for device in self._free}
            choices = [[named[name] for name in reversed(request.devices)]]
        else:
            singly = sorted(self._automatic, key=lambda device: device.site in (avoided or ()))
            choices = [[device] for device in singly]
            choices += [
                self._automatic[:more] for more in range(2, min(len(singly), MOST_DEVICES) + 1)
            ]

        for reserve in (_RESERVE,) if request.layers is None else (_RESERVE, 0):
            for devices in choices:
                if split := self._spread(model, devices, count, reserve):
                    return split
        devices = max(choices, key=len, default=[])
        split = self._fill(model, devices, count, 1, _RESERVE)
        if request.layers is None and (split.offloads or not request.devices):
            return split
        wanted = count if request.layers else 1
        needed = sum(model.layers[-wanted:]) + model.scratch + (0 if request.layers else _RESERVE)
        free = ", ".join(f"{d.name} has {as_size(self._left_on(d))}" for d in devices)
        raise ModelError(
            f"{model.name} does not fit: {wanted} of its {total} layers would need "
            f"{as_size(needed)}, and {free} free. Offload no more than "
            f"{total - split.cpu_layers}, lower ctx_size (--ctx-size), or take a smaller "
            "quantization."
        )

    def draft_split(self, draft: Footprint, target: LayerSplit, may_share: bool) -> LayerSplit:
        """A device of its own; else perhaps a local one of the target's; else the CPU."""
        total = len(draft.layers)
        spare = [device for device in self._automatic if device.site not in target.sites]
        shared = [device for device in self._automatic[::-1] if may_share and not device.worker]
        splits = (self._spread(draft, [device], total, _RESERVE) for device in spare + shared)
        return next(filter(None, splits), LayerSplit(total))

    def take(self, model: Footprint, split: LayerSplit) -> LayerSplit:
        start = split.cpu_layers
        in_ram = sum(model.layers[:start]) + model.scratch if start else 0
        for device, count in split.offloads:
            size = sum(model.layers[start : start + count]) + model.scratch
            self._free[device] -= size
            in_ram += size if device.shares_ram else 0
            start += count
        if in_ram > self._ram:
            raise ModelError(
                f"{model.name} does not fit: on {split} it needs {as_size(in_ram)} of RAM, and "
                f"{as_size(self._ram)} is left. Lower ctx_size (--ctx-size), take a smaller "
                "quantization or model, or add another machine with --rpc."
            )
        self._ram -= in_ram
        return split

    def _left_on(self, device: Device) -> int:
        return min(self._free[device], self._ram) if device.shares_ram else self._free[device]

    def _spread(
        self, model: Footprint, devices: Sequence[Device], count: int, reserve: int
    ) -> LayerSplit | None:
        """`count` layers, if they fit, taking the same share of each device's memory."""

        def fill(parts: int) -> LayerSplit:
            return self._fill(model, devices, count, parts / _WHOLE, reserve)

        def holds_all(parts: int) -> bool:
            return fill(parts).cpu_layers == len(model.layers) - count

        return fill(bisect_left(range(_WHOLE), True, key=holds_all)) if holds_all(_WHOLE) else None

    def _fill(
        self, model: Footprint, devices: Sequence[Device], most: int, share: float, reserve: int
    ) -> LayerSplit:
        """From the last layer backwards, starting with the first device."""
        waiting = list(model.layers[len(model.layers) - most :])
        offloads: list[tuple[Device, int]] = []
        for device in devices:
            room = share * (self._left_on(device) - reserve - model.scratch)
            before = len(waiting)
            while waiting and waiting[-1] <= room:
                room -= waiting.pop()
            if len(waiting) < before:
                offloads.insert(0, (device, before - len(waiting)))
        return LayerSplit(len(model.layers), tuple(offloads))
