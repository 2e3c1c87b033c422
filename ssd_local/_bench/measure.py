"""Runs the settings in turns, so that a machine's changes of pace fall on all alike."""

import sys
from collections.abc import Iterable, Sequence
from typing import TypeVar

from tqdm import tqdm

from .._options import Loading, Sampling
from .engines import Engines, MeasuredReply, Simulation
from .memory import peak_bytes
from .prompts import Task
from .settings import Setting, plain_setting
from .simulation import SimulatedCosts

Item = TypeVar("Item")
Runs = dict[Setting, list[MeasuredReply]]
"""Each setting's replies: one for each task, and that again for each repeat."""


def with_progress(items: Sequence[Item], description: str) -> Iterable[Item]:
    """A bar on a terminal, and elsewhere a line for each quarter."""
    if sys.stderr.isatty():
        yield from tqdm(items, description, leave=False)
        return
    for done, item in enumerate(items):
        if done % max(10, len(items) // 4) == 0:
            print(f"{description}: {done} of {len(items)}", file=sys.stderr)
        yield item


class Bench:
    def __init__(
        self, engines: Engines, loading: Loading, simulated: SimulatedCosts | None
    ) -> None:
        self.model = engines.model
        self.simulated = simulated
        self.plain = plain_setting(loading)
        self.engines = engines
        self._plain_replies: dict[tuple[Task, Sampling], MeasuredReply] = {}

    def peak_memory(
        self, settings: Sequence[Setting], tasks: Sequence[Task], sampling: Sampling
    ) -> dict[Setting, int | None]:
        """Call this first, while no other copy of the models takes up memory."""
        if self.simulated is not None or not self.engines.placement.on_cpu:
            return dict.fromkeys(settings)
        longest = max((task.prompt for task in tasks), key=len)
        return {
            setting: peak_bytes(self.model, setting, longest, sampling)
            for setting in with_progress(settings, "measuring memory")
        }

    def take_turns(
        self,
        settings: Sequence[Setting],
        tasks: Sequence[Task],
        sampling: Sampling,
        repeats: int = 1,
    ) -> Runs:
        for task in tasks:  # so that a prompt which does not fit wastes no time
            self.engines.check_fits(self.plain, task.prompt)
        for setting in settings:  # the first pass pays for page faults
            self.engines.reply(setting, "Hello", sampling.replace(max_tokens=4))

        order = [
            (task, settings[(turn + place) % len(settings)])
            for turn, task in enumerate([*tasks] * repeats)
            for place in range(len(settings))
        ]
        runs: Runs = {setting: [] for setting in settings}
        for task, setting in with_progress(order, "measuring speed"):
            simulation = None
            if self.simulates(setting) and self.simulated is not None:
                simulation = Simulation(self.plain_reply(task, sampling), self.simulated)
            reply = self.engines.reply(setting, task.prompt, sampling, simulation)
            runs[setting].append(reply)
            is_plain = setting.speculation.mode == "ar" and simulation is None
            if is_plain and setting.loading.kernels == self.plain.loading.kernels:
                self._plain_replies.setdefault((task, sampling), reply)
        return runs

    def simulates(self, setting: Setting) -> bool:
        """Only a reply that does not depend on timing can be replayed."""
        return self.simulated is not None and setting.speculation.acceptance == "coupled"

    def plain_reply(self, task: Task, sampling: Sampling) -> MeasuredReply:
        if (task, sampling) not in self._plain_replies:
            self._plain_replies[task, sampling] = self.engines.reply(
                self.plain, task.prompt, sampling
            )
        return self._plain_replies[task, sampling]
