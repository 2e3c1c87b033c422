"""The requests of Anthropic's `/v1/messages`."""

from collections.abc import Iterator
from typing import Any

from ..._content import Piece, content_of, picture_at, pieces_of
from ..._errors import quoted
from ..._openai.arguments import schema_in
from ..._openai.responses import Json
from ..requests import CompletionRequest, Served, chat_request, take_list, take_object, take_switch
from .conversation import Conversation, function_tool, leave_out_hosted_tools, unsupported
from .message_events import MessageWriter

_CHOICES = {"auto": "auto", "any": "required", "none": "none"}
_STATUSES = {"completed": "", "failed": "Error: ", "running": "Still running: "}
# Claude Code's first block is meant for the API. It varies, so nothing after it would stay cached.
_ATTRIBUTION = "x-anthropic-billing-header:"


def parse_message(fields: Json, served: Served) -> CompletionRequest:
    if "max_tokens" not in fields:
        raise ValueError("max_tokens is required")
    return parse_prompt(fields, served)


def parse_prompt(fields: Json, served: Served) -> CompletionRequest:
    turns = take_list(fields, "messages")
    messages = _messages(fields.pop("system", []), turns)
    options = _tool_options(fields, set(_tools_in(turns)))
    if messages and messages[-1]["role"] == "assistant" and "tool_calls" not in messages[-1]:
        options["continue_final_message"] = fields.pop("continue_final_message", True)
    if "stop_sequences" in fields:
        options["stop"] = take_list(fields, "stop_sequences")

    output = take_object(fields, "output_config")
    if format := output.get("format") or fields.pop("output_format", None):
        options["json_schema"] = schema_in(format, "output_config.format")
    match fields.get("thinking"):
        case {"type": "enabled" | "adaptive"} if output.get("effort"):
            options["reasoning_effort"] = output["effort"]
    return chat_request(messages, options, fields, served, MessageWriter(served))


def _messages(system: object, messages: list[Any]) -> list[Json]:
    conversation = Conversation()
    for block in _blocks(system):
        pieces = list(_pieces(block, "system"))
        if any(pieces) and not str(pieces[0]).startswith(_ATTRIBUTION):
            conversation.add("system", pieces)
    for index, message in enumerate(messages):
        match message:
            case {"role": "user" | "assistant" | "system" as role, "content": content}:
                for block in _blocks(content):
                    _add(conversation, role, block, f"a block of messages[{index}]")
            case _:
                raise ValueError(f"messages[{index}] needs a content and a role: user or assistant")
    return conversation.messages()


def _add(conversation: Conversation, role: str, block: Any, where: str) -> None:
    match block:
        case {"type": "thinking", "thinking": str(text)}:
            conversation.add_thinking(text)
        case {"type": "redacted_thinking"}:
            pass  # Only the model that wrote it can read it.
        case {"type": "tool_use", "id": str(id), "name": str(name), "input": dict(arguments)}:
            conversation.add_call(id, name, arguments)
        case {"type": "tool_result", "tool_use_id": str(id)}:
            first, *rest = pieces_of(content_of(_pieces_in(block.get("content") or [], where)))
            status = "failed" if block.get("is_error") else block.get("status") or "completed"
            if not isinstance(status, str) or status not in _STATUSES:
                raise ValueError(f"the status of {where} must be one of {', '.join(_STATUSES)}")
            label = _STATUSES[status]
            opening = [label + first] if isinstance(first, str) else [label, first]
            conversation.add_result(id, [*opening, *rest])
        case _:
            conversation.add(role, _pieces(block, where))


def _blocks(content: object) -> list[Any]:
    return content if isinstance(content, list) else [content]


def _pieces_in(content: object, where: str) -> Iterator[Piece]:
    for block in _blocks(content):
        yield from _pieces(block, where)


def _pieces(block: Any, where: str) -> Iterator[Piece]:
    match block:
        case str(text) | {"type": "text", "text": str(text)}:
            yield text
        case {"type": "image", "source": {"type": "base64", "data": str(data)}}:
            yield picture_at(f"data:;base64,{data}", where)
        case {"type": "image", "source": {"url": address} | {"file_id": address}}:
            yield picture_at(address, where)
        case {"type": "tool_reference", "tool_name": str(name)}:
            yield f"The tool {name} can now be called."
        case (
            {"type": "document", "source": {"type": "text", "data": str() as content}}
            | {"type": "document", "source": {"type": "content", "content": content}}
            | {"type": "search_result", "content": content}
        ):
            about = (block.get(name) for name in ("title", "source", "context"))
            yield from (each for each in about if isinstance(each, str))
            yield from _pieces_in(content, where)
        case _:
            raise unsupported(block, where)


def _tools_in(blocks: list[Any]) -> Iterator[str]:
    """The names of those that the conversation has called, or has found by a search."""
    for block in blocks:
        match block:
            case {"tool_name": str(name)} | {"type": "tool_use", "name": str(name)}:
                yield name
            case {"content": list(inner)}:
                yield from _tools_in(inner)


def _tool_options(fields: Json, loaded: set[str]) -> Json:
    functions, hosted = [], []
    tools, choice = take_list(fields, "tools"), take_object(fields, "tool_choice")
    # A deferred tool waits to be found, unless the search is one that only Anthropic can run.
    kinds = (str(tool.get("type")) for tool in tools if isinstance(tool, dict))
    defers = not any(kind.startswith("tool_search") for kind in kinds)
    for tool in tools:
        match tool:
            case {"name": str(name), "input_schema": schema}:
                is_loaded = name in loaded or name == choice.get("name")
                if is_loaded or not (defers and tool.get("defer_loading")):
                    functions.append(function_tool(name, tool, schema))
            case {"type": str(kind)} if kind != "custom":
                hosted.append(kind)
            case _:
                raise ValueError(f"a tool needs a name and an input_schema; one is {quoted(tool)}")
    leave_out_hosted_tools(hosted, has_others=bool(functions))

    options: Json = {"tools": functions}
    if take_switch(choice, "disable_parallel_tool_use"):
        options["parallel_tool_calls"] = False
    match choice:
        case {"type": "tool", "name": name}:
            options["tool_choice"] = {"type": "function", "function": {"name": name}}
        case {"type": str(kind)} if kind in _CHOICES:
            options["tool_choice"] = _CHOICES[kind]
        case _ if choice:
            raise ValueError("the type of tool_choice must be auto, any, none, or tool with a name")
    return options
