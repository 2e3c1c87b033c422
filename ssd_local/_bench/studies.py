"""The short extra runs behind the report's plots."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from .._models import ModelName
from .._options import Sampling
from . import plots
from .figures import acceptance_of, hit_rate_of
from .measure import Bench, Runs
from .prompts import Task
from .settings import Sweeps, list_settings

_PROMPTS = 3
_BRANCHES = (1, 2, 4, 8, 16)
_SAGUARO_CS = (0.1, 0.4, 0.7, 1.0)


@dataclass(frozen=True)
class Picture:
    title: str
    caption: str
    svg: str


class Studies:
    """Of one draft, with the first thread counts that were listed."""

    def __init__(
        self,
        bench: Bench,
        draft: ModelName,
        sweeps: Sweeps,
        tasks: Sequence[Task],
        sampling: Sampling,
    ) -> None:
        self._bench = bench
        self._sweeps = sweeps
        self._tasks = tasks[:: max(1, len(tasks) // _PROMPTS)][:_PROMPTS]
        self._sampling = sampling
        threads = {
            name: sweeps[name][:1] for name in ("threads", "draft_threads") if name in sweeps
        }
        self._common: dict[str, Sequence[Any]] = {"draft": [draft], "mode": ["ssd"], **threads}
        self._scope = f"With the draft {draft}, on {len(self._tasks)} of the prompts."
        self._simulated = "" if bench.simulated is None else " (simulated)"

    def pictures(self) -> Iterator[Picture]:
        yield self.hit_rate_by_branches()
        yield self.acceptance_by_c()
        yield self.timeline()

    def hit_rate_by_branches(self) -> Picture:
        runs = self._run(
            self._sampling,
            branches=self._listed("branches", _BRANCHES),
            fan_out=self._sweeps.get("fan_out", ["likelihood"]),
        )
        curves: dict[str, dict[float, float | None]] = {}
        for setting, replies in runs.items():
            chosen = setting.speculation
            curves.setdefault(chosen.fan_out, {})[chosen.branches or 0] = hit_rate_of(replies)
        return Picture(
            f"Hit rate against branches{self._simulated}",
            f"The share of ssd rounds whose outcome was prepared, by fan-out. {self._scope}",
            plots.shares(curves, "most branches a round", logarithmic=True),
        )

    def acceptance_by_c(self) -> Picture:
        temperature = self._sampling.temperature or Sampling().temperature  # C needs randomness
        runs = self._run(
            self._sampling.replace(temperature=temperature),
            acceptance=["rejection"],
            saguaro_c=self._listed("saguaro_c", _SAGUARO_CS),
        )
        curves = {
            name: {
                setting.speculation.saguaro_c: figure(replies) for setting, replies in runs.items()
            }
            for name, figure in (("acceptance", acceptance_of), ("hit rate", hit_rate_of))
        }
        return Picture(
            "Acceptance against C",
            f"Rejection sampling at temperature {temperature:g}, on the real target. Draws that "
            f"are unlikely to be kept are not sent, which hides part of C's cost. {self._scope}",
            plots.shares(curves, "Saguaro sampling's C"),
        )

    def timeline(self) -> Picture:
        settings = list_settings(self._bench.plain.loading, {**self._common, "mode": ["sd", "ssd"]})
        runs = self._bench.take_turns(settings, self._tasks[:1], self._sampling)
        return Picture(
            f"Timeline{self._simulated}",
            "Each bar is one pass of a model, in a few rounds from the middle of the first reply.",
            plots.timeline({setting.name: reply.timeline for setting, (reply,) in runs.items()}),
        )

    def _listed(self, name: str, otherwise: Sequence[Any]) -> Sequence[Any]:
        return values if len(values := self._sweeps.get(name, ())) > 1 else otherwise

    def _run(self, sampling: Sampling, **sweeps: Sequence[Any]) -> Runs:
        settings = list_settings(self._bench.plain.loading, self._common | sweeps)
        return self._bench.take_turns(settings, self._tasks, sampling)
