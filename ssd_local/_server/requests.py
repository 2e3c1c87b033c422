"""The one request that every route becomes. What is wrong with it raises `ValueError`."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from .._encoding.encoder import Encoder
from .._errors import quoted
from .._generation.generator import Generator
from .._generation.request import Request
from .._openai.arguments import engine_options
from .._openai.neutral import require_neutral
from .._openai.responses import Json
from .._openai.thinking import take_thinking_options
from .._options import Chat, Sampling
from .._text.chat.dialect import SWITCHES
from .._text.prompt import Prompt
from .listing import Loaded
from .writers import Writer

_OPTIONS = {name for name, option in (Sampling.declared | Chat.declared).items() if option.served}
_SWITCHES = {name for name, *_ in SWITCHES}
# These are other servers' names for our options.
_ALIASES = {
    "n_predict": "max_tokens",
    "repetition_penalty": "repeat_penalty",
    "typ_p": "typical_p",
}
_THINKING = {"think", "reasoning_effort"}


class Served(NamedTuple):
    model: str
    """This is the name that clients see."""
    loaded: Loaded
    defaults: Mapping[str, Any]
    """They fill in the options that a request leaves out."""
    places: int
    """So many replies may be running or waiting."""

    @property
    def generator(self) -> Generator:
        assert isinstance(self.loaded, Generator)
        return self.loaded

    @property
    def encoder(self) -> Encoder:
        assert isinstance(self.loaded, Encoder)
        return self.loaded

    @property
    def context(self) -> int:
        loaded = self.loaded
        return loaded.model.context if isinstance(loaded, Generator) else loaded.context


@dataclass(frozen=True)
class CompletionRequest:
    choices: Sequence[Request]
    writer: Writer
    streamed: bool


def fields_of(body: bytes) -> Json:
    try:
        fields = json.loads(body)
    except (ValueError, RecursionError) as error:
        raise ValueError(f"the body is not valid JSON: {error}") from None
    if not isinstance(fields, dict):
        raise ValueError("the body must be a JSON object")
    return {name: value for name, value in fields.items() if value is not None}


def chat_request(
    messages: Prompt, translated: Json, fields: Json, served: Served, writer: Writer, n: int = 1
) -> CompletionRequest:
    """`translated` has the engine's options for the fields that are a protocol's own.

    `fields` is the rest of the body, which has the same meaning in every protocol.
    """
    given = take_object(fields, "chat_template_kwargs")
    for name in given.keys() & {"enable_thinking", "thinking"}:
        if not served.generator.model.encoder.has_option(name):
            fields.setdefault(name, given.pop(name))
    options = take_thinking_options(fields) | translated
    continues = (options | fields).get("continue_final_message")
    if fields.pop("add_generation_prompt", None) is bool(continues):
        raise ValueError("add_generation_prompt must be the opposite of continue_final_message")

    defaults, usual = dict(served.defaults), served.defaults.get("template_options", {})
    if options.keys() & _THINKING or given.keys() & _SWITCHES:
        # However the request asks for thinking, it overrides each way in which the flags did.
        defaults = {name: value for name, value in defaults.items() if name not in _THINKING}
        usual = {name: value for name, value in usual.items() if name not in _SWITCHES}
    defaults["template_options"] = usual | given
    served = served._replace(defaults=defaults)
    return completion_request([messages], fields | options, served, writer, n)


def completion_request(
    prompts: Sequence[Prompt], fields: Json, served: Served, writer: Writer, n: int
) -> CompletionRequest:
    """Each prompt gets `n` choices."""
    streamed = take_switch(fields, "stream")
    _apply_aliases(fields)
    if fields.get("max_tokens") == 0:  # llama-cpp-python takes that for no limit, and others not.
        raise ValueError("max_tokens must be at least 1, or -1 for no limit")
    options = engine_options(fields)
    for name in sorted(options.keys() - _OPTIONS):
        require_neutral(name, options.pop(name))
    request = served.generator.request("", {**served.defaults, **options})
    seed = request.sampling.seed
    seeds = [None if seed is None else (seed + index) % 2**64 for index in range(n)]
    choices = [
        request._replace(prompt=prompt, sampling=request.sampling.replace(seed=each))
        for prompt in prompts
        for each in seeds
    ]
    return CompletionRequest(choices, writer, streamed)


def _apply_aliases(fields: Json) -> None:
    for alias, name in _ALIASES.items():
        value = fields.pop(alias, None)
        if value is None or (value == -1 and name in fields):  # Clients send -1 as a default.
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
