"""Each client has its own field for thinking."""

from typing import Any

from .._errors import quoted

FIELDS = ("reasoning", "thinking", "enable_thinking", "think", "reasoning_effort")
_BUDGETS = (
    "reasoning_budget",
    "reasoning_budget_tokens",
    "thinking_budget_tokens",
    "thinking_token_budget",
)
_FORMATS = {"none": "inline", "auto": "separate", "deepseek": "separate"}  # llama-server's


def take_thinking_options(fields: dict[str, Any]) -> dict[str, Any]:
    """Removes those fields, and gives the engine's options for them. Raises `ValueError`."""
    options: dict[str, Any] = {}
    given = {name: fields.pop(name) for name in (*FIELDS, *_BUDGETS) if name in fields}
    for name, value in given.items():
        for option, meant in (_meaning(name, value) | _budget(name, value)).items():
            if options.setdefault(option, meant) != meant:
                raise ValueError(f"{' and '.join(given)} contradict each other; give only one")
    if "reasoning_format" in fields:
        if (format := str(fields.pop("reasoning_format"))) not in _FORMATS:
            raise ValueError(f"reasoning_format must be one of {', '.join(_FORMATS)}")
        options.setdefault("reasoning", _FORMATS[format])
    return options


def _budget(name: str, value: object) -> dict[str, Any]:
    match value:
        case _ if name in _BUDGETS:
            budget = value
        case {"budget_tokens": budget} | {"max_tokens": budget}:  # Anthropic's and OpenRouter's
            pass
        case _:
            return {}
    return {"reasoning_budget": None if budget == -1 else budget}


def _meaning(name: str, value: object) -> dict[str, Any]:
    match value:
        case _ if name in _BUDGETS:
            return {}
        case bool():
            return {"think": value}
        case "separate" | "inline" if name == "reasoning":
            return {"reasoning": value}
        case str(effort) | {"effort": str(effort)}:
            return {"reasoning_effort": effort}
        case {"enabled": bool(think)}:
            return {"think": think}
        case {"type": "enabled" | "disabled" as kind}:
            return {"think": kind == "enabled"}
        case dict():  # it leaves the choice to the model
            return {}
    raise ValueError(f"{name} must be true, false or an effort such as 'low', not {quoted(value)}")
