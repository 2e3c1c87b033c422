import json
import re
from collections.abc import Mapping, Sequence
from datetime import datetime
from functools import cached_property
from typing import Any, NoReturn

import jinja2
from llama_cpp.llama_chat_format import Jinja2ChatFormatter

from ..._errors import PromptError
from ..._limits import MOST_TEMPLATE_CHARACTERS
from .sandbox import BoundedEnvironment, TemplateLimitError, join, spending

Message = Mapping[str, Any]

OUR_VARIABLES = (
    *("self", "messages", "bos_token", "eos_token", "add_generation_prompt"),
    *("raise_exception", "strftime_now"),
)
_UNSET = dict.fromkeys(["tools", "tool_choice", "functions", "function_call"])
_PROBE = "Qcontent"
_LONGEST_REASON = 500
_LONGEST_DATE_FORMAT = 1000
_USE_RAW = (
    "Give a template as chat_template (--chat-template), or the prompt as plain text: "
    "a str in Python, --raw on the command line."
)


class ChatTemplate:
    """A Jinja template. It may change the values that it is given, so those must be copies."""

    def __init__(self, source: str | None, bos: str = "", eos: str = "") -> None:
        self.source = (source or "")[: MOST_TEMPLATE_CHARACTERS + 1]  # A longer one is refused.
        self.words = frozenset(re.findall(r"\w+", self.source))
        self._tokens = {"bos_token": bos, "eos_token": eos}

    def render(self, messages: Sequence[Message], asks: bool = True, /, **variables: Any) -> str:
        """With `asks`, it ends by opening the assistant's turn."""
        if not self.source:
            raise PromptError(f"The model has no chat template. {_USE_RAW}")
        if self._takes_only_parts:
            messages = list(map(_with_parts, messages))
        return self._render(messages, asks, variables)

    @cached_property
    def _takes_only_parts(self) -> bool:
        """Some that were written for pictures show nothing of a content that is a plain text."""

        def shows(message: Message) -> bool:
            try:
                return _PROBE in self._render([message], True, {})
            except TemplateLimitError:
                raise
            except PromptError:
                return False

        asked = {"role": "user", "content": _PROBE}
        return (
            self.words >= {"type", "text"} and not shows(dict(asked)) and shows(_with_parts(asked))
        )

    def _render(self, messages: Sequence[Message], asks: bool, variables: dict[str, Any]) -> str:
        given = variables | {"messages": messages, "add_generation_prompt": asks}
        try:
            with spending(given):
                if isinstance(compiled := self._compiled, str):
                    raise ValueError(compiled)
                try:
                    return compiled.render(_UNSET | given)
                except TypeError:  # one that was written for tools takes them for granted
                    return compiled.render({"tools": []} | given)
        except TemplateLimitError:
            raise
        except Exception as error:  # a template is a program, and may fail in any way
            reason = str(error)[:_LONGEST_REASON]
            raise PromptError(f"The chat template failed: {reason}. {_USE_RAW}") from error

    @cached_property
    def _compiled(self) -> jinja2.Template | str:
        """Or why it does not compile, so that each probe does not try again."""
        environment = BoundedEnvironment(
            {"tojson": _to_json},
            trim_blocks=True,
            lstrip_blocks=True,
            undefined=_Blank,
            extensions=[Jinja2ChatFormatter.IgnoreGenerationTags, "jinja2.ext.loopcontrols"],
        )
        helpers = {"raise_exception": _raise, "strftime_now": _now}
        try:
            return environment.load(self.source, helpers | self._tokens)
        except TemplateLimitError:
            raise
        except Exception as error:
            return str(error)


class _Blank(jinja2.Undefined):
    """Templates join a parameter's description to their text, though it need not have one."""

    def __add__(self, other: Any) -> Any:
        return other

    __radd__ = __add__


def _with_parts(message: Message) -> Message:
    return {**message, "content": [{"type": "text", "text": message["content"]}]}


def _to_json(
    value: Any,
    ensure_ascii: bool = False,
    indent: int | None = None,
    separators: tuple[str, str] | None = None,
    sort_keys: bool = False,
) -> str:
    """Unlike Jinja's own, it escapes nothing for HTML."""
    encoder = json.JSONEncoder(
        ensure_ascii=ensure_ascii,
        indent=indent,
        separators=separators,
        sort_keys=sort_keys,
        default=list,  # a range, or a dict's items
    )
    return encoder.encode(value) if indent is None else join(encoder.iterencode(value))


def _raise(message: str) -> NoReturn:
    raise ValueError(message)


def _now(form: str) -> str:
    if len(form) > _LONGEST_DATE_FORMAT:
        raise ValueError(f"a date's format has over {_LONGEST_DATE_FORMAT} characters")
    return datetime.now().strftime(form)
