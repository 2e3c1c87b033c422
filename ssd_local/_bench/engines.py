"""Makes one reply in any setting. Each model is loaded once, and nothing else is kept."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from .._devices.hardware import Hardware
from .._devices.threads import Layout, ThreadLayouts
from .._engine.loading import Loader
from .._engine.request import native_request, native_sampling, room_after
from .._engine.stream import Call, Stream
from .._models import ModelName, locate
from .._native import core
from .._options import Loading, Sampling
from .._result import Result
from .._text.prompt import PromptEncoder
from .settings import Setting


@dataclass(frozen=True)
class Reply:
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

    recording: Reply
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
        self.placement = self._loader.placement
        self._targets: dict[str, tuple[core.Model, PromptEncoder]] = {}
        self._drafts: dict[tuple[str, ModelName], core.Model] = {}

    def encode(self, setting: Setting, prompt: str) -> tuple[list[int], int]:
        """The tokens, and the room after them. Raises `PromptError` if there is none."""
        target, encoder = self._target(setting)
        tokens = encoder.encode([{"role": "user", "content": prompt}])
        return tokens, room_after(tokens, target.context, setting.loading.ctx_size)

    def reply(
        self,
        setting: Setting,
        prompt: str,
        sampling: Sampling,
        simulation: Simulation | None = None,
        wants_timeline: bool = False,
    ) -> Reply:
        target, _ = self._target(setting)
        draft = self._draft(setting)
        speculation = setting.speculation
        if simulation is None:
            engine = core.Engine(target, draft)
            threads = self._loader.plan(speculation.mode, draft is not None, setting.loading)
        else:
            recording = simulation.recording
            replay = core.SimulatedTarget(target)
            replay.load(recording.prompt + recording.tokens, simulation.pass_ms / 1000)
            engine = core.Engine(target, draft, replay)
            threads = self._plan_for_draft_alone(setting)
            if recording.end_of_turn is None:
                sampling = replace(sampling, max_tokens=len(recording.tokens))

        called = time.perf_counter()
        tokens, room = self.encode(setting, prompt)
        request = native_request(tokens, room, sampling, speculation, threads, wants_timeline)
        seed = sampling.seed or 0
        call = Call(
            engine,
            target.vocabulary.size,
            sampling,
            seed,
            len(tokens),
            time.perf_counter() - called,
        )
        generation = engine.start(request, native_sampling(sampling, seed, target.vocabulary))
        result = Stream(generation, call)._read_to_end()
        engine.reset()
        summary = generation.summary()
        assert summary is not None
        draft_size = 0 if draft is None else draft.parameters / target.parameters
        return Reply(result, tokens, summary.end_of_turn, draft_size, summary.timeline)

    def logits(self, setting: Setting, prompt: list[int], tokens: list[int]) -> NDArray[np.float32]:
        """The target's, from which each of `tokens` was picked."""
        target, _ = self._target(setting)
        return target.logits(prompt + tokens[:-1], batch=32, start=len(prompt) - 1)

    def _target(self, setting: Setting) -> tuple[core.Model, PromptEncoder]:
        kernels = setting.loading.kernels if self.placement.target.cpu_layers else "stock"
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

    def _plan_for_draft_alone(self, setting: Setting) -> ThreadLayouts:
        threads = self._cores.threads(setting.loading.draft_threads)
        overlaps = {"ssd": [True], "auto": [True, False]}.get(setting.speculation.mode, [False])
        layouts = tuple(Layout(1, threads, overlapped) for overlapped in overlaps)
        return ThreadLayouts(1, layouts, draft_reads_early=True)
