"""The real machine and its workers: describes them, and holds llama.cpp's handles."""

import os
from collections.abc import Sequence

from .._closing import Closing
from .._cores import available_cores
from .._errors import DeviceError
from .._native import core
from .._options import DeviceRequest
from .build import Build, gpus_are_hidden
from .machine import Device, Machine, free_ram
from .workers import connect


def local_gpus() -> list[core.Device]:
    if gpus_are_hidden():
        return []
    return [device for device in core.local_devices() if device.kind.name in ("gpu", "integrated")]


def local_cpu() -> core.Device:
    return next(device for device in core.local_devices() if device.kind.name == "cpu")


def free_ram_now() -> int:
    return free_ram(core.available_memory() or local_cpu().properties().total)


class Hardware(Closing):
    """It has the workers to itself until it is closed."""

    def __init__(self, requests: Sequence[DeviceRequest], addresses: Sequence[str] = ()) -> None:
        self._workers: list[core.Worker] = []
        self._found: dict[str, tuple[core.Device, str | None]] = {
            device.name: (device, None) for device in local_gpus()
        }
        try:
            self._add_workers(addresses)
            self.check(requests)
            self.machine = Machine(available_cores(), free_ram_now(), self._describe(requests))
        except BaseException:
            self.close()
            raise

    def handle(self, device: Device) -> core.Device:
        """Returns llama.cpp's handle, with which a model is loaded onto the device."""
        if device.name.startswith("MTL"):
            # Or Metal's attention reserves a copy of the cache for each of our sequences.
            os.environ.setdefault("LLAMA_KV_ROWS_DISABLE", "1")
        return self._found[device.name][0]

    def check(self, requests: Sequence[DeviceRequest]) -> None:
        known = {name.upper() for name in self._found}
        for request in requests:
            for name in (name for name in request.devices if name not in known):
                if name.startswith("RPC") and not self._workers:
                    remedy = "Name its worker with rpc (--rpc HOST:PORT)."
                elif name.startswith("RPC") or local_gpus():
                    remedy = f"Choose among cpu, {', '.join(self._found)}."
                else:
                    remedy = Build.installed().why_no_gpu()
                raise DeviceError(f"There is no device {name}. {remedy}")
            if request.layers and not known:
                raise DeviceError(f"No layers can be offloaded. {Build.installed().why_no_gpu()}")

    def close(self) -> None:
        for worker in self._workers:
            worker.disconnect()
        self._workers.clear()
        self._found.clear()

    def _add_workers(self, addresses: Sequence[str]) -> None:
        remote = []
        for address in addresses:
            self._workers.append(connect(address))
            remote += [(device, address) for device in self._workers[-1].devices()]
        # llama.cpp numbers them through the life of the process.
        self._found |= {f"RPC{index}": found for index, found in enumerate(remote)}

    def _describe(self, requests: Sequence[DeviceRequest]) -> tuple[Device, ...]:
        """Asking a GPU for its memory opens it, so those that were ruled out are left alone."""
        discrete = any(device.kind.name == "gpu" for device in local_gpus())
        described: list[Device] = []
        cards: set[str | None] = set()
        for name, (handle, worker) in self._found.items():
            if not any(request.allows(name) for request in requests):
                continue
            try:
                found = handle.properties()
            except ConnectionError as error:
                raise DeviceError(f"At the start, {error}. Start it again.") from error
            integrated = handle.kind.name == "integrated"
            # Two backends may show one card.
            second_choice = (integrated and discrete) or found.bus_id in cards - {None}
            described.append(
                Device(
                    name,
                    worker or found.description,
                    found.free,
                    found.total,
                    shares_ram=integrated or found.description.startswith("Apple"),
                    worker=worker,
                    automatic=not second_choice,
                )
            )
            cards.add(found.bus_id)
        return tuple(described)
