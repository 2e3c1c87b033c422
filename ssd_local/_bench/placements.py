"""Runs `ar`, `sd` and `ssd` in each placement that this machine allows, and checks their tokens."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from .._devices.footprint import footprint_of
from .._devices.hardware import Hardware
from .._devices.machine import Machine
from .._errors import DeviceError, ModelError
from .._models.header import Header
from .._models.heads import shares_weights
from .._options import Loading, Sampling, Speculation
from .engines import Engines, MeasuredReply
from .fidelity import Difference, Fidelity
from .figures import Row
from .measure import Bench, Runs
from .prompts import Task
from .settings import Setting, as_arguments

_CACHED_EXPERTS = 4  # The cache that is tried holds one expert in this many.
NEAR_TIE = 0.5
"""Logits this close may change places when a batch's size changes the rounding."""


@dataclass(frozen=True)
class Run:
    figures: Row
    overlap: float | None
    """The share of verifying during which the draft worked; None if it only queued on a worker."""
    differences: list[Difference]
    """The first in each reply that has one."""
    largest_margin: float
    """The most logits by which a token of those or the plain replies trailed the best."""


@dataclass(frozen=True)
class Trial:
    placement: str
    arguments: list[str]
    runs: list[Run]
    skipped: str | None = None

    @property
    def exact(self) -> bool:
        return all(run.largest_margin <= NEAR_TIE for run in self.runs)


def candidates(machine: Machine, target: Header, draft: Header) -> dict[str, dict[str, str | int]]:
    """The options of each placement that the machine and the models allow, by its name."""
    gpus = [device.name for device in machine.automatic]
    found: dict[str, dict[str, str | int]] = {}
    for best in gpus[:1]:
        found["cpu-draft"] = {"device": best, "draft_device": "cpu"}
        found["one-gpu"] = {"device": best, "draft_device": best}
        for second in gpus[1:2]:
            found["gpu-each"] = {"device": best, "draft_device": second}
            found["split"] = {"device": f"{best},{second}", "draft_device": "cpu"}
        if experts := sum(footprint_of(target, None).experts):
            found["experts"] = found["one-gpu"] | {"cpu_experts": "all"}
            found["expert-cache"] = found["experts"] | {"expert_cache": experts // _CACHED_EXPERTS}
        found["half"] = found["one-gpu"] | {"gpu_layers": max(1, len(target.layers) // 2)}
        found["gpu-draft"] = {"device": "cpu", "draft_device": best}
    found["cpu"] = {"device": "cpu", "draft_device": "cpu"}
    if not shares_weights(draft, target):
        return found
    return {
        name: {option: value for option, value in options.items() if option != "draft_device"}
        for name, options in found.items()
        if name not in ("cpu-draft", "gpu-each", "gpu-draft")
    }


def try_placements(
    hardware: Hardware,
    target: Header,
    draft: Header,
    loading: Loading,
    tasks: Sequence[Task],
    sampling: Sampling,
    repeats: int,
    only: Sequence[str],
) -> Iterator[Trial]:
    """One placement's models are in memory at a time. `sampling` must be greedy."""
    allowed = candidates(hardware.machine, target, draft)
    if missing := [name for name in only if name not in allowed]:
        raise DeviceError(
            f"This machine has too few GPUs for {missing[0]}, or it does not suit these models. "
            f"Choose among: {', '.join(allowed)}."
        )
    for options in (allowed[name] for name in dict.fromkeys(only or allowed)):
        placed, arguments = loading.updated(options), as_arguments(options)
        try:
            bench = Bench(Engines(hardware, target.path, [draft.path], placed), placed, None)
            settings = [Setting(m, draft.path, placed, Speculation(mode=m)) for m in ("sd", "ssd")]
            replies = bench.take_turns([bench.plain, *settings], tasks, sampling, repeats)
            runs = _check(bench, replies, tasks, sampling)
        except ModelError as error:
            yield Trial(" ".join(arguments), arguments, [], skipped=str(error))
        else:
            yield Trial(str(bench.engines.placement), arguments, runs)
            del bench


def _check(bench: Bench, replies: Runs, tasks: Sequence[Task], sampling: Sampling) -> list[Run]:
    fidelity = Fidelity(bench, tasks, sampling)
    queued = bench.engines.placement.shares_a_worker
    runs = []
    for setting, own in replies.items():
        differences = list(fidelity.differences(own))
        figures = Row.of(setting, own, replies[bench.plain], tasks, simulated=False)
        figures = replace(figures, same_tokens=not differences)
        overlap = None if queued else overlap_of(own)
        runs.append(Run(figures, overlap, differences, fidelity.largest_margin(own)))
    return runs


def overlap_of(replies: Sequence[MeasuredReply]) -> float:
    verifying = both = 0.0
    for reply in replies:
        for target in (one for one in reply.timeline if one.kind.name == "verifying"):
            verifying += target.end - target.begin
            both += sum(
                max(0, min(target.end, draft.end) - max(target.begin, draft.begin))
                for draft in reply.timeline
                if draft.kind.name != "verifying"
            )
    return both / verifying if verifying else 0.0
