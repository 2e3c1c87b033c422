"""From the messages that a caller gives to those that one template takes."""

import json
from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby
from typing import Any

from ..._errors import quoted
from ..markers import Disguise
from .call_ids import short_id
from .dialect import THINKING_FIELDS, Dialect
from .reader import ReplyReader
from .template import Message

Copy = dict[str, Any]

_EXAMPLE = '{"role": "user", "content": "Hello"}'


def checked_messages(messages: object) -> list[Copy]:
    """Each with a text as its content, and its calls' arguments as dicts."""
    if not isinstance(messages, list | tuple):
        kind = type(messages).__name__
        raise TypeError(f"a prompt is a str or a list of messages like {_EXAMPLE}, not a {kind}")
    if not messages:
        raise ValueError(f"the list of messages is empty; add one like {_EXAMPLE}")
    return list(_without_repeats([_checked(each, index) for index, each in enumerate(messages)]))


def thinking_and_answer(message: Message, dialect: Dialect) -> tuple[str, str, bool]:
    """Whether it is in a field or in the content, and whether it ends in mid-thought."""
    content, format = message["content"], dialect.format
    for field in THINKING_FIELDS:
        if isinstance(thinking := message.get(field), str) and thinking:
            return thinking, content, not content and not message.get("tool_calls")
    openings = (format.thinking.opening, format.answer.opening) if format.thinking else ()
    if not content.lstrip().startswith(tuple(filter(None, map(str.strip, openings)))):
        return "", content, False
    reader = ReplyReader(format)
    first, last = reader.add(content), reader.finish(is_cut=False)
    thinking = first.reasoning + last.reasoning
    if reader.is_thinking:
        thinking += content[len(content.rstrip()) :]
    return thinking, first.text + last.text, reader.is_thinking


class MessageAdapter:
    """Its copies have their markers hidden, and then the markup that the template will not add."""

    def __init__(self, dialect: Dialect, disguise: Disguise) -> None:
        self._dialect = dialect
        self._disguise = disguise
        self._names: dict[str, str] = {}

    def adapt(self, messages: Sequence[Copy]) -> list[Copy]:
        asked = max((at for at, each in enumerate(messages) if each["role"] == "user"), default=0)
        copies = []
        for index, message in enumerate(messages):
            if message["role"] == "assistant":
                copies.append(self._assistant(message, is_current=index > asked))
            else:
                is_system = message["role"] in ("system", "developer")
                copies.append(self._disguise.hide(message, user_defined=not is_system))
        has_calls = any(message.get("tool_calls") for message in messages)
        return list(self._with_results(copies)) if has_calls else copies

    def _assistant(self, message: Copy, is_current: bool) -> Copy:
        """Thinking that the template has no place for is kept only in the turn under way."""
        dialect, hide = self._dialect, self._disguise.hide
        field, markers = dialect.thinking_field, dialect.format.thinking
        copy: Copy = hide({key: each for key, each in message.items() if key != "tool_calls"})
        thinking, answer, _ = thinking_and_answer(message, dialect)
        calls = hide(message.get("tool_calls") or [], user_defined=True)
        if field is None and not any(message.get(each) for each in THINKING_FIELDS):
            copy["content"] = hide(message["content"], spared=markers or ())
        elif field is None:
            if markers and is_current:
                copy["content"] = markers.opening + hide(thinking) + markers.closing + hide(answer)
        elif thinking or dialect.needs_thinking_field or answer != message["content"]:
            if calls and thinking and answer and not dialect.takes_text_with_thinking_and_calls:
                thinking, answer = f"{thinking}\n\n{answer}", ""
            copy |= {field: hide(thinking), "content": hide(answer)}
        return self._with_calls(copy, calls) if calls else copy

    def _with_calls(self, copy: Copy, calls: list[Copy]) -> Copy:
        dialect = self._dialect
        functions = [call["function"] for call in calls]
        self._names |= {call["id"]: call["function"]["name"] for call in calls if "id" in call}
        if not dialect.writes_calls:
            syntax = dialect.format_with_calls.calls
            assert syntax is not None
            written = syntax.write((each["name"], each["arguments"]) for each in functions)
            gap = "\n" * bool(copy["content"][-1:].strip())
            return copy | {"content": copy["content"] + gap + written}
        for call, function in zip(calls, functions, strict=True):
            if dialect.takes_arguments_as_text:
                function["arguments"] = json.dumps(function["arguments"], ensure_ascii=False)
            if dialect.needs_short_ids:
                call["id"] = short_id(call.get("id", ""))
        return copy | {"tool_calls": calls}

    def _with_results(self, copies: list[Copy]) -> Iterator[Copy]:
        for role, group in groupby(copies, key=lambda message: message["role"]):
            if role != "tool":
                yield from group
            elif self._dialect.shows_results:
                yield from map(self._result, group)
            else:
                results = (
                    f"<tool_response>\n{each['content']}\n</tool_response>" for each in group
                )
                yield {"role": "user", "content": "\n".join(results)}

    def _result(self, copy: Copy) -> Copy:
        id = str(copy.get("tool_call_id", ""))
        if id in self._names:
            copy.setdefault("name", self._names[id])
        return copy | {"tool_call_id": short_id(id)} if self._dialect.needs_short_ids else copy


def _checked(message: object, index: int) -> Copy:
    copy = dict(message) if isinstance(message, Mapping) else {}
    if copy.get("role") == "assistant" and (calls := copy.pop("tool_calls", None)):
        listed = calls if isinstance(calls, list | tuple) else [None]
        copy["tool_calls"] = [_checked_call(call, index) for call in listed]
        copy["content"] = copy.get("content") or ""
    if not all(isinstance(copy.get(key), str) for key in ("role", "content")):
        raise ValueError(f"message {index} needs a role and a content, as in {_EXAMPLE}")
    return copy


def _checked_call(call: object, index: int) -> Copy:
    copy = dict(call) if isinstance(call, Mapping) else {}
    function = copy.get("function", copy)
    has_name = isinstance(function, Mapping) and isinstance(function.get("name"), str)
    if not has_name or not isinstance(copy.get("id", ""), str):
        raise ValueError(
            f"the tool_calls of message {index} must be a list, like "
            '[{"id": "1", "function": {"name": "add", "arguments": "{}"}}]'
        )
    given = arguments = function.get("arguments") or {}
    try:
        arguments = json.loads(given) if isinstance(given, str) else given
    except (ValueError, RecursionError):
        arguments = None
    if not isinstance(arguments, Mapping):
        raise ValueError(
            f"a call in message {index} has the arguments {quoted(given)}; give a JSON object"
        )
    return {"type": "function"} | copy | {"function": {**function, "arguments": arguments}}


def _without_repeats(messages: list[Copy]) -> Iterator[Copy]:
    """A program may append a reply's message once for each of its calls, before the result."""
    calling, unanswered = None, 0
    for message in messages:
        if message["role"] == "tool":
            unanswered -= 1
        elif unanswered > 0 and message == calling:
            continue
        else:
            calling, unanswered = message, len(message.get("tool_calls") or ())
        yield message
