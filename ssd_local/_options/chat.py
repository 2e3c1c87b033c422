"""The options of a reply to messages."""

import json
import re
from typing import Any, Literal

from .._errors import quoted
from .._limits import MOST_TOOL_CHARACTERS, MOST_TOOLS
from .._unicode import well_formed
from .declaration import Flag, Options, Parser, option
from .kinds import Count

Reasoning = Literal["separate", "inline"]
Effort = Literal["none", "minimal", "low", "medium", "high", "xhigh", "max"]
ToolChoice = Literal["auto", "required", "none"]

TOOL_NAME_CHARACTER = r"[\w./:-]"
_NAME = re.compile(TOOL_NAME_CHARACTER + "{1,128}")
_A_TOOL = '{"type": "function", "function": {"name": ..., "parameters": ...}}'


def _tools(_: str, given: object) -> list[dict[str, Any]] | None:
    if not isinstance(given, list | tuple):
        raise ValueError(f"tools must be a list, like [{_A_TOOL}]")
    if len(given) > MOST_TOOLS:
        raise ValueError(f"there are {len(given)} tools, and the limit is {MOST_TOOLS}; give fewer")
    try:
        text = json.dumps(given, ensure_ascii=False, allow_nan=False, default=dict)
    except (TypeError, ValueError, RecursionError) as error:
        raise ValueError(f"tools cannot be written as JSON: {error}") from None
    if len(text) > MOST_TOOL_CHARACTERS:
        raise ValueError(f"tools have over {MOST_TOOL_CHARACTERS} characters; give fewer")
    tools = [_tool(tool, index) for index, tool in enumerate(json.loads(well_formed(text)))]
    names = [tool["function"]["name"] for tool in tools]
    if twice := [name for name in names if names.count(name) > 1]:
        raise ValueError(f"two tools are called {twice[0]}; rename one")
    return tools or None


def _tool(given: object, index: int) -> dict[str, Any]:
    match given:
        case {"type": "function", "function": {"name": str(name)} as function}:
            own = {key: value for key, value in function.items() if value is not None}
        case _:
            raise ValueError(f"tools[{index}] must be a function, like {_A_TOOL}")
    if not _NAME.fullmatch(name):
        raise ValueError(
            f"tools[{index}] is called {quoted(name)}; use up to 128 letters, digits and _ - . / :"
        )
    if not isinstance(own.setdefault("description", ""), str):
        raise ValueError(f"the description of the tool {name} must be a string")
    own["parameters"] = own.get("parameters") or {"type": "object", "properties": {}}
    if not isinstance(own["parameters"], dict):
        raise ValueError(f"the parameters of the tool {name} must be a JSON schema, as a dict")
    return {"type": "function", "function": own}


def _tool_choice(_: str, given: object) -> object:
    match given:
        case "auto" | "required" | "none":
            return given
        case {"type": "function", "function": {"name": str(name)}}:
            return {"type": "function", "function": {"name": name}}
    raise ValueError(
        "tool_choice must be 'auto', 'required', 'none', or "
        f'{{"type": "function", "function": {{"name": ...}}}}, not {quoted(given)}'
    )


class Chat(Options):
    tools: list[dict[str, Any]] | None = option(
        None,
        "Functions that the model may call, in OpenAI's shape.",
        flag=None,
        parser=Parser(_tools, "a list"),
    )
    tool_choice: ToolChoice | dict[str, Any] = option(
        "auto",
        "Whether it must call a tool, or a certain one.",
        flag=None,
        parser=Parser(_tool_choice, "'auto', 'required', 'none' or a dict"),
    )
    parallel_tool_calls: bool = option(True, "A reply may have several calls.", flag=None)
    think: bool | None = option(
        None,
        "Turn thinking on or off, for a model that can think.",
        "the template's",
        Flag(long="--think/--no-think"),
    )
    reasoning: Reasoning = option(
        "separate",
        "Take the thinking out of the text, so that a schema binds only the answer, or not.",
    )
    reasoning_effort: Effort | None = option(
        None,
        "How much to think, if the template asks. Otherwise it only turns thinking on or off.",
        "the template's",
    )
    reasoning_budget: Count | None = option(
        None, "Most tokens of thinking; it is then closed.", "no limit"
    )
    continue_final_message: bool = option(
        False, "The last message is the assistant's, and the reply goes on from its end.", flag=None
    )

    @property
    def thinks(self) -> bool | None:
        """`None` leaves it to the template."""
        return self.think if self.reasoning_effort is None else self.reasoning_effort != "none"

    @property
    def separates(self) -> bool:
        return self.reasoning == "separate"

    @property
    def named_tool(self) -> str | None:
        return self.tool_choice["function"]["name"] if isinstance(self.tool_choice, dict) else None

    def _check_together(self) -> None:
        if self.think not in (None, self.thinks):
            raise ValueError("think contradicts reasoning_effort; give only one")
        names = [tool["function"]["name"] for tool in self.tools or ()]
        if self.tool_choice == "required" and not names:
            raise ValueError("tool_choice is 'required', but there are no tools; give some")
        if self.named_tool not in (None, *names):
            raise ValueError(f"tool_choice names {quoted(self.named_tool)}, which is not a tool")
