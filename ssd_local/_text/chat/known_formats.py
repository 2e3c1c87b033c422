"""What templates cannot tell, because they do not write it, or not as the model does."""

from collections.abc import Callable
from dataclasses import replace

from .arguments import JsonArguments, PythonArguments
from .markup import ID, INDEX, NAME
from .reply_format import CallSyntax, ReplyFormat, Section

_JSON_HEAD = f'{{"name": "{NAME}", "arguments": '
_PYTHON_TAG = "<|python_tag|>"

HERMES = CallSyntax(
    ("",), (f"<tool_call>\n{_JSON_HEAD}",), JsonArguments(), ("}\n</tool_call>",), "\n"
)
"""Also the convention for a model whose template knows nothing of tools."""

_UNWRITTEN_CALLS = {
    "<|tool_call|>": CallSyntax(  # Granite 3
        ("<|tool_call|>[",), (_JSON_HEAD,), JsonArguments(), ("}",), ", ", "]"
    ),
    "List of tools: ": CallSyntax(  # LFM2
        ("<|tool_call_start|>[",), (NAME,), PythonArguments(), ("",), ", ", "]<|tool_call_end|>"
    ),
}
_THINKING = (
    Section("[THINK]", "[/THINK]"),
    Section("<|channel>thought\n", "\n<channel|>"),
    Section("<|START_THINKING|>", "<|END_THINKING|>"),
    Section("<think>\n", "\n</think>\n\n"),
)
CUT_AT = ("<think>", "</think>", "<|channel>", "<channel|>", "[BEGIN FINAL RESPONSE]")
"""Templates take what these mark for thinking, whatever their own markers are."""
_NEXT_MESSAGE = "<|end|><|start|>assistant"
_KINDS = (" json", " <|constrain|>json", "<|constrain|>json", " <|constrain|> json", "")
_HARMONY_HEADS = tuple(
    head
    for channel in ("<|channel|>commentary", "<|channel|>analysis")
    for kind in _KINDS
    for head in (
        f" to=functions.{NAME}{channel}{kind}<|message|>",
        f"{channel} to=functions.{NAME}{kind}<|message|>",
    )
)


def unwritten_calls(source: str) -> CallSyntax:
    return next((calls for mark, calls in _UNWRITTEN_CALLS.items() if mark in source), HERMES)


def usual_thinking(is_known: Callable[[str], bool]) -> Section | None:
    return next((each for each in _THINKING if is_known(each.closing.strip())), None)


def with_variants(learnt: ReplyFormat) -> ReplyFormat:
    """Adds the other spellings that these models are known to write."""
    if (calls := learnt.calls) is None:
        return learnt
    head, tail = calls.heads[0], calls.tails[0]
    if head.startswith(" to=functions."):
        return replace(
            learnt,
            answer=learnt.answer._replace(closing=_NEXT_MESSAGE),
            asides=("<|channel|>commentary<|message|>",),
            calls=replace(calls, heads=_HARMONY_HEADS),
        )
    heads = [head, head.replace(f"[CALL_ID]{ID}", "")]  # Mistral
    tails = [tail, tail.replace(f', "id": "{ID}"', "")]
    openings = list(calls.openings)
    if head == _JSON_HEAD.replace("arguments", "parameters"):  # Llama 3
        openings.append(_PYTHON_TAG)
        heads += [_JSON_HEAD, '{"type": "function", ' + head[1:]]
    if "<tool_call>\n<function=" in head:  # Qwen3-Coder
        heads.append(head.replace("<tool_call>\n", ""))
    heads.append(head.removeprefix("<|message_model|>"))  # Inkling's prompt may end with that
    if f"functions.{NAME}:{INDEX}" in head:  # Kimi K2
        heads.append(head.replace("functions.", ""))
    openings, heads, tails = (list(dict.fromkeys(each)) for each in (openings, heads, tails))
    return replace(
        learnt, calls=replace(calls, openings=(*openings,), heads=(*heads,), tails=(*tails,))
    )
