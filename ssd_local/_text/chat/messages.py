"""From the messages that a caller gives to those that one template takes."""

import json
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial
from itertools import groupby

from ..._content import checked_content, pieces_of
from ..._deadline import check_cancellation
from ..._errors import PromptTooLongError, quoted
from ..._limits import MOST_MESSAGES
from ..markers import Disguise
from .call_ids import new_id, short_id
from .dialect import THINKING_FIELDS, Dialect
from .reader import ReplyReader
from .template import Message
from .turns import Copy, in_users_name

_EXAMPLE = '{"role": "user", "content": "Hello"}'
_BROKEN_ARGUMENTS = "invalid_json"


def checked_messages(messages: object) -> list[Copy]:
    """Each has its content as a list of pieces, and calls' arguments as dicts or broken text."""
    if not isinstance(messages, list | tuple):
        kind = type(messages).__name__
        raise TypeError(f"a prompt is a str or a list of messages like {_EXAMPLE}, not a {kind}")
    if not messages:
        raise ValueError(f"the list of messages is empty; add one like {_EXAMPLE}")
    if len(messages) > MOST_MESSAGES:
        raise PromptTooLongError(
            f"There are {len(messages)} messages, and the limit is {MOST_MESSAGES}. Send fewer."
        )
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
        self._ids: set[str] = set()
        self._waiting: dict[str, deque[tuple[str, str]]] = {}
        """By the id that the caller gave, each unanswered call's id for the template, and name."""

    def adapt(self, messages: Sequence[Copy]) -> list[Copy]:
        asked = max((at for at, each in enumerate(messages) if each["role"] == "user"), default=0)
        copies = []
        for index, message in enumerate(messages):
            if message["role"] == "assistant":
                copies.append(self._assistant(message, is_current=index > asked))
            elif message["role"] == "tool":
                copies.append(self._result(self._disguise.hide(message, user_defined=True)))
            else:
                is_system = message["role"] in ("system", "developer")
                copies.append(self._disguise.hide(message, user_defined=not is_system))
        first_call = next((at for at, each in enumerate(messages) if each.get("tool_calls")), None)
        if first_call is None or self._dialect.shows_results:
            return copies
        return [*copies[:first_call], *_with_results_as_users(copies[first_call:])]

    def _assistant(self, message: Copy, is_current: bool) -> Copy:
        """Thinking that the template has no place for is kept only in the turn under way."""
        dialect, content = self._dialect, message["content"]
        field, markers = dialect.thinking_field, dialect.format.thinking
        # Text that only mentions a marker must not be taken for thinking, and cut.
        hide = partial(self._disguise.hide, also=dialect.thinking_markers)
        copy: Copy = hide({key: each for key, each in message.items() if key != "tool_calls"})
        thinking, answer, is_unfinished = thinking_and_answer(message, dialect)
        calls = hide(message.get("tool_calls") or [], user_defined=True)
        is_inline = not any(message.get(each) for each in THINKING_FIELDS)
        if is_inline and is_unfinished:
            thinking, answer = "", content
        if field is None and is_inline:
            start = content.rfind(answer) if answer in content else len(content)
            opening = self._disguise.hide(content[:start], spared=markers or ())
            copy["content"] = opening + hide(content[start:])
        elif field is None:
            if markers and is_current:
                copy["content"] = markers.opening + hide(thinking) + markers.closing + hide(answer)
        elif thinking or dialect.needs_thinking_field or answer != content:
            copy |= {field: hide(thinking), "content": hide(answer)}
        return self._with_calls(copy, calls) if calls else copy

    def _with_calls(self, copy: Copy, calls: list[Copy]) -> Copy:
        dialect = self._dialect
        functions = [call["function"] for call in calls]
        self._waiting |= {call.get("id", ""): deque() for call in calls}
        for call, function in zip(calls, functions, strict=True):
            id = self._id_for(given := call.get("id", ""))
            self._waiting[given].append((id, function["name"]))
            call.update({"id": id} if id else {})
            is_broken = isinstance(text := function["arguments"], str)
            if is_broken and not (dialect.writes_calls and dialect.takes_broken_arguments):
                function["arguments"] = {_BROKEN_ARGUMENTS: text}
        if not dialect.writes_calls:
            syntax = dialect.format_with_calls.calls
            assert syntax is not None
            written = syntax.write((each["name"], each["arguments"]) for each in functions)
            gap = "\n" * bool(copy["content"][-1:].strip())
            return copy | {"content": copy["content"] + gap + written}
        for function in functions:
            if dialect.takes_arguments_as_text and not isinstance(function["arguments"], str):
                function["arguments"] = json.dumps(function["arguments"], ensure_ascii=False)
        return copy | {"tool_calls": calls}

    def _result(self, copy: Copy) -> Copy:
        id = str(copy.get("tool_call_id", ""))
        if waiting := self._waiting.get(id):
            id, name = waiting.popleft()
            copy.setdefault("name", name)
        else:
            id = self._id_for(id)
        return copy | {"tool_call_id": id} if id else copy

    def _id_for(self, given: str) -> str:
        id = short_id(given) if self._dialect.needs_short_ids else given
        if (not id or id in self._ids) and self._dialect.needs_unique_ids:
            id = new_id(len(self._ids))
        self._ids.add(id)
        return id


def _with_results_as_users(copies: list[Copy]) -> Iterator[Copy]:
    for role, group in groupby(copies, key=lambda message: message["role"]):
        if role == "tool":
            results = (in_users_name(each)["content"] for each in group)
            yield {"role": "user", "content": "\n".join(results)}
        else:
            yield from group


def _checked(message: object, index: int) -> Copy:
    check_cancellation()
    copy = dict(message) if isinstance(message, Mapping) else {}
    if copy.get("role") == "assistant" and (calls := copy.pop("tool_calls", None)):
        listed = calls if isinstance(calls, list | tuple) else [None]
        copy["tool_calls"] = [_checked_call(call, index) for call in listed]
    if copy.get("role") == "assistant" and any(map(copy.get, ("tool_calls", *THINKING_FIELDS))):
        copy["content"] = copy.get("content") or ""
    role, content = copy.get("role"), copy.get("content")
    if not isinstance(role, str) or not isinstance(content, str | list | tuple):
        raise ValueError(f"message {index} needs a role and a content, as in {_EXAMPLE}")
    if isinstance(content, str):
        return copy | {"content": [content]}
    return copy | {"content": [*pieces_of(checked_content(content, role, f"message {index}"))]}


def _checked_call(call: object, index: int) -> Copy:
    copy = dict(call) if isinstance(call, Mapping) else {}
    function = copy.get("function", copy)
    has_name = isinstance(function, Mapping) and isinstance(function.get("name"), str)
    if not has_name or not isinstance(copy.get("id", ""), str):
        raise ValueError(
            f"the tool_calls of message {index} must be a list, like "
            '[{"id": "1", "function": {"name": "add", "arguments": "{}"}}]'
        )
    arguments = function.get("arguments") or {}
    if isinstance(arguments, str):  # It stays text if it is no object, as when a reply was cut off.
        with suppress(ValueError, RecursionError):
            if isinstance(parsed := json.loads(arguments), dict | None):
                arguments = parsed or {}
    elif not isinstance(arguments, Mapping):
        raise ValueError(
            f"a call in message {index} has the arguments {quoted(arguments)}; give a JSON object"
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
