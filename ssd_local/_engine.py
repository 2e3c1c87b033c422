import logging
import secrets
import threading
import time
import weakref
from dataclasses import dataclass
from typing import Any, Self

from ._errors import Error, PromptError
from ._loading import load_pair
from ._models import ModelName, choose_pair, locate
from ._native import core
from ._options import Loading, Sampling, Speculation, reject_unknown
from ._prompt import Prompt, PromptEncoder
from ._result import Result
from ._stream import Call, Stream
from ._threads import ThreadPlan, available_cores, plan_threads

logger = logging.getLogger("ssd_local")


@dataclass(frozen=True)
class _Loaded:
    engine: core.Engine
    encoder: PromptEncoder


class Engine:
    """A target model, and optionally a draft that speeds it up without changing what it says.

    `model` and `draft` are each a GGUF file, a Hugging Face repository (`owner/repo`, or
    `owner/repo:Q4_K_M`) or a pair from the catalogue. With neither, the default pair is used;
    `draft="none"` drops a pair's draft.

    Options: `ctx_size`, `threads`, `draft_threads`, `kernels`; and `mode`, `lookahead` and
    `branches`, which a call may override.

    Any thread may call an engine. Replies take turns.
    """

    def __init__(
        self, model: ModelName | None = None, draft: ModelName | None = None, **options: Any
    ) -> None:
        reject_unknown(options, Loading, Speculation)
        self._loading = Loading().updated(options)
        self._speculation = Speculation().updated(options)
        pair = choose_pair(model, draft)
        self._has_draft = pair.draft is not None
        self._cores = available_cores()
        plan = self._plan(self._speculation)

        target, drafter = load_pair(
            locate(pair.model),
            None if pair.draft is None else locate(pair.draft),
            self._loading,
            plan.prompt,
        )
        self._context = target.context
        self._loaded: _Loaded | None = _Loaded(core.Engine(target, drafter), PromptEncoder(target))
        self._lock = threading.Lock()
        self._generations: weakref.WeakSet[core.Generation] = weakref.WeakSet()
        self._stop_all = weakref.finalize(self, _stop, self._generations)  # at exit too
        self._log_placement(plan, target, drafter)

    def generate(self, prompt: Prompt, **options: Any) -> Result:
        """The whole reply. Takes the same arguments as `stream`."""
        with self.stream(prompt, **options) as stream:
            for _ in stream:
                pass
        assert stream.result is not None
        return stream.result

    def stream(self, prompt: Prompt, **options: Any) -> Stream:
        """Starts a reply. A `str` is continued as it is; messages get the model's chat template.

        Options: `max_tokens`, `temperature`, `top_k`, `top_p`, `min_p`, `repeat_penalty`,
        `presence_penalty`, `frequency_penalty`, `seed`, `stop`, `mode`, `lookahead`, `branches`.
        """
        called = time.perf_counter()
        reject_unknown(options, Sampling, Speculation)
        sampling = Sampling().updated(options)
        speculation = self._speculation.updated(options)
        plan = self._plan(speculation)
        tokens = self._open().encoder.encode(prompt)
        room = self._context - len(tokens)
        if room < 1:
            raise PromptError(
                f"The prompt has {len(tokens)} tokens, and the context holds {self._context} for "
                f"prompt and reply together. {self._remedy_for_long_prompt()}"
            )

        request = core.Request(
            prompt=tokens,
            max_tokens=min(sampling.max_tokens or room, room),
            stop=sampling.stop,
            mode=core.Mode.__members__[plan.mode],
            lookahead=speculation.lookahead,
            branches=speculation.branches,
            threads=core.Threads(plan.prompt, plan.target, plan.draft, plan.draft_reads_early),
        )
        seed = secrets.randbits(32) if sampling.seed is None else sampling.seed
        call = Call(self, plan.mode, seed, len(tokens), time.perf_counter() - called)
        with self._lock:
            generation = self._open().engine.start(request, _native_sampling(sampling, seed))
            self._generations.add(generation)
        return Stream(generation, call)

    def reset(self) -> None:
        """Forgets everything cached or learnt from earlier calls."""
        self._open().engine.reset()

    def close(self) -> None:
        """Cancels any replies in progress and frees the models."""
        with self._lock:
            self._loaded = None
            self._stop_all()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _open(self) -> _Loaded:
        if (loaded := self._loaded) is None:
            raise Error("This engine is closed. Make a new one.")
        return loaded

    def _plan(self, speculation: Speculation) -> ThreadPlan:
        speculation.check_draft(self._has_draft)
        loading = self._loading
        return plan_threads(
            speculation.mode, self._has_draft, loading.threads, loading.draft_threads, self._cores
        )

    def _remedy_for_long_prompt(self) -> str:
        if self._context < self._loading.ctx_size:
            return "The model was trained for no more, so shorten the prompt."
        return "Shorten the prompt, or raise ctx_size (--ctx-size)."

    def _log_placement(
        self, plan: ThreadPlan, target: core.Model, draft: core.Model | None
    ) -> None:
        def describe(role: str, model: core.Model, threads: int, asked: int | None) -> str:
            fewer = f" ({asked} would not fit the cores)" if asked and asked > threads else ""
            noun = "thread" if threads == 1 else "threads"
            return f"{role} on {threads} CPU {noun}{fewer}, {model.kernels} kernels"

        parts = [describe("target", target, plan.target, self._loading.threads)]
        if draft is not None and plan.mode != "ar":
            parts.append(describe("draft", draft, plan.draft, self._loading.draft_threads))
        logger.info("Mode %s: %s.", plan.mode, "; ".join(parts))


def _native_sampling(sampling: Sampling, seed: int) -> core.Sampling:
    return core.Sampling(
        temperature=sampling.temperature,
        top_k=sampling.top_k,
        top_p=sampling.top_p,
        min_p=sampling.min_p,
        repeat_penalty=sampling.repeat_penalty,
        presence_penalty=sampling.presence_penalty,
        frequency_penalty=sampling.frequency_penalty,
        seed=seed,
    )


def _stop(generations: "weakref.WeakSet[core.Generation]") -> None:
    running = list(generations)
    for generation in running:
        generation.cancel()
    for generation in running:
        generation.wait()
