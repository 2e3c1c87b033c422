"""One run of the bench, from settings to a recommendation."""

import shlex
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from .._models import ModelName
from .._options import Sampling
from .conditions import OtherPrograms, describe_machine
from .fidelity import Fidelity
from .figures import Row, Speed, speed_of
from .measure import Bench, Runs
from .prompts import Task
from .settings import Setting, as_arguments
from .simulation import SimulatedCosts

_AS_GOOD = 0.97


@dataclass(frozen=True)
class Comparison:
    settings: list[Row]
    baseline: str
    recommended: str | None
    """A command line; None if every setting changes the output."""
    simulated_target_ms: float | None
    placement: str
    machine: str
    others_share: float
    """Of the cores' time, that other programs took meanwhile."""
    simulated_costs: SimulatedCosts | None = None
    best: str | None = None
    """This is the name of the recommended setting."""


def compare(
    bench: Bench,
    settings: Sequence[Setting],
    baselines: Sequence[Setting],
    tasks: Sequence[Task],
    sampling: Sampling,
    repeats: int,
) -> Comparison:
    """Speed-ups are over the fastest of `baselines`."""
    memory = bench.peak_memory(settings, tasks, sampling)
    others = OtherPrograms()
    runs = bench.take_turns(settings, tasks, sampling, repeats)
    others_share = others.share()
    baseline = max(baselines, key=lambda setting: speed_of(runs[setting]))
    fidelity = Fidelity(bench, tasks, sampling)

    rows = []
    for setting, replies in runs.items():
        row = Row.of(setting, replies, runs[baseline], tasks, bench.simulates(setting))
        if not row.simulated and setting.speculation.mode != "ar":
            difference = next(fidelity.differences(replies), None)
            row = replace(row, same_tokens=difference is None, first_difference=difference)
        if setting.changes_output:
            row = replace(row, log_probability_cost=fidelity.log_probability_cost(replies))
        rows.append(replace(row, peak_memory_bytes=memory[setting]))

    best = recommend(runs)
    command = None if best is None else command_line(bench.model, best)
    return Comparison(
        rows,
        baseline.name,
        command,
        bench.simulated.pass_ms if bench.simulated else None,
        str(bench.engines.placement),
        describe_machine(),
        others_share,
        bench.simulated,
        None if best is None else best.name,
    )


def recommend(runs: Runs) -> Setting | None:
    """The fastest that keeps the output. `auto` wins a near tie, since it adapts to other texts."""
    exact = [setting for setting in runs if not setting.changes_output]
    exact.sort(key=lambda setting: speed_of(runs[setting]), reverse=True)
    for setting in exact:
        if setting.speculation.mode != "auto":
            continue
        if (Speed.against(runs[exact[0]], runs[setting]).speedup or 1) >= _AS_GOOD:
            return setting
    return exact[0] if exact else None


def command_line(model: ModelName, setting: Setting) -> str:
    options: dict[str, Any] = {"model": model, "draft": setting.draft}
    options |= setting.loading.changed() | setting.speculation.changed()
    if setting.draft is None:
        options = {name: v for name, v in options.items() if not name.startswith("draft_")}
    return shlex.join(["ssd-local", "run", *as_arguments(options)])
