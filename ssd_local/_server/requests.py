"""From a request's body to what the engine is asked. Raises `ValueError`."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from .._errors import quoted
from .._openai.arguments import chat_logprobs, check_echo, engine_options, plain_messages
from .._openai.responses import ChatResponse, Json, ResponseBuilder, TextResponse
from .._options import Sampling
from .._text.prompt import Prompt

_OPTIONS = {name for name, option in Sampling.declared.items() if option.served}
# These fields have no bearing on the reply. There is one model, whatever name a request gives.
_BOOKKEEPING = (
    *("model", "user", "metadata", "safety_identifier", "service_tier", "parallel_tool_calls"),
    *("prompt_cache_key", "prompt_cache_options", "prompt_cache_retention", "prediction"),
)
_USUAL_COMPLETION_TOKENS = 16  # OpenAI's


@dataclass(frozen=True)
class CompletionRequest:
    prompt: Prompt
    options: Mapping[str, Any]
    response: ResponseBuilder
    streamed: bool
    wants_usage: bool


def parse_chat(body: bytes, model: str, defaults: Mapping[str, Any]) -> CompletionRequest:
    fields = _fields(body)
    messages = plain_messages(fields.pop("messages", None))
    fields["logprobs"] = chat_logprobs(fields.get("logprobs"), fields.pop("top_logprobs", None))
    if "max_completion_tokens" in fields:
        fields["max_tokens"] = fields.pop("max_completion_tokens")
    given = fields.pop("chat_template_kwargs", {})
    if not isinstance(given, dict):
        raise ValueError("chat_template_kwargs must be an object")
    template_options = {**defaults.get("template_options", {}), **given}
    return _parse(
        messages, fields, ChatResponse(model), {**defaults, "template_options": template_options}
    )


def parse_completion(body: bytes, model: str, defaults: Mapping[str, Any]) -> CompletionRequest:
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
    response = TextResponse(model, prompt, echo)
    return _parse(prompt, fields, response, {**defaults, "template_options": None})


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
