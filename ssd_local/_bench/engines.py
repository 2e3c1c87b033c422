"""A fresh `Engine` for every reply, in any setting, on models that are loaded only once."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from .._devices.hardware import Hardware
from .._devices.threads import Layout, ThreadLayouts
from .._engine.loading import Loader, Models
from .._engine.placement_choice import choose_placement
from .._engine.preloaded import PreloadedEngine
from .._engine.request import room_after
from .._errors import ModelError
from .._models import ModelName, locate
from .._native import core
from .._options import Loading, Sampling
from .._progress import ignore_progress
from .._result import Result
from .._text.chat.template import Message
from .._text.prompt import PromptEncoder
from .settings import Setting


@dataclass(frozen=True)
class MeasuredReply:
    result: Result
    prompt: list[int]
    end_of_turn: int | None = None
    draft_size: float = 0
    """The draft's parameters over the target's."""
    timeline: Sequence[core.Pass] = ()

    @property
    def tokens(self) -> list[int]:
        """With the one that ended the turn."""
        return self.result.tokens + ([] if self.end_of_turn is None else [self.end_of_turn])


@dataclass(frozen=True)
class Simulation:
    """A target that repeats `recording`, and takes the same time for any pass."""

    recording: MeasuredReply
    pass_ms: float


class Engines:
    def __init__(
        self, hardware: Hardware, model: ModelName, drafts: Sequence[ModelName], loading: Loading
    ) -> None:
        """`loading` places the models. A setting adds only its threads and kernels."""
        self.model = model
        self._cores = hardware.machine.cores
        self._paths = {draft: locate(draft) for draft in drafts}
        self._loader = Loader(hardware, locate(model), [*self._paths.values()], loading, "auto")
        choose_placement(self._loader, ignore_progress)
        self.placement = self._loader.placement
        self._targets: dict[str, tuple[core.Model, PromptEncoder]] = {}
        self._drafts: dict[tuple[str, ModelName], core.Model] = {}

    def check_fits(self, setting: Setting, prompt: str) -> None:
        """Raises `PromptError` if it leaves no room for a reply."""
        target, encoder = self._target(setting)
        room_after(encoder.encode(_chat(prompt)).tokens, target.context, setting.loading.ctx_size)

    def reply(
        self,
        setting: Setting,
        prompt: str,
        sampling: Sampling,
        simulation: Simulation | None = None,
    ) -> MeasuredReply:
        (target, encoder), draft = self._target(setting), self._draft(setting)
        models = self._loader.combine(target, draft, encoder, setting.loading)
        sampling = sampling.replace(seed=sampling.seed or 0)
        if simulation is not None:
            models = self._simulating(models, setting, simulation)
            if simulation.recording.end_of_turn is None:
                sampling = sampling.replace(max_tokens=len(simulation.recording.tokens))

        with PreloadedEngine(models, **setting.loading, **setting.speculation) as engine:
            stream = engine.stream(_chat(prompt), **sampling)
            result = stream._read_to_end()
            tokens = engine.encode(_chat(prompt))
            engine.reset()
        summary = stream._summary()
        assert summary is not None
        draft_size = 0 if draft is None else draft.parameters / target.parameters
        return MeasuredReply(result, tokens, summary.end_of_turn, draft_size, summary.timeline)

    def logits(self, setting: Setting, prompt: list[int], tokens: list[int]) -> NDArray[np.float32]:
        """The target's, from which each of `tokens` was picked."""
        target, _ = self._target(setting)
        return target.logits(prompt + tokens[:-1], batch=32, start=len(prompt) - 1)

    def _target(self, setting: Setting) -> tuple[core.Model, PromptEncoder]:
        kernels = setting.loading.kernels if self.placement.target.uses_cpu else "stock"
        if kernels not in self._targets:
            target = self._loader.load_target(kernels)
            self._targets[kernels] = target, PromptEncoder(target)
        return self._targets[kernels]

    def _draft(self, setting: Setting) -> core.Model | None:
        if setting.draft is None:
            return None
        kernels = setting.loading.kernels
        if (key := (kernels, setting.draft)) not in self._drafts:
            target, _ = self._target(setting)
            self._drafts[key] = self._loader.load_draft(self._paths[setting.draft], target, kernels)
        return self._drafts[key]

    def _simulating(self, models: Models, setting: Setting, simulation: Simulation) -> Models:
        if models.draft is not None and models.draft.is_head:
            raise ModelError(
                "A head reads hidden states, which a simulated target lacks. "
                "Leave out --simulate-target-ms, or name another draft."
            )
        simulated = core.SimulatedTarget(models.target)
        recording = simulation.recording
        simulated.load(recording.prompt + recording.tokens, simulation.pass_ms / 1000)

        def threads_for(mode: str) -> ThreadLayouts:
            """A simulated target only sleeps, so the draft has every core."""
            threads = self._cores.threads(setting.loading.draft_threads)
            overlaps = {"ssd": [True], "auto": [True, False]}.get(mode, [False])
            layouts = tuple(Layout(1, threads, overlapped) for overlapped in overlaps)
            return ThreadLayouts(1, layouts, draft_reads_early=True)

        return replace(models, simulated_target=simulated, threads_for=threads_for)


def _chat(prompt: str) -> list[Message]:
    return [{"role": "user", "content": prompt}]
