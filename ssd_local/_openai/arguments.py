"""From the arguments of OpenAI's API to an engine's prompt and options. Raises `ValueError`."""

import secrets
from collections.abc import Mapping
from typing import Any

from .._content import checked_content
from .._errors import quoted
from .neutral import UNSUPPORTED, require_neutral

_ROLES = {role: role for role in ("system", "user", "assistant", "tool")} | {"developer": "system"}
_FRESH_SEEDS = (-1, 2**32 - 1)  # Both mean a fresh seed in llama.cpp.


def engine_options(arguments: Mapping[str, Any]) -> dict[str, Any]:
    """Names that mean nothing here are passed on, for the engine to take or refuse."""
    options = {name: value for name, value in arguments.items() if value is not None}
    for name in sorted(options.keys() & UNSUPPORTED):
        require_neutral(name, options.pop(name))

    if _is_integer(options.get("max_tokens")) and options["max_tokens"] <= 0:
        options["max_tokens"] = None
    if _is_integer(options.get("top_k")):
        options["top_k"] = max(0, options["top_k"])
    if _is_integer(seed := options.get("seed")):
        options["seed"] = secrets.randbits(32) if seed in _FRESH_SEEDS else options["seed"] % 2**64
    if isinstance(stop := options.get("stop"), str | list):
        options["stop"] = [
            each for each in ([stop] if isinstance(stop, str) else stop) if each != ""
        ]
    match options.get("tool_choice"):
        case {"type": "allowed_tools", "allowed_tools": {"mode": mode, "tools": list(allowed)}}:
            options |= {"tool_choice": mode, "tools": _allowed(options.get("tools"), allowed)}
    if (schema := schema_in(options.pop("response_format", None), "response_format")) is not None:
        if "json_schema" in options or "grammar" in options:
            raise ValueError("response_format and a grammar both constrain the reply; give one")
        options["json_schema"] = schema
    return options


def chat_logprobs(logprobs: object, top_logprobs: Any) -> Any:
    """Turns a chat's two fields into the engine's one `logprobs` option."""
    if not isinstance(logprobs, bool | None):
        raise ValueError("logprobs must be true or false in a chat; the count is top_logprobs")
    if top_logprobs and not logprobs:
        raise ValueError("top_logprobs needs logprobs to be true")
    return (top_logprobs or 0) if logprobs else None


def check_text_completion(echo: object, prompt: object, options: Mapping[str, Any]) -> None:
    if echo and (options.get("logprobs") is not None or not isinstance(prompt, str)):
        raise ValueError("echo is not supported with logprobs, or with token ids; leave it out")
    if options.get("reasoning") == "separate":
        raise ValueError(
            "a text completion has no field for thinking; leave reasoning out, or use a chat"
        )


def plain_messages(messages: object) -> list[dict[str, Any]]:
    """Gives each message a role that templates know, and one string as its content if it can."""
    if not isinstance(messages, list | tuple):
        raise ValueError('messages must be a list, like [{"role": "user", "content": "Hello"}]')
    return [_plain(message, f"messages[{index}]") for index, message in enumerate(messages)]


def _plain(message: object, where: str) -> dict[str, Any]:
    if not isinstance(message, Mapping) or not isinstance(role := message.get("role"), str):
        raise ValueError(f"{where} needs a role: {', '.join(_ROLES)}")
    if role not in _ROLES:
        raise ValueError(f"{where} has the role {role!r}; only {', '.join(_ROLES)} are supported")
    for name in ("function_call", "audio"):
        if message.get(name):
            raise ValueError(f"{where} has {name}, which is not supported; leave it out")
    content = message.get("content")
    if isinstance(content, list):
        content = checked_content(content, role, where)
    elif not isinstance(content, str | None):
        raise ValueError(f"the content of {where} must be a string or a list of parts")
    given = {name: value for name, value in message.items() if value is not None}
    return {**given, "role": _ROLES[role], "content": content or ""}


def _allowed(tools: object, allowed: list[object]) -> list[object]:
    def name_of(tool: object) -> str:
        match tool:
            case {"function": {"name": str(name)}}:
                return name
        raise ValueError(f"with allowed_tools, each tool must be a function, not {quoted(tool)}")

    offered = tools if isinstance(tools, list | tuple) else []
    names = set(map(name_of, allowed))
    if unknown := names - set(map(name_of, offered)):
        raise ValueError(f"allowed_tools names {quoted(min(unknown))}, which is not a tool")
    return [tool for tool in offered if name_of(tool) in names]


def schema_in(format: object, field: str) -> object:
    """Reads a reply's format as any of the protocols writes it. Plain text has no schema."""
    match format:
        case None | {"type": "text"}:
            return None
        case {"type": "json_schema", "json_schema": {"schema": schema}} | {
            "type": "json_schema",
            "schema": schema,
        } if schema is not None:
            return schema
        case {"type": "json_object", **others}:
            return others.get("schema") or {"type": "object"}
    raise ValueError(f"the type of {field} must be text, json_object, or json_schema with a schema")


def _is_integer(value: object) -> bool:
    return isinstance(value, int) and not isinstance(value, bool)
