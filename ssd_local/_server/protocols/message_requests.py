"""The requests of Anthropic's `/v1/messages`."""

from typing import Any

from ..._errors import quoted
from ..._openai.responses import Json
from ..requests import CompletionRequest, Served, chat_request, take_list, take_object, take_switch
from .conversation import Conversation, function_tool, leave_out_hosted_tools, unsupported
from .message_events import MessageWriter

_CHOICES = {"auto": "auto", "any": "required", "none": "none"}
# Claude Code's first block is meant for the API. It varies, so nothing after it would stay cached.
_ATTRIBUTION = "x-anthropic-billing-header:"


def parse_message(fields: Json, served: Served) -> CompletionRequest:
    if "max_tokens" not in fields:
        raise ValueError("max_tokens is required")
    return parse_prompt(fields, served)


def parse_prompt(fields: Json, served: Served) -> CompletionRequest:
    messages = _messages(fields.pop("system", []), take_list(fields, "messages"))
    if messages and messages[-1]["role"] == "assistant" and "tool_calls" not in messages[-1]:
        fields.setdefault("continue_final_message", True)
    fields["messages"] = messages
    if "stop_sequences" in fields:
        fields["stop"] = take_list(fields, "stop_sequences")
    _translate_tools(fields)

    output = take_object(fields, "output_config")
    if format := output.get("format") or fields.pop("output_format", None):
        fields["response_format"] = {"type": "json_schema", "json_schema": format}
    match fields.get("thinking"):
        case {"type": "enabled" | "adaptive"} if output.get("effort"):
            fields["reasoning_effort"] = output["effort"]
    return chat_request(fields, served, MessageWriter(served))


def _messages(system: object, messages: list[Any]) -> list[Json]:
    conversation = Conversation()
    for block in _blocks(system):
        if (text := _text(block, "system")) and not text.startswith(_ATTRIBUTION):
            conversation.add_text("system", text)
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
            pass  # only the model that wrote it can read it
        case {"type": "tool_use", "id": str(id), "name": str(name), "input": dict(arguments)}:
            conversation.add_call(id, name, arguments)
        case {"type": "tool_result", "tool_use_id": str(id)}:
            text = "\n".join(_text(part, where) for part in _blocks(block.get("content") or []))
            conversation.add_result(id, f"Error: {text}" if block.get("is_error") else text)
        case _:
            conversation.add_text(role, _text(block, where))


def _blocks(content: object) -> list[Any]:
    return content if isinstance(content, list) else [content]


def _text(block: Any, where: str) -> str:
    match block:
        case (
            str(text)
            | {"type": "text", "text": str(text)}
            | {"type": "document", "source": {"type": "text", "data": str(text)}}
        ):
            return text
    raise unsupported(block, where)


def _translate_tools(fields: Json) -> None:
    functions, hosted = [], []
    for tool in take_list(fields, "tools"):
        match tool:
            case {"name": str(name), "input_schema": schema}:
                functions.append(function_tool(name, tool, schema))
            case {"type": str(kind)} if kind != "custom":
                hosted.append(kind)
            case _:
                raise ValueError(f"a tool needs a name and an input_schema; one is {quoted(tool)}")
    leave_out_hosted_tools(hosted, has_others=bool(functions))
    if functions:
        fields["tools"] = functions

    choice = take_object(fields, "tool_choice")
    if take_switch(choice, "disable_parallel_tool_use"):
        fields["parallel_tool_calls"] = False
    match choice:
        case {"type": "tool", "name": name}:
            fields["tool_choice"] = {"type": "function", "function": {"name": name}}
        case {"type": str(kind)} if kind in _CHOICES:
            fields["tool_choice"] = _CHOICES[kind]
        case _ if choice:
            raise ValueError("the type of tool_choice must be auto, any, none, or tool with a name")
