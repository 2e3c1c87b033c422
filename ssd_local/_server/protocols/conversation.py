"""Gathers a protocol's blocks or items into chat messages."""

import logging
from collections.abc import Iterable
from typing import Any

from ..._content import Content, Piece, content_of, pieces_of
from ..._errors import quoted
from ..._openai.responses import Json

logger = logging.getLogger("ssd_local")


class Conversation:
    """What one speaker says in a row becomes one message."""

    def __init__(self) -> None:
        self._messages: list[Json] = []

    def add(self, role: str, pieces: Iterable[Piece]) -> None:
        self._turn_of(role)["content"] += pieces_of(content_of(pieces))

    def add_thinking(self, text: str) -> None:
        self._turn_of("assistant")["reasoning_content"].append(text)

    def add_call(self, id: str, name: str, arguments: str | Json) -> None:
        call = {"id": id, "type": "function", "function": {"name": name, "arguments": arguments}}
        self._turn_of("assistant").setdefault("tool_calls", []).append(call)

    def add_result(self, id: str, pieces: Iterable[Piece]) -> None:
        content = [*pieces_of(content_of(pieces))]
        self._messages.append({"role": "tool", "tool_call_id": id, "content": content})

    def messages(self) -> list[Json]:
        messages = []
        for message in self._messages:
            texts = {"content": _joined(message["content"])}
            if thinking := _joined(message.pop("reasoning_content", [])):
                texts["reasoning_content"] = thinking
            messages.append(message | texts)
        return messages

    def _turn_of(self, role: str) -> Json:
        if not self._messages or self._messages[-1]["role"] != role:
            self._messages.append({"role": role, "content": [], "reasoning_content": []})
        return self._messages[-1]


def function_tool(name: str, tool: Json, parameters: object) -> Json:
    given = {key: tool.get(key) for key in ("description", "strict")}
    return {"type": "function", "function": {"name": name, **given, "parameters": parameters}}


def leave_out_hosted_tools(kinds: list[str], has_others: bool) -> None:
    """Agents offer a web search beside their own tools, and work without it."""
    if kinds and not has_others:
        raise ValueError(f"tools of the type {quoted(kinds[0])} are not supported; offer functions")
    if kinds:
        logger.warning("Tools that only the API's maker can run are not offered to the model.")


def unsupported(part: Any, where: str) -> ValueError:
    if not isinstance(part, dict):
        return ValueError(f"{where} must be text or an object, not {quoted(part)}")
    return ValueError(
        f"{where} has the type {quoted(part.get('type'))}, and is incomplete or not supported; "
        "send text, pictures, thinking, and the calls and results of functions"
    )


def _joined(pieces: list[Piece]) -> Content:
    return content_of(filter(None, pieces), "\n\n")
