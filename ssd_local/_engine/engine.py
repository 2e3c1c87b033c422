import logging
import secrets
import threading
import time
import weakref
from dataclasses import dataclass, replace
from typing import Any, Self

from .._devices.hardware import Hardware
from .._devices.report import describe
from .._errors import DeviceError, Error, ModelError
from .._models import ModelName, Pair, choose_pair, locate
from .._native import core
from .._options import Loading, Sampling, Speculation, reject_unknown
from .._progress import OnProgress, checked_callback
from .._result import Result
from .._text.prompt import Prompt, PromptEncoder, TemplateOptions
from .async_stream import AsyncStream
from .completions import Completions
from .loading import Loader
from .request import native_request, native_sampling, room_after
from .stream import Call, Stream

_SECONDS_TO_STOP = 5.0

logger = logging.getLogger("ssd_local")


@dataclass(frozen=True)
class _Loaded:
    context: int
    engine: core.Engine
    encoder: PromptEncoder
    vocabulary: core.Vocabulary
    has_draft: bool


class Engine(Completions):
    """A target model, and optionally a draft that speeds it up without changing what it says.

    `model` and `draft` are each a GGUF file, a Hugging Face repository (`owner/repo`, or
    `owner/repo:Q4_K_M`) or a pair from the catalogue. With neither, the default pair is used;
    `draft="none"` drops a pair's draft.

    Options: `ctx_size`, `prefix_cache`, `chat_template`, `kernels`; those of placement: `device`,
    `gpu_layers` and `threads`, each also with `draft_` before it, `pin_threads` and `rpc`; and
    those of speculation, which a call may override: `mode`, `lookahead`, `tree_width`, `branches`,
    `lookup`, `fan_out`, `fallback`, `acceptance`, `saguaro_c`, `accept_top_k`. Only
    `acceptance="top-k"` changes what the model says.

    `on_progress` is called with a `Progress` while the models are fetched and loaded.

    Any thread may call an engine. Replies take turns, in the order of the calls.
    """

    def __init__(
        self,
        model: ModelName | None = None,
        draft: ModelName | None = None,
        *,
        on_progress: OnProgress | None = None,
        **options: Any,
    ) -> None:
        reject_unknown(options, Loading, Speculation)
        on_progress = checked_callback(on_progress)
        self._loading = Loading().updated(options)
        self._speculation = Speculation().updated(options)
        pair = choose_pair(model, draft)
        self._has_draft = pair.draft is not None
        self._speculation.check_draft(self._has_draft)
        self._warned_of_top_k = False
        self._lock = threading.RLock()  # a signal handler may call close()
        self._generations: weakref.WeakSet[core.ReplyThread] = weakref.WeakSet()

        hardware = Hardware(self._loading.device_requests(self._has_draft), self._loading.workers)
        self._stop_all = weakref.finalize(self, _stop, self._generations, hardware)  # at exit too
        try:
            self._loaded: _Loaded | None = self._load(pair, hardware, on_progress)
        except BaseException:
            self._stop_all()
            raise

    @property
    def ctx_size(self) -> int:
        """Tokens of prompt plus reply: as asked for, but at most the trained length."""
        return self._open().context

    def encode(
        self, prompt: Prompt, *, template_options: TemplateOptions | None = None
    ) -> list[int]:
        """The tokens that the model would read for this prompt."""
        return self._open().encoder.encode(prompt, template_options)

    def generate(self, prompt: Prompt, **options: Any) -> Result:
        """The whole reply. Takes the same arguments as `stream`."""
        return self.stream(prompt, **options)._read_to_end()

    def astream(self, prompt: Prompt, **options: Any) -> AsyncStream:
        """Starts a reply for `async for`. Takes the same arguments as `stream`."""
        return AsyncStream(self.stream(prompt, **options))

    def stream(
        self,
        prompt: Prompt,
        *,
        template_options: TemplateOptions | None = None,
        on_progress: OnProgress | None = None,
        **options: Any,
    ) -> Stream:
        """Starts a reply. A `str` or a list of token ids is continued as it is. Messages get the
        model's chat template, with `template_options` such as `enable_thinking`.

        `on_progress` is called while the prompt is read, by whoever iterates over the stream.

        Options: `max_tokens`, `temperature`, `top_k`, `top_p`, `min_p`, `repeat_penalty`,
        `presence_penalty`, `frequency_penalty`, `penalize_prompt`, `logit_bias`, `seed`, `stop`,
        `json_schema`, `grammar`, `logprobs`, `logits`; and those of speculation.
        """
        called = time.perf_counter()
        on_progress = checked_callback(on_progress)
        sampling, speculation = self._settings(options)
        loaded = self._open()
        if self._has_draft and not loaded.has_draft:
            speculation = speculation.without_draft()
        plan = self._loader.plan(speculation.mode, loaded.has_draft, self._loading)
        tokens = loaded.encoder.encode(prompt, template_options, loaded.context)
        room = room_after(tokens, loaded.context, self._loading.ctx_size)
        if speculation.acceptance == "top-k" and not self._warned_of_top_k:
            self._warned_of_top_k = True
            logger.warning(
                "Acceptance 'top-k' changes the output: it keeps tokens that the target "
                "would not have picked."
            )

        request = native_request(tokens, room, sampling, speculation, plan)
        seed = secrets.randbits(32) if sampling.seed is None else sampling.seed
        may_draft = loaded.has_draft and speculation.mode == "auto"
        vocabulary = loaded.vocabulary
        filters = native_sampling(sampling, seed, vocabulary)
        seconds = time.perf_counter() - called
        call = Call(
            self, vocabulary.size, sampling, seed, len(tokens), seconds, may_draft, on_progress
        )
        with self._lock:
            generation = self._open().engine.start(request, filters)
            self._generations.add(generation)
        return Stream(generation, call)

    def reset(self) -> None:
        """Forgets everything cached or learnt from earlier calls."""
        self._open().engine.reset()

    def close(self) -> None:
        """Cancels any replies in progress and frees the models."""
        with self._lock:
            self._stop_all()  # first, so that a draft on a frozen worker returns and can be freed
            self._loaded = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _open(self) -> _Loaded:
        if (loaded := self._loaded) is None:
            raise Error("This engine is closed. Make a new one.")
        return loaded

    def _load(self, pair: Pair, hardware: Hardware, on_progress: OnProgress) -> _Loaded:
        loading, mode = self._loading, self._speculation.mode
        path = locate(pair.model, on_progress)
        self.model_path = str(path)
        drafts = [] if pair.draft is None else [locate(pair.draft, on_progress)]
        self._loader = Loader(hardware, path, drafts, loading, mode)
        target = self._loader.load_target(loading.kernels, on_progress)
        placement, draft = self._loader.placement, None
        if drafts:
            try:
                draft = self._loader.load_draft(drafts[0], target, loading.kernels, on_progress)
            except (DeviceError, ModelError) as error:
                logger.warning("The target goes on without its draft. %s", error)
                placement = replace(placement, draft=None)
                mode = self._speculation.without_draft().mode

        kernels = {"target": target.kernels, "draft": draft.kernels if draft else ""}
        splits = describe(placement, hardware.machine.cores, loading, mode, kernels)
        logger.info("Mode %s: %s.", mode, splits)
        encoder = PromptEncoder(target, loading.chat_template)
        native = core.Engine(target, draft)
        return _Loaded(target.context, native, encoder, target.vocabulary, draft is not None)

    def _try_template_options(self, options: TemplateOptions) -> None:
        """Raises now what the first reply would."""
        self.encode([{"role": "user", "content": ""}], template_options=options)

    def _settings(self, options: dict[str, Any]) -> tuple[Sampling, Speculation]:
        reject_unknown(options, Sampling, Speculation)
        speculation = self._speculation.updated(options)
        speculation.check_draft(self._has_draft)
        return Sampling().updated(options), speculation


def _stop(generations: "weakref.WeakSet[core.ReplyThread]", hardware: Hardware) -> None:
    running = list(generations)
    for generation in running:
        generation.cancel()
    late = [generation for generation in running if not generation.wait(_SECONDS_TO_STOP)]
    hardware.close()  # which ends the wait for a worker that has frozen
    for generation in late:
        while not generation.wait(_SECONDS_TO_STOP):
            pass
