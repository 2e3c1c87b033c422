"""A fresh generator for every reply, in any setting, on models that are loaded only once."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from .._devices.hardware import Hardware
from .._errors import ModelError
from .._generation.generator import measuring
from .._generation.request import Request, room_after
from .._loading.loaded_model import LoadedModel
from .._loading.loader import Loader
from .._models import ModelName, locate
from .._native import core
from .._options import Loading, Sampling, Speculation
from .._platform import give_back_memory
from .._progress import ignore_progress
from .._result import Result
from .._text.chat.template import Message
from .._trials.placement_choice import choose_placement
from .settings import Setting
from .simulation import SimulatedCosts


@dataclass(frozen=True)
class MeasuredReply:
    result: Result
    prompt: list[int]
    end_of_turn: int | None = None
    draft_size: float = 0
    """This is the draft's number of parameters, divided by the target's."""
    timeline: Sequence[core.Pass] = ()

    @property
    def tokens(self) -> list[int]:
        """These include the token that ended the turn."""
        return self.result.tokens + ([] if self.end_of_turn is None else [self.end_of_turn])


@dataclass(frozen=True)
class Simulation:
    """A target that repeats `recording`."""

    recording: MeasuredReply
    costs: SimulatedCosts


class Engines:
    def __init__(
        self, hardware: Hardware, model: ModelName, drafts: Sequence[ModelName], loading: Loading
    ) -> None:
        """`loading` places the models. A setting adds only its threads and kernels."""
        self.model = model
        self._paths = {draft: locate(draft) for draft in drafts}
        self._loader = Loader(hardware, locate(model), [*self._paths.values()], loading, "auto")
        choose_placement(self._loader, ignore_progress)
        self.placement = self._loader.placement
        self._loaded: dict[tuple[str, ModelName | None], LoadedModel] = {}

    def check_fits(self, setting: Setting, prompt: str) -> None:
        """Raises `PromptError` if it leaves no room for a reply."""
        model = self._model(setting.loading.kernels)
        room_after(model.encoder.encode(_chat(prompt)).tokens, model)

    def reply(
        self,
        setting: Setting,
        prompt: str,
        sampling: Sampling,
        simulation: Simulation | None = None,
    ) -> MeasuredReply:
        model = self._model(setting.loading.kernels, setting.draft)
        model = replace(model, options=setting.loading)
        sampling = sampling.replace(seed=sampling.seed or 0)
        if simulation is not None:
            model = _simulating(model, simulation)
            if simulation.recording.end_of_turn is None:
                sampling = sampling.replace(max_tokens=len(simulation.recording.tokens))

        request = Request(_chat(prompt), sampling, setting.speculation)
        with measuring(model) as generator:
            reply = generator.start(request)
            result, tokens = reply.read_to_end(), generator.encode(request)
        summary = reply.summary()
        assert summary is not None
        draft_size = model.draft.parameters / model.target.parameters if model.draft else 0
        return MeasuredReply(result, tokens, summary.end_of_turn, draft_size, summary.timeline)

    def prefill(self, setting: Setting, tokens: Sequence[int]) -> tuple[int, float]:
        """Reads as many of them as fit. Returns that number, and the seconds that it took."""
        model = replace(self._model(setting.loading.kernels), options=setting.loading)
        request = Request(
            [*tokens[: model.context - 1]], Sampling(max_tokens=1), Speculation(mode="ar")
        )
        with measuring(model) as generator:
            stats = generator.start(request).read_to_end().stats
        return stats.prompt_tokens, stats.first_token_seconds

    def unload(self) -> None:
        """The models load again when they are next needed."""
        self._loaded.clear()
        give_back_memory()

    def logits(self, setting: Setting, prompt: list[int], tokens: list[int]) -> NDArray[np.float32]:
        """Returns the target's rows from which each of `tokens` was picked."""
        target = self._model(setting.loading.kernels).target
        return target.logits(prompt + tokens[:-1], batch=32, start=len(prompt) - 1)

    def _model(self, kernels: str, draft: ModelName | None = None) -> LoadedModel:
        """A target that is wholly offloaded is loaded once, whatever the kernels of its draft."""
        own_kernels = kernels if draft or self.placement.target.uses_cpu else "stock"
        if (key := (own_kernels, draft)) not in self._loaded:
            if draft is None:
                self._loaded[key] = self._loader.load_target(kernels=own_kernels)
            else:
                model = self._model(kernels)
                model = replace(model, options=model.options.replace(kernels=kernels))
                self._loaded[key] = self._loader.add_draft(model, self._paths[draft])
        return self._loaded[key]


def _simulating(model: LoadedModel, simulation: Simulation) -> LoadedModel:
    if model.draft is not None and model.draft.is_head:
        raise ModelError(
            "A head reads hidden states, which a simulated target lacks. "
            "Leave out --simulate-target-ms, or name another draft."
        )
    simulated, recording = core.SimulatedTarget(model.target), simulation.recording
    simulated.load(recording.prompt + recording.tokens)
    seconds = [time / 1000 for time in simulation.costs.milliseconds(simulated.longest_pass)]
    simulated.set_costs(seconds, simulation.costs.row_ms / 1000)
    return replace(model, simulated_target=simulated)


def _chat(prompt: str) -> list[Message]:
    return [{"role": "user", "content": prompt}]
