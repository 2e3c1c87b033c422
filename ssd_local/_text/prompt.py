"""From a text or a conversation to tokens."""

import re
from collections.abc import Mapping, Sequence
from functools import cached_property
from numbers import Integral
from typing import Any, cast

from llama_cpp.llama_chat_format import Jinja2ChatFormatter

from .._errors import PromptError, PromptTooLongError, quoted
from .._limits import DEEPEST_MESSAGE, MOST_PROMPT_CHARACTERS
from .._native import core
from .._options.checks import to_utf8

Message = Mapping[str, Any]
Prompt = str | Sequence[Message] | Sequence[int]
TemplateOptions = Mapping[str, Any]

_PRIVATE_CHARACTERS = range(0xF0000, 0xFFFFE)
_WHITE_SPACE = " \t\n\v\f\r"
_OUR_VARIABLES = (
    *("self", "messages", "bos_token", "eos_token", "add_generation_prompt"),
    *("raise_exception", "strftime_now"),
)
_USE_RAW = (
    "Give a template as chat_template (--chat-template), or the prompt as plain text: "
    "a str in Python, --raw on the command line."
)


def is_token_ids(prompt: Prompt) -> bool:
    return isinstance(prompt, list | tuple) and bool(prompt) and isinstance(prompt[0], Integral)


class PromptEncoder:
    def __init__(self, model: core.Model, template: str | None = None) -> None:
        self._vocabulary = model.vocabulary
        self._template = template or model.chat_template

    def encode(
        self, prompt: Prompt, options: TemplateOptions | None = None, context: int | None = None
    ) -> list[int]:
        """A text that is far too long for `context` is refused without being tokenized."""
        is_ids = is_token_ids(prompt)
        if options and (is_ids or isinstance(prompt, str)):
            raise ValueError("template_options need messages; plain text gets no template")
        if isinstance(prompt, str):
            self._check_length(prompt, context)
            tokens = self._encode_text(prompt)
        elif is_ids:
            tokens = self._check_ids(prompt)
        else:
            tokens = self._encode_chat(cast(Sequence[Message], prompt), options or {}, context)
        if not tokens:
            raise PromptError("The prompt is empty. Give the model some text to continue.")
        return tokens

    def _check_length(self, text: str, context: int | None) -> None:
        if context is not None and (fewest := len(text) // self._longest_token) >= context:
            raise PromptTooLongError(
                f"The prompt has at least {fewest} tokens, and the context holds {context} for "
                "prompt and reply together. Shorten the prompt."
            )
        if len(text) > MOST_PROMPT_CHARACTERS:
            raise PromptTooLongError(
                f"The prompt has {len(text)} characters, and the limit is "
                f"{MOST_PROMPT_CHARACTERS}. Shorten it."
            )

    def _encode_text(self, text: str) -> list[int]:
        vocabulary = self._vocabulary
        tokens = vocabulary.tokenize(to_utf8(text, "the prompt"), control_tokens=True)
        if vocabulary.adds_eos and vocabulary.eos is not None:
            tokens.append(vocabulary.eos)
        return self._bos() + tokens

    def _check_ids(self, tokens: Sequence[Any]) -> list[int]:
        size = self._vocabulary.size
        for token in tokens:
            if not isinstance(token, Integral) or not 0 <= int(token) < size:
                raise ValueError(
                    f"the prompt holds {quoted(token)}; token ids are from 0 to {size - 1}"
                )
        return [int(token) for token in tokens]

    def _check_options(self, options: TemplateOptions) -> None:
        if not isinstance(options, Mapping):
            raise ValueError(f"template_options must be a dict, not {quoted(options)}")
        for name in options:
            if name in _OUR_VARIABLES or name not in re.findall(r"\w+", self._template or ""):
                raise ValueError(f"the chat template has no option {quoted(name)}; leave it out")

    def _encode_chat(
        self, messages: Sequence[Message], options: TemplateOptions, context: int | None
    ) -> list[int]:
        _check_messages(messages)
        self._check_options(options)
        if not self._shows_every_system_message(messages, options):
            messages = _with_one_system_message(messages)
        as_given = self._render(messages, options)
        self._check_length(as_given, context)
        disguise = _Disguise(self._control_pattern, taken=as_given)
        text = self._render(disguise.hide(messages), disguise.hide(options))

        # Even parts are text, and odd parts the template's own control tokens.
        parts = self._control_pattern.split(text)
        controls = [self._controls[spelling] for spelling in parts[1::2]]
        tokens: list[int] = []
        for before, part, after in zip(
            [None, *controls], parts[::2], [*controls, None], strict=True
        ):
            if before and before.strips_right:
                part = part.lstrip(_WHITE_SPACE)
            if after and after.strips_left:
                part = part.rstrip(_WHITE_SPACE)
            plain = to_utf8(disguise.reveal(part), "a message")
            tokens += self._vocabulary.tokenize(plain, control_tokens=False)
            if after:
                tokens.append(after.token)
        return tokens if tokens[:1] == self._bos() else self._bos() + tokens

    def _bos(self) -> list[int]:
        bos = self._vocabulary.bos
        return [bos] if self._vocabulary.adds_bos and bos is not None else []

    def _shows_every_system_message(
        self, messages: Sequence[Message], options: TemplateOptions
    ) -> bool:
        """Many templates refuse, or drop, any but a first one."""
        later = [message["content"] for message in messages[1:] if message["role"] == "system"]
        try:
            text = self._render(messages, options) if later else ""
        except PromptError:
            return False
        return all(content.strip() in text for content in later)

    def _render(self, messages: Any, options: TemplateOptions) -> str:
        if not self._template:
            raise PromptError(f"The model has no chat template. {_USE_RAW}")
        try:
            return self._formatter(messages=messages, **options).prompt
        except Exception as error:  # a template is a program, and may fail in any way
            raise PromptError(f"The chat template failed: {error}. {_USE_RAW}") from error

    @cached_property
    def _longest_token(self) -> int:
        return max(1, self._vocabulary.longest_spelling())

    @cached_property
    def _formatter(self) -> Jinja2ChatFormatter:
        vocabulary = self._vocabulary
        bos, eos = (
            "" if token is None else vocabulary.spelling(token)
            for token in (vocabulary.bos, vocabulary.eos)
        )
        return Jinja2ChatFormatter(self._template or "", eos_token=eos, bos_token=bos)

    @cached_property
    def _controls(self) -> dict[str, core.ControlToken]:
        return {
            token.spelling: token for token in self._vocabulary.control_tokens() if token.spelling
        }

    @cached_property
    def _control_pattern(self) -> re.Pattern[str]:
        longest_first = sorted(self._controls, key=len, reverse=True)
        return re.compile(f"({'|'.join(map(re.escape, longest_first)) or '(?!)'})")


class _Disguise:
    """Keeps control tokens' spellings from being recognised, by swapping their first characters."""

    def __init__(self, controls: re.Pattern[str], taken: str) -> None:
        self._control_start = re.compile(f"(?={controls.pattern}).", re.DOTALL)
        used = set(taken)
        self._free = (char for char in map(chr, _PRIVATE_CHARACTERS) if char not in used)
        self._stand_ins: dict[str, str] = {}

    def hide(self, value: Any, depth: int = 0) -> Any:
        if depth > DEEPEST_MESSAGE:
            raise ValueError(
                f"a message or template option is nested over {DEEPEST_MESSAGE} deep; flatten it"
            )
        if isinstance(value, str):
            return self._control_start.sub(self._stand_in, value)
        if isinstance(value, Mapping):
            return {
                self.hide(key) if isinstance(key, str) else key: self.hide(item, depth + 1)
                for key, item in value.items()
            }
        if isinstance(value, Sequence):
            return [self.hide(item, depth + 1) for item in value]
        return value

    def reveal(self, text: str) -> str:
        for original, stand_in in self._stand_ins.items():
            text = text.replace(stand_in, original)
        return text

    def _stand_in(self, match: re.Match[str]) -> str:
        if match[0] not in self._stand_ins:
            if (free := next(self._free, None)) is None:
                raise PromptError("The messages hold all private-use characters. Take some out.")
            self._stand_ins[match[0]] = free
        return self._stand_ins[match[0]]


def _with_one_system_message(messages: Sequence[Message]) -> list[Message]:
    system = "\n\n".join(message["content"] for message in messages if message["role"] == "system")
    others = [message for message in messages if message["role"] != "system"]
    return [{"role": "system", "content": system}, *others]


def _check_messages(messages: object) -> None:
    example = '{"role": "user", "content": "Hello"}'
    if not isinstance(messages, list | tuple):
        kind = type(messages).__name__
        raise TypeError(f"a prompt is a str or a list of messages like {example}, not a {kind}")
    if not messages:
        raise ValueError(f"the list of messages is empty; add one like {example}")
    for index, message in enumerate(messages):
        if not isinstance(message, Mapping) or not all(
            isinstance(message.get(key), str) for key in ("role", "content")
        ):
            raise ValueError(f"message {index} needs a role and a content, as in {example}")
