"""llama-cpp-python's methods, with its arguments in its order, and its defaults."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Unpack

from .._generation.callbacks import Callbacks
from .._generation.reply import Reply
from .._openai.arguments import (
    chat_logprobs,
    check_text_completion,
    engine_options,
    plain_messages,
)
from .._openai.responses import ChatResponse, Json, ResponseBuilder, TextResponse
from .._options import CompletionOptions
from .._progress import OnProgress
from .._text.chat.template import Message
from .._text.prompt import Prompt, TemplateOptions

# The two mirostat settings do nothing while its mode is 0, and any other mode is refused.
_NOT_OPTIONS = (
    *("self", "options", "prompt", "messages", "model", "stream", "echo", "top_logprobs"),
    *("mirostat_tau", "mirostat_eta", "logits_processor", "stopping_criteria"),
)


class Completions(ABC):
    model_path: str
    """The target's file."""
    _penalty_window = 64  # In these methods every penalty covers so many of the reply's tokens.

    @abstractmethod
    def _start(self, prompt: Prompt, options: Mapping[str, Any]) -> Reply: ...

    def create_completion(
        self,
        prompt: str | Sequence[int],
        suffix: str | None = None,
        max_tokens: int | None = 16,
        temperature: float = 0.8,
        top_p: float = 0.95,
        min_p: float = 0.05,
        typical_p: float = 1.0,
        logprobs: int | None = None,
        echo: bool = False,
        stop: str | Sequence[str] | None = None,
        frequency_penalty: float = 0.0,
        presence_penalty: float = 0.0,
        repeat_penalty: float = 1.0,
        top_k: int = 40,
        stream: bool = False,
        seed: int | None = None,
        tfs_z: float = 1.0,
        mirostat_mode: int = 0,
        mirostat_tau: float = 5.0,
        mirostat_eta: float = 0.1,
        model: str | None = None,
        stopping_criteria: object = None,
        logits_processor: object = None,
        grammar: object = None,
        logit_bias: Mapping[int, float] | None = None,
        *,
        template_options: TemplateOptions | None = None,
        on_progress: OnProgress | None = None,
        **options: Unpack[CompletionOptions],
    ) -> Any:
        """As `llama_cpp.Llama.create_completion`: a dict, or with `stream` an iterator of them.

        What cannot be honoured raises `ValueError`. The options of `stream` are taken too.
        """
        arguments = dict(locals())
        check_text_completion(echo, prompt, options | {"logprobs": logprobs})
        return self._complete(
            prompt, arguments, TextResponse(model or self.model_path, prompt, echo)
        )

    __call__ = create_completion

    def create_chat_completion(
        self,
        messages: Sequence[Message],
        functions: object = None,
        function_call: object = None,
        tools: Sequence[Mapping[str, Any]] | None = None,
        tool_choice: str | Mapping[str, Any] | None = None,
        temperature: float = 0.2,
        top_p: float = 0.95,
        top_k: int = 40,
        min_p: float = 0.05,
        typical_p: float = 1.0,
        stream: bool = False,
        stop: str | Sequence[str] | None = None,
        seed: int | None = None,
        response_format: Mapping[str, Any] | None = None,
        max_tokens: int | None = None,
        presence_penalty: float = 0.0,
        frequency_penalty: float = 0.0,
        repeat_penalty: float = 1.0,
        tfs_z: float = 1.0,
        mirostat_mode: int = 0,
        mirostat_tau: float = 5.0,
        mirostat_eta: float = 0.1,
        model: str | None = None,
        logits_processor: object = None,
        grammar: object = None,
        logit_bias: Mapping[int, float] | None = None,
        logprobs: bool | None = None,
        top_logprobs: int | None = None,
        *,
        template_options: TemplateOptions | None = None,
        on_progress: OnProgress | None = None,
        **options: Unpack[CompletionOptions],
    ) -> Any:
        """As `llama_cpp.Llama.create_chat_completion`. See `create_completion`."""
        arguments = dict(locals()) | {"messages": plain_messages(messages)}
        ours = {name: arguments.pop(name) for name in ("template_options", "on_progress")}
        del arguments["self"], arguments["options"]
        return self._chat(arguments, {**ours, **options})

    def _chat(self, arguments: Json, options: Json) -> Any:
        """`arguments` are those that llama-cpp-python has too."""
        logprobs = chat_logprobs(arguments["logprobs"], arguments["top_logprobs"])
        response = ChatResponse(arguments["model"] or self.model_path)
        given = arguments | {"logprobs": logprobs, "options": options}
        return self._complete(arguments["messages"], given, response)

    def _complete(
        self, prompt: Prompt, arguments: Json, response: ResponseBuilder
    ) -> Json | Iterator[Json]:
        named = {name: value for name, value in arguments.items() if name not in _NOT_OPTIONS}
        windows = dict.fromkeys(("repeat_last_n", "count_last_n"), self._penalty_window)
        penalties = {"penalize_prompt": False, **windows}
        options = engine_options(penalties | named | arguments["options"])
        if options.get("logits"):
            raise ValueError("logits have no place in this reply; use generate() or stream()")
        callbacks = Callbacks.of(arguments["logits_processor"], arguments.get("stopping_criteria"))
        reply = self._start(prompt, with_inline_thinking(options) | {"callbacks": callbacks})
        if arguments["stream"]:
            return _events(reply, response)
        return response.whole(reply.read_to_end())


def with_inline_thinking(options: Mapping[str, Any]) -> dict[str, Any]:
    """That library leaves thinking in the text. So do we, unless the call is about it, or tools."""
    asking = ("reasoning", "tools", "think", "reasoning_effort", "reasoning_budget")
    is_asked = any(options.get(name) not in (None, []) for name in asking)
    return dict(options) if is_asked else {**options, "reasoning": "inline"}


def _events(reply: Reply, response: ResponseBuilder) -> Iterator[Json]:
    with reply:
        yield from response.opening()
        yield from filter(None, map(response.event, reply))
    assert reply.result is not None
    yield response.closing(reply.result)
