"""The requests of OpenAI's `/v1/responses`, with nothing stored between them."""

from collections.abc import Iterator
from typing import Any

from ..._content import Piece, content_of, picture_at, text_in
from ..._errors import quoted
from ..._openai.arguments import schema_in
from ..._openai.responses import Json
from ..requests import CompletionRequest, Served, chat_request, take_list, take_object
from .conversation import Conversation, function_tool, leave_out_hosted_tools, unsupported
from .response_events import ResponseWriter, ToolKind

NO_STORAGE = (
    "this server stores no responses; send store=false, and the whole conversation in input"
)
_NEED_STORAGE = ("store", "previous_response_id", "conversation", "background", "prompt")
_ROLES = {"user": "user", "assistant": "assistant", "system": "system", "developer": "system"}


def parse_response(fields: Json, served: Served) -> CompletionRequest:
    for name in _NEED_STORAGE:
        if fields.get(name):
            raise ValueError(f"{name} cannot be honoured: {NO_STORAGE}")
    asked = dict(fields)
    # These two change nothing: too long an input is always an error, and we run no tools.
    for name in ("truncation", "max_tool_calls"):
        fields.pop(name, None)
    messages = _messages(fields.pop("instructions", None), fields.pop("input", None))
    options, kinds = _tool_options(fields)
    if "max_output_tokens" in fields:
        options["max_tokens"] = fields.pop("max_output_tokens")
    top = fields.pop("top_logprobs", 0)
    if "message.output_text.logprobs" in take_list(fields, "include") or top:
        options["logprobs"] = top
    if (schema := schema_in(take_object(fields, "text").get("format"), "text.format")) is not None:
        options["json_schema"] = schema
    return chat_request(messages, options, fields, served, ResponseWriter(served, asked, kinds))


def _messages(instructions: object, items: object) -> list[Json]:
    conversation = Conversation()
    if instructions:
        conversation.add("system", _pieces(instructions, "instructions"))
    items = [{"role": "user", "content": items}] if isinstance(items, str) else items
    if not isinstance(items, list):
        raise ValueError("input must be a string, or a list of items")
    for index, item in enumerate(items):
        _add(conversation, item, f"input[{index}]")
    return conversation.messages()


def _add(conversation: Conversation, item: Any, where: str) -> None:
    match item:
        case {"role": str(role), "content": content} if role in _ROLES:
            conversation.add(_ROLES[role], _pieces(content, where))
        case {"type": "reasoning"}:
            thinking = item.get("content") or item.get("summary") or ""
            conversation.add_thinking(text_in(content_of(_pieces(thinking, where))))
        case {"type": "function_call", "call_id": str(id), "name": str(), "arguments": str(text)}:
            conversation.add_call(id, _full_name(item), text)
        case {"type": "custom_tool_call", "call_id": str(id), "name": str(), "input": str(text)}:
            conversation.add_call(id, _full_name(item), {"input": text})
        case {"type": "function_call_output" | "custom_tool_call_output", "call_id": str(id)}:
            conversation.add_result(id, _pieces(item.get("output"), where))
        case {"id": str()} if item.get("type") in (None, "item_reference"):
            raise ValueError(f"{where} refers to an earlier item, but {NO_STORAGE}")
        case _:
            raise unsupported(item, where)


def _pieces(content: Any, where: str) -> Iterator[Piece]:
    match content:
        case str(text) | {"text": str(text)} | {"type": "refusal", "refusal": str(text)}:
            yield text
        case {"type": "input_image"}:
            yield picture_at(content.get("image_url") or content.get("file_id"), where)
        case list():
            for part in content:
                yield from _pieces(part, f"a part of {where}")
        case _:
            raise unsupported(content, where)


def _full_name(named: Json) -> str:
    return f"{named['namespace']}.{named['name']}" if named.get("namespace") else named["name"]


def _as_function(name: str, custom_tool: Json) -> Json:
    """The function takes one string. A regular expression binds it, and a grammar is only shown."""
    text: Json = {"type": "string"}
    match custom_tool.get("format"):
        case {"syntax": "regex", "definition": str(pattern)}:
            text["pattern"] = f"^(?:{pattern})$"
        case {"definition": str(grammar)}:
            text["description"] = f"It must match this grammar:\n{grammar}"
    parameters = {"type": "object", "properties": {"input": text}, "required": ["input"]}
    return function_tool(name, custom_tool, parameters | {"additionalProperties": False})


def _tool_options(fields: Json) -> tuple[Json, dict[str, ToolKind]]:
    """Also returns what each function stands for, by the name that the model sees."""
    functions, hosted, kinds = [], [], {}

    def add(tool: Any, namespace: str | None) -> None:
        match tool:
            case {"type": "function" | "custom" as kind, "name": str(name)}:
                full = _full_name({"namespace": namespace, "name": name})
                kinds[full] = ToolKind(name, namespace, takes_text=kind == "custom")
                if kind == "custom":
                    functions.append(_as_function(full, tool))
                else:
                    functions.append(function_tool(full, tool, tool.get("parameters")))
            case {"type": "namespace", "name": str(name), "tools": list(members)}:
                for member in members:
                    add(member, name)
            case {"type": str(kind)} if kind not in ("function", "custom", "namespace"):
                hosted.append(kind)
            case _:
                raise ValueError(
                    'a tool must be like {"type": "function", "name": ..., "parameters": ...}, '
                    f"not {quoted(tool)}"
                )

    for tool in take_list(fields, "tools"):
        add(tool, None)
    leave_out_hosted_tools(hosted, has_others=bool(functions))
    choice: Any = fields.pop("tool_choice", None)
    match choice:
        case {"type": "function" | "custom", "name": str()}:
            choice = {"type": "function", "function": {"name": _full_name(choice)}}
        case {"type": "allowed_tools", "mode": mode, "tools": list(allowed)}:
            names = [
                _full_name(each) for each in allowed if isinstance(each, dict) and "name" in each
            ]
            functions = [each for each in functions if each["function"]["name"] in names]
            choice = mode
    return {"tools": functions, "tool_choice": choice}, kinds
