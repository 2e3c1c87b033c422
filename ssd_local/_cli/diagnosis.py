"""What `ssd-local doctor` says."""

from collections.abc import Iterator

from .._devices.build import Build, describe_versions
from .._devices.hardware import Hardware, local_cpu, local_gpus
from .._devices.kernel_choice import prefer_our_kernels
from .._devices.machine import Machine, as_size
from .._devices.placement import Footprint, candidates
from .._devices.report import describe
from .._loading.loader import Loader
from .._models import Pair, is_automatic, locate_here
from .._models.header import Header
from .._native import core
from .._options import DeviceRequest, Loading

_MOST_NAMED = 4
# These stand in for models that have not been fetched yet.
_SMALL_TARGET = Footprint("A model of 1 GB", 10**9, (4 * 10**7,) * 25, 10**8)
_SMALL_DRAFT = Footprint("A draft of 100 MB", 10**8, (4 * 10**6,) * 25, 10**8)


def diagnose(pair: Pair, loading: Loading, mode: str) -> Iterator[str]:
    """Yields line by line, so that an error still leaves what was found before it."""
    build = Build.installed()
    yield _line("Build", describe_versions())
    yield _line("Backends", ", ".join(build.backends))
    yield _line("CPU code", " ".join(build.backends.get("CPU", ())) or "plain")
    with Hardware([DeviceRequest()], loading.workers) as hardware:
        yield from _machine(hardware.machine)
        yield _line("Kernels", _kernels(loading))
        for fault in build.faults(finds_gpu=bool(local_gpus())):
            yield f"\n{fault}"
        yield ""
        hardware.check(loading.device_requests(pair.draft is not None))
        yield from _placement(hardware, pair, loading, mode)


def _machine(machine: Machine) -> Iterator[str]:
    cores = machine.cores
    yield _line(
        "CPU",
        f"{local_cpu().properties().description.strip()}; {cores.physical} cores and "
        f"{cores.allowed} threads usable; {as_size(machine.free_ram)} of RAM free",
    )
    for device in machine.devices:
        notes = ", shared with the CPU" * device.shares_ram
        notes += "; used only when named" * (not device.automatic)
        memory = f"{as_size(device.free)} of {as_size(device.total)} free"
        yield _line(device.name, f"{device.description}; {memory}{notes}")


def _kernels(loading: Loading) -> str:
    if loading.kernels == "stock":
        return "llama.cpp's, as asked"
    if loading.from_disk:
        return "llama.cpp's for the target, because ours would copy it into RAM"
    if (ours := core.native_kernels()) is None:
        return "llama.cpp's; ours are not written for this processor"
    if not prefer_our_kernels():
        return "llama.cpp's, which measured faster than ours"
    return f"ours ({ours}), for the weight types that they cover"


def _placement(hardware: Hardware, pair: Pair, loading: Loading, mode: str) -> Iterator[str]:
    names = [name for name in (pair.model, pair.draft) if name is not None]
    named = names[:1] if is_automatic(pair.draft) else names
    paths = [path for name in named if (path := locate_here(name)) is not None]
    yield _line("Models", " with ".join(map(str, names)))
    if len(paths) == len(names):
        loader = Loader(hardware, paths[0], paths[1:], loading, mode)
        placement = loader.placement
        yield _line("Context", f"{loader.context} tokens")
        if loader.trials is not None:
            speeds = loader.trials.describe(loader.candidates)
            yield _line("Draft on", f"{speeds}. The first load measures these, in tokens a second.")
        for path in paths if loading.kernels != "stock" else ():
            yield from _uncovered(Header(path))
    else:
        if len(paths) < len(named):
            yield _line("", "not all here yet, so taken to be small; `ssd-local pull` fetches them")
        else:
            yield _line("", "the draft is chosen at load, so both are taken to be small")
        draft = None if pair.draft is None else _SMALL_DRAFT
        placement = candidates(hardware.machine, _SMALL_TARGET, draft, loading)[0]
    yield _line("Placement", describe(placement, hardware.machine.cores, loading, mode, {}))


def _uncovered(header: Header) -> Iterator[str]:
    for kind, names in header.uncovered_matrices().items():
        others = len(names) - _MOST_NAMED
        listed = ", ".join(map(repr, names[:_MOST_NAMED])) + f" and {others} more" * (others > 0)
        yield _line(
            "Uncovered",
            f"{header.path.name} has {kind} in {listed}. llama.cpp's kernels multiply that type, "
            "so a seed may not repeat its text.",
        )


def _line(heading: str, text: str) -> str:
    return f"{heading:<11}{text}"
