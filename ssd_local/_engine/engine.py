import copy
import ctypes
import logging
import secrets
import threading
import time
import weakref
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from typing import Any, NamedTuple, Self, Unpack

from .._devices.hardware import Hardware
from .._errors import Error, GenerationError, ModelError
from .._models import ModelName, Pair, choose_pair, is_automatic, locate
from .._models.heads import with_own_head
from .._native import core
from .._options import (
    CallOptions,
    Chat,
    ChatOptions,
    EngineOptions,
    Loading,
    Sampling,
    Speculation,
    reject_unknown,
)
from .._platform import run_after_fork
from .._progress import OnProgress, checked_callback
from .._result import Result
from .._text.prompt import Prompt, TemplateOptions
from .._text.reply import ReplyRules
from .._text.tokenizer import Tokenizer
from .async_stream import AsyncStream
from .completions import Completions
from .loading import Loader, Models
from .recommended_sampling import recommended_sampling
from .request import draft_prompt, native_request, native_sampling, room_after
from .stream import Call, Stream

_SECONDS_TO_STOP = 5.0

logger = logging.getLogger("ssd_local")
_engines: "weakref.WeakSet[Engine]" = weakref.WeakSet()


class _Loaded(NamedTuple):
    models: Models
    native: core.Engine
    rules: ReplyRules


@contextmanager
def _if_resources_run_out(kind: type[Error], what: str) -> Iterator[None]:
    """The extension raises a plain `RuntimeError` when it gets no memory, or no thread."""
    try:
        yield
    except (RuntimeError, MemoryError) as error:
        if type(error) not in (RuntimeError, MemoryError):
            raise
        reason = str(error) or "there is not enough memory"
        raise kind(f"{what}: {reason}. Free some memory, or try a smaller context.") from error


class Engine(Completions):
    """A target model, and optionally a draft that speeds it up without changing what it says.

    `model` and `draft` are each a GGUF file, a Hugging Face repository (`owner/repo`, or
    `owner/repo:Q4_K_M`) or a pair from the catalogue. With neither, the default pair is used;
    `draft="none"` drops a pair's draft, and `draft="auto"` measures the files on this machine and
    takes the best. A draft need not have the target's vocabulary, and may be an EAGLE-3 or MTP
    head. With no draft named, an MTP head in the model's own file is used.

    The options are those of loading, and those of speculation, which a call may override. Only
    `acceptance="top-k"` changes what the model says.

    `on_progress` is called with a `Progress` while the models are fetched and loaded.

    Any thread may call an engine. Up to `parallel` replies run at once, and the rest wait in the
    order of the calls.
    """

    _is_benchmarked = False
    """It then records each reply's passes, and logs no advice."""

    def __init__(
        self,
        model: ModelName | None = None,
        draft: ModelName | None = None,
        *,
        on_progress: OnProgress | None = None,
        **options: Unpack[EngineOptions],
    ) -> None:
        reject_unknown(options, Loading, Speculation)
        on_progress = checked_callback(on_progress)
        self._loading = Loading().updated(options)
        self._speculation = Speculation().updated(options)
        pair = with_own_head(choose_pair(model, draft))
        self._has_draft = pair.draft is not None
        self._speculation.check_draft(self._has_draft)
        self._warns_of_top_k = not self._is_benchmarked
        self._lock = threading.RLock()  # a signal handler may call close()
        self._replies: weakref.WeakSet[core.ReplyThread] = weakref.WeakSet()
        self._devices = ExitStack()
        self._loaded: _Loaded | None = None
        self._last_async_start: threading.Event | None = None
        self._why_closed = "This engine is closed. Make a new one."

        self._stop_all = weakref.finalize(self, _stop, self._replies, self._devices)  # at exit too
        _engines.add(self)
        try:
            models = self._load(pair, on_progress)
            with _if_resources_run_out(ModelError, "The models do not load"):
                native = core.Engine(models.target, models.draft, models.simulated_target)
                rules = ReplyRules(models.target.vocabulary, models.encoder)
        except BaseException:
            self._stop_all()
            raise
        if native.parallel < self._loading.parallel:
            logger.warning(
                "Replies take turns, because a model with a recurrent state holds one at a time."
            )
        asked = 0 if self._is_benchmarked else options.get("ctx_size") or 0
        if asked > models.target.context:
            logger.warning(
                "The context is %d tokens, not %d, because the model was trained for no more.",
                *(models.target.context, asked),
            )
        self.model_path = str(models.path)
        self._sampling = recommended_sampling(models.target.metadata.get)
        self._loaded = _Loaded(models, native, rules)

    @property
    def parallel(self) -> int:
        """The most replies at once: as asked for, or 1 if a model has a recurrent state."""
        return self._open().native.parallel

    @property
    def ctx_size(self) -> int:
        """Tokens of prompt plus reply: as asked for, but at most the trained length."""
        return self._open().models.target.context

    @_if_resources_run_out(GenerationError, "The prompt could not be read")
    def encode(
        self,
        prompt: Prompt,
        *,
        template_options: TemplateOptions | None = None,
        **options: Unpack[ChatOptions],
    ) -> list[int]:
        """The tokens that the model would read for this prompt."""
        reject_unknown(options, Chat)
        encoder = self._open().models.encoder
        return encoder.encode(prompt, template_options, chat=Chat().updated(options)).tokens

    def decode(self, tokens: Iterable[int]) -> str:
        """The text of token ids, with control tokens spelt out, less those that `encode` adds."""
        return self._tokenizer.decode(self._tokenizer.checked(tokens, "tokens"))

    def generate(
        self,
        prompt: Prompt,
        *,
        template_options: TemplateOptions | None = None,
        on_progress: OnProgress | None = None,
        **options: Unpack[CallOptions],
    ) -> Result:
        """The whole reply. Takes the same arguments as `stream`."""
        return self.stream(
            prompt, template_options=template_options, on_progress=on_progress, **options
        )._read_to_end()

    def astream(
        self,
        prompt: Prompt,
        *,
        template_options: TemplateOptions | None = None,
        on_progress: OnProgress | None = None,
        **options: Unpack[CallOptions],
    ) -> AsyncStream:
        """Starts a reply for `async for`. Takes the same arguments as `stream`.

        It returns at once. A bad prompt or value raises when the stream is first awaited.
        """
        reject_unknown(options, Sampling, Chat, Speculation)
        prompt = copy.copy(prompt)  # the caller may append to it meanwhile

        def start(report: OnProgress) -> Stream:
            return self.stream(
                prompt, template_options=template_options, on_progress=report, **options
            )

        stream = AsyncStream(start, checked_callback(on_progress), self._last_async_start)
        self._last_async_start = stream._reader.was_tried
        return stream

    @_if_resources_run_out(GenerationError, "The reply could not start")
    def stream(
        self,
        prompt: Prompt,
        *,
        template_options: TemplateOptions | None = None,
        on_progress: OnProgress | None = None,
        **options: Unpack[CallOptions],
    ) -> Stream:
        """Starts a reply. A `str` or a list of token ids is continued as it is. Messages get the
        model's chat template, with `template_options` such as `enable_thinking`.

        `on_progress` is called while the prompt is read, by whoever iterates over the stream.

        The options are those of sampling, of a chat, and of speculation.
        """
        called = time.perf_counter()
        on_progress = checked_callback(on_progress)
        sampling, chat, speculation = self._settings(options)
        models, _, rules = self._open()
        if self._has_draft and models.draft is None:
            speculation = speculation.without_draft()
        context, vocabulary = models.target.context, models.target.vocabulary
        encoded = models.encoder.encode(prompt, template_options, context, chat)
        tokens = encoded.tokens
        room = room_after(tokens, context, self._loading.ctx_size)
        if speculation.acceptance == "top-k" and self._warns_of_top_k:
            self._warns_of_top_k = False
            logger.warning(
                "Acceptance 'top-k' changes the output: it keeps tokens that the target "
                "would not have picked."
            )

        threads = models.threads_for(speculation.mode)
        draft_encoder = None if speculation.mode == "ar" else models.draft_encoder
        for_draft = draft_prompt(draft_encoder, prompt, chat, tokens)
        request = native_request(
            tokens,
            for_draft,
            room,
            sampling,
            speculation,
            threads,
            self._is_benchmarked,
            rules.grammar(encoded, sampling, chat),
            rules.spellings(encoded, sampling, chat),
            rules.markup(encoded, sampling, chat),
        )
        seed = secrets.randbits(32) if sampling.seed is None else sampling.seed
        budget = rules.thinking_budget(encoded, sampling, chat)
        sampler = native_sampling(sampling, seed, models.target, budget)
        may_draft = models.draft is not None and speculation.mode == "auto"
        call = Call(
            engine=self,
            vocabulary_size=vocabulary.size,
            sampling=sampling,
            seed=seed,
            text=rules.text(encoded, sampling, chat, seed),
            prompt_tokens=len(tokens),
            preparation_seconds=time.perf_counter() - called,
            reports_an_idle_draft=may_draft and not self._is_benchmarked,
            on_progress=on_progress,
        )
        with self._lock:
            reply = self._open().native.start(request, sampler)
            self._replies.add(reply)
        return Stream(reply, call)

    def reset(self) -> None:
        """Forgets everything cached or learnt from earlier calls, once their replies have ended."""
        self._open().native.reset()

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
            raise Error(self._why_closed)
        return loaded

    def _load(self, pair: Pair, on_progress: OnProgress) -> Models:
        loading = self._loading
        requests = loading.device_requests(self._has_draft)
        hardware = self._devices.enter_context(Hardware(requests, loading.workers))
        target = locate(pair.model, on_progress)
        if not self._has_draft:
            pair = with_own_head(pair)  # the file may only now have arrived
            self._has_draft = pair.draft is not None
        if is_automatic(pair.draft):
            from .draft_choice import choose_draft  # which measures with engines of its own

            draft = choose_draft(hardware, target, loading, on_progress)
        else:
            draft = None if pair.draft is None else locate(pair.draft, on_progress)
        speculation = self._speculation
        if self._has_draft and draft is None:
            speculation = speculation.without_draft()
        drafts = [] if draft is None else [draft]
        loader = Loader(hardware, target, drafts, loading, speculation.mode)
        if speculation.mode != "ar":
            from .placement_choice import choose_placement  # likewise

            choose_placement(loader, on_progress)
        return loader.load(on_progress)

    def _after_fork(self) -> None:
        """An idle engine on the CPU still works in the child. Any other has lost its threads."""
        self._lock = threading.RLock()
        loaded = self._loaded
        is_idle = all(reply.ended for reply in self._replies)
        if loaded is not None and loaded.models.on_cpu and is_idle and not self._loading.workers:
            return
        if self._stop_all.detach():
            # Freeing these would wait for those threads, or hang up on the parent's workers.
            ctypes.pythonapi.Py_IncRef(ctypes.py_object((loaded, self._devices)))
            self._loaded = None
            self._why_closed = (
                "This engine was busy, or on a device, when the process forked. "
                "Make a new one in the child."
            )

    @property
    def _tokenizer(self) -> Tokenizer:
        return self._open().models.encoder.tokenizer

    def _has_option(self, name: str) -> bool:
        return self._open().models.encoder.has_option(name)

    def _try_template_options(self, options: TemplateOptions) -> None:
        """Raises now what the first reply would."""
        self.encode([{"role": "user", "content": ""}], template_options=options)

    def _settings(self, options: Mapping[str, Any]) -> tuple[Sampling, Chat, Speculation]:
        reject_unknown(options, Sampling, Chat, Speculation)
        speculation = self._speculation.updated(options)
        speculation.check_draft(self._has_draft)
        return self._sampling.updated(options), Chat().updated(options), speculation


def _stop(replies: "weakref.WeakSet[core.ReplyThread]", devices: ExitStack) -> None:
    running = list(replies)
    for reply in running:
        reply.cancel()
    late = [reply for reply in running if not reply.wait(_SECONDS_TO_STOP)]
    devices.close()  # which ends the wait for a worker that has frozen
    for reply in late:
        while not reply.wait(_SECONDS_TO_STOP):
            pass


def _tell_engines_of_fork() -> None:
    for engine in _engines:
        engine._after_fork()


run_after_fork(_tell_engines_of_fork)
