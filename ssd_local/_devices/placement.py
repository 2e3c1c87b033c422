"""Which layers of each model go on which device. Nothing here looks at the real machine."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import zip_longest

from .._errors import ModelError
from .._options import DeviceRequest, Loading
from .._options.loading import MOST_DEVICES
from .machine import Device, Machine, as_size
from .threads import Offloaded

RAM = "RAM"
Memory = Counter[str]
"""Bytes of the `RAM`, and of each device by its name."""

_RESERVE = 512 * 2**20  # on each device, for its driver and for errors of estimate
_WHOLE = 2**30  # parts into which a share is divided


@dataclass(frozen=True)
class Footprint:
    name: str
    weights: int
    layers: tuple[int, ...]
    """Bytes of each, with its cache. As in llama.cpp, the output counts as the last."""
    scratch: int
    """On each device that takes part."""
    caches: tuple[int, ...] = ()
    """The part of each layer's bytes that is not in the file."""
    experts: tuple[int, ...] = ()
    """The part that is routed experts."""

    def without_experts(self, layers: int) -> "Footprint":
        """In that many of the first."""
        pairs = zip_longest(self.layers, self.experts[:layers], fillvalue=0)
        return replace(self, layers=tuple(whole - experts for whole, experts in pairs))

    def with_larger_cache(self, factor: float) -> "Footprint":
        more = [int(cache * (factor - 1)) for cache in self.caches]
        return replace(
            self,
            layers=tuple(map(sum, zip_longest(self.layers, more, fillvalue=0))),
            caches=tuple(map(sum, zip(self.caches, more, strict=True))),
        )

    def with_expert_cache(self, size: int) -> "Footprint":
        """It counts with the output, which is the first layer to be offloaded."""
        return replace(self, layers=(*self.layers[:-1], self.layers[-1] + size))

    def with_head(self, head: "Footprint", in_its_file: bool) -> "Footprint":
        """A head that shares its weights goes with its output."""
        output = self.layers[-1] + head.scratch + sum(head.caches if in_its_file else head.layers)
        return replace(self, layers=(*self.layers[:-1], output))


@dataclass(frozen=True)
class LayerSplit:
    """Where one model runs."""

    layers: int
    offloads: tuple[tuple[Device, int], ...] = ()
    """The last layers, in order. The CPU has the rest."""
    cpu_experts: int = 0
    """The first layers, whose experts the CPU has too. Zero if that adds nothing."""

    @property
    def uses_cpu(self) -> bool:
        return self.cpu_layers > 0 or self.cpu_experts > 0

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
        kept = self.cpu_experts - self.cpu_layers
        experts = f" but for the experts of {kept} layer{'s' * (kept > 1)}" * (kept > 0)
        if len(parts) == 1:
            return parts[0][0] + experts
        names, counts = (" + ".join(map(str, column)) for column in zip(*parts, strict=True))
        return f"{names} ({counts} layers){experts}"


@dataclass(frozen=True)
class Placement:
    target: LayerSplit
    draft: LayerSplit | None

    @property
    def on_cpu(self) -> bool:
        return not self.target.offloads and not (self.draft and self.draft.offloads)

    @property
    def offloaded(self) -> Offloaded:
        target = not self.target.uses_cpu
        if self.draft is None or self.draft.uses_cpu:
            return Offloaded(target)
        return Offloaded(target, True, target and self.shares_a_worker)

    @property
    def shares_a_worker(self) -> bool:
        workers = {device.worker for device, _ in self.target.offloads}
        return self.draft is not None and bool(workers & self.draft.sites)

    def __str__(self) -> str:
        return f"target on {self.target}" + (f", draft on {self.draft}" if self.draft else "")


def candidates(
    machine: Machine, target: Footprint, draft: Footprint | None, loading: Loading
) -> list[Placement]:
    """The placements that are worth measuring, the likeliest first.

    Raises `ModelError` if the models fit in none.
    """
    alone = _FreeMemory(machine, loading).split_target(target)
    if draft is None:
        return [Placement(_FreeMemory(machine, loading).take_target(target, alone), None)]

    def target_first(request: DeviceRequest) -> Placement:
        memory = _FreeMemory(machine, loading)
        memory.take_target(target, alone)
        return Placement(alone, memory.take(draft, memory.split(draft, request)))

    def draft_first(request: DeviceRequest) -> Placement:
        memory = _FreeMemory(machine, loading)
        own = memory.take(draft, memory.split(draft, request, avoided=alone.sites))
        return Placement(memory.take_target(target, memory.split_target(target, own.sites)), own)

    if not (request := loading.device_request("draft")).is_automatic:
        return [draft_first(request)]

    # A target that waits for the CPU anyway may gain more from a fast draft than from a few layers.
    may_yield = alone.uses_cpu and loading.device_request("target").layers is None
    place = draft_first if may_yield else target_first

    def on_the_first_of(devices: Sequence[Device]) -> list[Placement]:
        for device in devices:
            with suppress(ModelError):
                placement = place(DeviceRequest((device.name.upper(),)))
                if placement.draft is not None and not placement.draft.uses_cpu:
                    return [placement]
        return []

    found = on_the_first_of([d for d in machine.automatic if d.site not in alone.sites])
    found += on_the_first_of([d for d in machine.automatic[::-1] if d.site in alone.sites])
    try:
        found.append(target_first(DeviceRequest(layers=0)))
    except ModelError:
        if not found:
            raise
    return sorted(found, key=lambda placement: placement.shares_a_worker)


def memory_of(model: Footprint, split: LayerSplit, from_disk: bool = False) -> Memory:
    start = split.cpu_layers
    memory = Counter({RAM: model.scratch if split.uses_cpu else 0})
    if from_disk:
        memory[RAM] += sum(model.caches[:start])
    else:
        memory[RAM] += sum(model.layers[:start]) + sum(model.experts[start : split.cpu_experts])
    layers = model.without_experts(split.cpu_experts).layers
    for device, count in split.offloads:
        memory[device.name] = sum(layers[start : start + count]) + model.scratch
        memory[RAM] += memory[device.name] if device.shares_ram else 0
        start += count
    return memory


def room_in(machine: Machine) -> Memory:
    """Returns what models may take together."""
    return Counter({RAM: machine.free_ram} | {d.name: d.free - _RESERVE for d in machine.devices})


class _FreeMemory:
    """The memory that is left."""

    def __init__(self, machine: Machine, loading: Loading) -> None:
        self._loading = loading
        self._ram = machine.free_ram
        self._free = {device: device.free for device in machine.devices}
        self._automatic = machine.automatic

    def split_target(self, model: Footprint, avoided: set[str] | None = None) -> LayerSplit:
        """Experts stay in RAM before whole layers do, because a token reads few of them."""
        request, total = self._loading.device_request("target"), len(model.layers)
        wanted = total if request.layers is None else min(request.layers, total)

        def all_fit(kept: int) -> bool:
            with suppress(ModelError):
                split = self.split(model.without_experts(kept), request, avoided)
                return split.cpu_layers == total - wanted
            return False

        most = len(model.experts) if any(model.experts) else 0
        if (asked := self._loading.cpu_experts) is None and self._loading.expert_cache:
            kept = most
        elif asked is None:
            kept = bisect_left(range(most), True, key=all_fit)
        else:
            kept = most if asked == "all" else min(asked, most)
        split = self.split(model.without_experts(kept), request, avoided)
        adds = any(model.experts[split.cpu_layers : kept])
        return replace(split, cpu_experts=kept if adds else 0)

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

    def take_target(self, model: Footprint, split: LayerSplit) -> LayerSplit:
        if self._loading.from_disk:
            return self.take(model, split, from_disk=True)
        return self.take(model, split, remedy=" With from_disk (--from-disk on) it runs, slowly.")

    def take(
        self, model: Footprint, split: LayerSplit, from_disk: bool = False, remedy: str = ""
    ) -> LayerSplit:
        memory = memory_of(model, split, from_disk)
        for device, _ in split.offloads:
            self._free[device] -= memory[device.name]
        in_ram = memory[RAM]
        if in_ram > self._ram:
            raise ModelError(
                f"{model.name} does not fit: on {split} it needs {as_size(in_ram)} of RAM, and "
                f"{as_size(self._ram)} is left. Lower ctx_size (--ctx-size), take a smaller "
                f"quantization or model, or add another machine with --rpc.{remedy}"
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
