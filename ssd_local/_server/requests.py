"""From a request's body to what the engine is asked. Raises `ValueError`."""

import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from .._errors import quoted
from .._openai.arguments import chat_logprobs, check_echo, engine_options, plain_messages
from .._openai.responses import ChatResponse, Json, ResponseBuilder, TextResponse
from .._openai.thinking import take_thinking_options
from .._options import Chat, Sampling
from .._text.chat.dialect import SWITCHES
from .._text.prompt import Prompt

_OPTIONS = {name for name, option in (Sampling.declared | Chat.declared).items() if option.served}
_SWITCHES = {name for name, *_ in SWITCHES}
_THINKING = {"think", "reasoning_effort"}
# These fields have no bearing on the reply. There is one model, whatever name a request gives.
_BOOKKEEPING = (
    *("model", "user", "metadata", "safety_identifier", "service_tier"),
    *("prompt_cache_key", "prompt_cache_options", "prompt_cache_retention", "prediction"),
)
_USUAL_COMPLETION_TOKENS = 16  # OpenAI's


class Served(NamedTuple):
    model: str
    defaults: Mapping[str, Any]
    has_template_option: Callable[[str], bool]


@dataclass(frozen=True)
class CompletionRequest:
    prompt: Prompt
    options: Mapping[str, Any]
    response: ResponseBuilder
    streamed: bool
    wants_usage: bool


def parse_chat(body: bytes, served: Served) -> CompletionRequest:
    fields = _fields(body)
    messages = plain_messages(fields.pop("messages", None))
    fields["logprobs"] = chat_logprobs(fields.get("logprobs"), fields.pop("top_logprobs", None))
    if "max_completion_tokens" in fields:
        fields["max_tokens"] = fields.pop("max_completion_tokens")
    given = fields.pop("chat_template_kwargs", {})
    if not isinstance(given, dict):
        raise ValueError("chat_template_kwargs must be an object")
    for name in given.keys() & {"enable_thinking", "thinking"}:
        if not served.has_template_option(name):
            fields.setdefault(name, given.pop(name))
    fields |= take_thinking_options(fields)
    if fields.pop("add_generation_prompt", None) is bool(fields.get("continue_final_message")):
        raise ValueError("add_generation_prompt must be the opposite of continue_final_message")

    defaults, usual = dict(served.defaults), served.defaults.get("template_options", {})
    if fields.keys() & _THINKING or given.keys() & _SWITCHES:  # in whichever way, the request wins
        defaults = {name: value for name, value in defaults.items() if name not in _THINKING}
        usual = {name: value for name, value in usual.items() if name not in _SWITCHES}
    defaults["template_options"] = usual | given
    return _parse(messages, fields, ChatResponse(served.model), defaults)


def parse_completion(body: bytes, served: Served) -> CompletionRequest:
    for_chats = {"template_options", *Chat.declared}
    defaults = {name: value for name, value in served.defaults.items() if name not in for_chats}
    fields = _fields(body)
    prompt = fields.pop("prompt", None)
    if isinstance(prompt, list) and len(prompt) == 1 and isinstance(prompt[0], str | list):
        prompt = prompt[0]
    is_ids = isinstance(prompt, list) and prompt and all(type(each) is int for each in prompt)
    if not (isinstance(prompt, str) or is_ids):
        raise ValueError("prompt must be one string, or one list of token ids")
    echo = _switch(fields, "echo")
    check_echo(echo, prompt, fields.get("logprobs"))
    fields.setdefault("max_tokens", defaults.get("max_tokens", _USUAL_COMPLETION_TOKENS))
    return _parse(prompt, fields, TextResponse(served.model, prompt, echo), defaults)


def _fields(body: bytes) -> Json:
    try:
        fields = json.loads(body)
    except (ValueError, RecursionError) as error:
        raise ValueError(f"the body is not valid JSON: {error}") from None
    if not isinstance(fields, dict):
        raise ValueError("the body must be a JSON object")
    return {
        name: value
        for name, value in fields.items()
        if value is not None and name not in _BOOKKEEPING
    }


def _parse(
    prompt: Prompt, fields: Json, response: ResponseBuilder, defaults: Mapping[str, Any]
) -> CompletionRequest:
    streamed = _switch(fields, "stream")
    if not isinstance(stream_options := fields.pop("stream_options", {}), dict):
        raise ValueError("stream_options must be an object")
    wants_usage = _switch(stream_options, "include_usage")
    if fields.get("max_tokens") == 0:  # ambiguous: llama-cpp-python takes it for no limit
        raise ValueError("max_tokens must be at least 1, or -1 for no limit")
    options = engine_options(fields)
    if unknown := sorted(options.keys() - _OPTIONS):
        raise ValueError(f"{unknown[0]} is not supported; leave it out")
    return CompletionRequest(prompt, {**defaults, **options}, response, streamed, wants_usage)


def _switch(fields: Json, name: str) -> bool:
    if not isinstance(value := fields.pop(name, None), bool | None):
        raise ValueError(f"{name} must be true or false, not {quoted(value)}")
    return bool(value)
