"""The one request that every route becomes. What is wrong with it raises `ValueError`."""

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from .._errors import quoted
from .._openai.arguments import engine_options, plain_messages
from .._openai.responses import Json
from .._openai.thinking import take_thinking_options
from .._options import Chat, Sampling
from .._text.chat.dialect import SWITCHES
from .._text.prompt import Prompt
from .._text.tokenizer import Tokenizer
from .neutral import changes_nothing
from .writers import Writer

_OPTIONS = {name for name, option in (Sampling.declared | Chat.declared).items() if option.served}
_SWITCHES = {name for name, *_ in SWITCHES}
# Other servers' names for our options.
_ALIASES = {
    "n_predict": "max_tokens",
    "repetition_penalty": "repeat_penalty",
    "typ_p": "typical_p",
}
_THINKING = {"think", "reasoning_effort"}


class Served(NamedTuple):
    model: str
    defaults: Mapping[str, Any]
    has_template_option: Callable[[str], bool]
    tokenizer: Tokenizer
    context: int
    places: int
    """For replies, running or waiting."""


@dataclass(frozen=True)
class CompletionRequest:
    prompts: Sequence[Prompt]
    options: Mapping[str, Any]
    writer: Writer
    streamed: bool
    n: int = 1
    """Replies to each prompt."""

    def calls(self) -> list[tuple[Prompt, Mapping[str, Any]]]:
        seed = self.options.get("seed")
        # The engine refuses a seed that is no integer.
        seeds = [(seed + index) % 2**64 if type(seed) is int else seed for index in range(self.n)]
        return [(prompt, {**self.options, "seed": s}) for prompt in self.prompts for s in seeds]


def fields_of(body: bytes) -> Json:
    try:
        fields = json.loads(body)
    except (ValueError, RecursionError) as error:
        raise ValueError(f"the body is not valid JSON: {error}") from None
    if not isinstance(fields, dict):
        raise ValueError("the body must be a JSON object")
    return {name: value for name, value in fields.items() if value is not None}


def chat_request(fields: Json, served: Served, writer: Writer) -> CompletionRequest:
    """The fields are those of `/v1/chat/completions`, with `logprobs` as a count."""
    messages = plain_messages(fields.pop("messages", None))
    given = take_object(fields, "chat_template_kwargs")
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
    return completion_request([messages], fields, defaults, writer)


def completion_request(
    prompts: Sequence[Prompt], fields: Json, defaults: Mapping[str, Any], writer: Writer
) -> CompletionRequest:
    streamed = take_switch(fields, "stream")
    _apply_aliases(fields)
    if fields.get("max_tokens") == 0:  # ambiguous: llama-cpp-python takes it for no limit
        raise ValueError("max_tokens must be at least 1, or -1 for no limit")
    options = engine_options(fields)
    for name in sorted(options.keys() - _OPTIONS):
        if not changes_nothing(name, options.pop(name)):
            raise ValueError(f"{name} is not supported; leave it out")
    return CompletionRequest(prompts, {**defaults, **options}, writer, streamed)


def _apply_aliases(fields: Json) -> None:
    for alias, name in _ALIASES.items():
        value = fields.pop(alias, None)
        if value is None or (value == -1 and name in fields):  # clients send -1 as a default
            continue
        if fields.setdefault(name, value) != value:
            raise ValueError(f"{alias} and {name} contradict each other; give only one")


def take_switch(fields: Json, name: str, default: bool = False) -> bool:
    if not isinstance(value := fields.pop(name, None), bool | None):
        raise ValueError(f"{name} must be true or false, not {quoted(value)}")
    return default if value is None else value


def take_object(fields: Json, name: str) -> Json:
    if not isinstance(value := fields.pop(name, None), dict | None):
        raise ValueError(f"{name} must be an object")
    return dict(value or {})


def take_list(fields: Json, name: str) -> list[Any]:
    if not isinstance(value := fields.pop(name, None), list | None):
        raise ValueError(f"{name} must be a list")
    return value or []
