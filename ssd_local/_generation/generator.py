import ctypes
import logging
import secrets
import threading
import time
import weakref
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from typing import Any, NamedTuple

from .._closing import Closing
from .._errors import Error, GenerationError, ModelError
from .._loading.loaded_model import LoadedModel
from .._loading.prompt_stores import open_stores
from .._native import core
from .._options import Chat, Sampling, Speculation, reject_unknown
from .._platform import run_after_fork
from .._progress import OnProgress, ignore_progress
from .._text.prompt import Prompt
from .._text.reply import ReplyRules
from .callbacks import CallbackThread
from .recommended_sampling import recommended_sampling
from .reply import Call, Reply
from .request import Request, native_request, native_sampling

_SECONDS_TO_STOP = 5.0

logger = logging.getLogger("ssd_local")
_generators: "weakref.WeakSet[Generator]" = weakref.WeakSet()


class _Open(NamedTuple):
    model: LoadedModel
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


class Generator(Closing):
    """Starts replies on one loaded model, and stops them when it is closed. Any thread may call it.

    One that `measures` records each reply's passes, logs no advice, and keeps no prompt on disk.
    """

    def __init__(
        self, model: LoadedModel, speculation: Speculation, measures: bool = False
    ) -> None:
        self._speculation = speculation
        self._sampling = recommended_sampling(model.target.metadata.get)
        self._takes_a_draft = model.draft is not None or model.lacks_its_draft
        self._measures = measures
        self._warns_of_top_k = not measures
        self._lock = threading.RLock()  # A signal handler may call close() while this is held.
        self._replies: weakref.WeakSet[core.ReplyThread] = weakref.WeakSet()
        self._why_closed = "This engine is closed. Make a new one."
        stores = (None, None) if measures else open_stores(model)
        self._stop_all = weakref.finalize(self, _stop, self._replies, model.devices, stores)
        try:
            with _if_resources_run_out(ModelError, "The models do not load"):
                native = core.Engine(
                    model.target, model.draft, model.simulated_target, core.PromptStores(*stores)
                )
                rules = ReplyRules(model.target.vocabulary, model.encoder)
        except BaseException:
            self._stop_all()
            raise
        self.parallel = native.parallel
        self._opened: _Open | None = _Open(model, native, rules)
        _generators.add(self)

    @property
    def model(self) -> LoadedModel:
        return self._open().model

    def request(self, prompt: Prompt, options: Mapping[str, Any]) -> Request:
        """Checks the options, which may include `template_options`, and fills in the others."""
        reject_unknown(options.keys() - {"template_options"}, Sampling, Chat, Speculation)
        speculation = self._speculation.updated(options)
        speculation.check_draft(self._takes_a_draft)
        sampling, chat = self._sampling.updated(options), Chat().updated(options)
        return Request(prompt, sampling, speculation, chat, options.get("template_options"))

    @_if_resources_run_out(GenerationError, "The prompt could not be read")
    def encode(self, request: Request) -> list[int]:
        encoder = self.model.encoder
        return encoder.encode(request.prompt, request.template_options, chat=request.chat).tokens

    @_if_resources_run_out(GenerationError, "The reply could not start")
    def start(self, request: Request, on_progress: OnProgress = ignore_progress) -> Reply:
        called = time.perf_counter()
        model, _, rules = self._open()
        if model.lacks_its_draft:
            request = request._replace(speculation=request.speculation.without_draft())
        prompt, sampling, speculation, chat, template_options, _, callbacks = request
        encoded = model.encoder.encode(prompt, template_options, model.context, chat)
        calling = CallbackThread(callbacks) if any(callbacks) else None
        mailbox = calling.mailbox if calling else None
        native = native_request(request, encoded, model, rules, self._measures, mailbox)
        if speculation.acceptance == "top-k" and self._warns_of_top_k:
            self._warns_of_top_k = False
            logger.warning(
                "Acceptance 'top-k' changes the output: it keeps tokens that the target "
                "would not have picked."
            )

        seed = secrets.randbits(32) if sampling.seed is None else sampling.seed
        budget = rules.thinking_budget(encoded, sampling, chat)
        sampler = native_sampling(sampling, seed, model.target, budget)
        may_draft = model.draft is not None and speculation.mode == "auto"
        call = Call(
            generator=self,
            vocabulary_size=model.target.vocabulary.size,
            sampling=sampling,
            seed=seed,
            text=rules.text(encoded, sampling, chat, seed),
            prompt=encoded.tokens,
            preparation_seconds=time.perf_counter() - called,
            reports_an_idle_draft=may_draft and not self._measures,
            on_progress=on_progress,
            callbacks=calling,
        )
        with self._lock:
            thread = self._open().native.start(native, sampler)
            self._replies.add(thread)
        if calling:
            calling.serve(thread)
        return Reply(thread, call)

    def prefill(self, request: Request, on_progress: OnProgress = ignore_progress) -> Reply:
        """Starts a reply that only reads its prompt."""
        return self.start(request._replace(only_reads=True), on_progress)

    def reset(self) -> None:
        self._open().native.reset()

    def close(self) -> None:
        with self._lock:
            self._stop_all()  # This comes first, so that a draft on a frozen worker can be freed.
            self._opened = None

    def after_fork(self) -> None:
        """An idle model on the CPU still works in the child. Any other has lost its threads."""
        self._lock = threading.RLock()
        if (opened := self._opened) is None:
            return
        is_local = opened.model.placement.on_cpu and not opened.model.options.workers
        if (
            not (is_local and all(reply.ended for reply in self._replies))
            and self._stop_all.detach()
        ):
            # Freeing the model would wait for those threads, or hang up on the parent's workers.
            ctypes.pythonapi.Py_IncRef(ctypes.py_object(opened))
            self._opened = None
            self._why_closed = (
                "This engine was busy, or on a device, when the process forked. "
                "Make a new one in the child."
            )

    def _open(self) -> _Open:
        if (opened := self._opened) is None:
            raise Error(self._why_closed)
        return opened


@contextmanager
def measuring(model: LoadedModel) -> Iterator[Generator]:
    """Afterwards the model's caches are empty again, so that another generator can take it."""
    with Generator(model, Speculation(), measures=True) as generator:
        yield generator
        generator.reset()


def _stop(
    replies: "weakref.WeakSet[core.ReplyThread]",
    devices: ExitStack,
    stores: Iterable[core.DiskStore | None],
) -> None:
    running = list(replies)
    for reply in running:
        reply.cancel()
    late = [reply for reply in running if not reply.wait(_SECONDS_TO_STOP)]
    devices.close()  # This ends the wait for a worker that has frozen.
    for reply in late:
        while not reply.wait(_SECONDS_TO_STOP):
            pass
    for store in filter(None, stores):
        store.flush()


def _tell_generators_of_fork() -> None:
    for generator in _generators:
        generator.after_fork()


run_after_fork(_tell_generators_of_fork)
