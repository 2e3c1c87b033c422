"""The tools that a model is offered."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from ..._deadline import Deadline
from ..._limits import MOST_SCHEMA_SECONDS
from ..._options import Chat
from ..grammar.schema import Schema
from .reply_format import CallSyntax

_INSTRUCTIONS = """\
You can call these tools:

{tools}

To call one, write this, with the tool's own name and arguments:
{example}
You will then be sent its result. If you need no tool, answer as usual."""


@dataclass(frozen=True)
class Toolbox:
    definitions: list[dict[str, Any]]
    """For the template."""
    schemas: Mapping[str, Schema]
    """Of the arguments of those that may be called, by name."""
    required: bool
    parallel: bool

    @classmethod
    def of(cls, chat: Chat) -> "Toolbox | None":
        if not chat.tools or chat.tool_choice == "none":
            return None
        named = chat.named_tool
        every = _schemas(json.dumps([tool["function"] for tool in chat.tools]))
        schemas = {name: schema for name, schema in every.items() if named in (None, name)}
        parallel = chat.parallel_tool_calls and not named
        return cls(chat.tools, schemas, chat.tool_choice != "auto", parallel)

    def is_strict(self, name: str) -> bool:
        """A tool is strict unless its caller has said that it is not."""
        functions = (tool["function"] for tool in self.definitions)
        return not any(each["name"] == name and each.get("strict") is False for each in functions)


def instructions(definitions: list[dict[str, Any]], calls: CallSyntax) -> str:
    """For a template that has no place for tools."""
    tools = "\n".join(json.dumps(tool["function"], ensure_ascii=False) for tool in definitions)
    return _INSTRUCTIONS.format(tools=tools, example=calls.write([("NAME", {"KEY": "VALUE"})]))


@lru_cache(maxsize=4)
def _schemas(functions: str) -> Mapping[str, Schema]:
    """A client tends to send the same tools with every request."""
    deadline = Deadline(
        MOST_SCHEMA_SECONDS, lambda: ValueError("tools are too complex; give fewer")
    )
    schemas = {}
    for function in json.loads(functions):
        deadline.check()
        schemas[function["name"]] = _schema(function["name"], function["parameters"])
    return schemas


def _schema(name: str, given: dict[str, Any]) -> Schema:
    if given.get("properties") == {} and "patternProperties" not in given:
        given.setdefault("additionalProperties", False)  # it takes no arguments
    what = f"the field parameters of the tool {name}"
    schema = Schema(json.dumps({"type": "object"} | given), what)
    if {shape.kind for shape in schema.root.shapes} != {"object"}:
        raise ValueError(f'{what} must describe an object; give it "type": "object"')
    return schema
