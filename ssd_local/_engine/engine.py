import copy
import threading
from collections.abc import Iterable, Mapping
from typing import Any, Unpack

from .._closing import Closing
from .._generation.callbacks import Callbacks
from .._generation.reply import Reply
from .._loading.setup import check_setup
from .._models import ModelName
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
from .._progress import OnProgress, checked_callback
from .._result import Result, Stats
from .._text.prompt import Prompt, TemplateOptions
from .async_stream import AsyncStream
from .completions import Completions
from .opening import open_generator
from .stream import Stream


class Engine(Completions, Closing):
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

    def __init__(
        self,
        model: ModelName | None = None,
        draft: ModelName | None = None,
        *,
        on_progress: OnProgress | None = None,
        **options: Unpack[EngineOptions],
    ) -> None:
        reject_unknown(options, Loading, Speculation)
        setup = check_setup(model, draft, options)
        self._generator = open_generator(setup, checked_callback(on_progress))
        self._last_async_start: threading.Event | None = None
        self.model_path = str(self._generator.model.path)

    @property
    def parallel(self) -> int:
        """The most replies at once: as asked for, or 1 if llama.cpp holds a recurrent state."""
        return self._generator.parallel

    @property
    def ctx_size(self) -> int:
        """Tokens of prompt plus reply: at most the trained length, and by default what fits."""
        return self._generator.model.context

    def encode(
        self,
        prompt: Prompt,
        *,
        template_options: TemplateOptions | None = None,
        **options: Unpack[ChatOptions],
    ) -> list[int]:
        """The tokens that the model would read for this prompt. A picture's are mostly negative."""
        reject_unknown(options, Chat)
        given = {**options, "template_options": template_options}
        return self._generator.encode(self._generator.request(prompt, given))

    def decode(self, tokens: Iterable[int]) -> str:
        """The text of token ids, with control tokens spelt out, less those that `encode` adds."""
        tokenizer = self._generator.model.encoder.tokenizer
        return tokenizer.decode(tokenizer.checked(tokens, "tokens"))

    def generate(
        self,
        prompt: Prompt,
        *,
        template_options: TemplateOptions | None = None,
        on_progress: OnProgress | None = None,
        **options: Unpack[CallOptions],
    ) -> Result:
        """The whole reply. Takes the same arguments as `stream`."""
        given = {**options, "template_options": template_options, "on_progress": on_progress}
        return self._start(prompt, given).read_to_end()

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
        prompt = copy.copy(prompt)  # The caller may append to it meanwhile.

        def start(report: OnProgress) -> Reply:
            given = {**options, "template_options": template_options, "on_progress": report}
            return self._start(prompt, given)

        stream = AsyncStream(start, checked_callback(on_progress), self._last_async_start)
        self._last_async_start = stream._reader.was_tried
        return stream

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
        given = {**options, "template_options": template_options, "on_progress": on_progress}
        return Stream(self._start(prompt, given))

    def prefill(
        self,
        prompt: Prompt,
        *,
        template_options: TemplateOptions | None = None,
        on_progress: OnProgress | None = None,
        **options: Unpack[ChatOptions],
    ) -> Stats:
        """Reads a prompt now, so that a later one that begins alike need not wait for that part.

        If it is interrupted, what was read until then stays cached.
        """
        reject_unknown(options, Chat)
        request = self._generator.request(prompt, {**options, "template_options": template_options})
        return self._generator.prefill(request, checked_callback(on_progress)).read_to_end().stats

    def reset(self) -> None:
        """Forgets all that earlier calls left in memory, once their replies have ended."""
        self._generator.reset()

    def close(self) -> None:
        """Cancels any replies in progress and frees the models."""
        self._generator.close()

    def _start(self, prompt: Prompt, options: Mapping[str, Any]) -> Reply:
        others = dict(options)
        on_progress = checked_callback(others.pop("on_progress", None))
        callbacks = others.pop("callbacks", Callbacks())
        if not isinstance(callbacks, Callbacks):
            raise TypeError("callbacks is not an option; create_completion takes logits_processor")
        request = self._generator.request(prompt, others)._replace(callbacks=callbacks)
        return self._generator.start(request, on_progress)
