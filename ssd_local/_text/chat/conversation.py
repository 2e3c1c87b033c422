"""From messages and the options of a chat to the text of a prompt."""

from collections.abc import Mapping, Sequence
from itertools import takewhile
from typing import Any

from ..._errors import PromptError, quoted
from ..._options import Chat
from ..markers import Disguise
from .dialect import Dialect
from .messages import MessageAdapter, thinking_and_answer
from .reader import Place
from .reply_format import Section
from .template import OUR_VARIABLES
from .tools import Toolbox, instructions
from .turns import Copy, arranged

_MARK = "Q7f3e9a1cQ"  # no text has it by chance


def template_variables(dialect: Dialect, options: object, chat: Chat) -> dict[str, Any]:
    if not isinstance(options, Mapping):
        raise ValueError(f"template_options must be a dict, not {quoted(options)}")
    for name in options:
        if name in OUR_VARIABLES or name not in dialect.template.words:
            raise ValueError(f"the chat template has no option {quoted(name)}; leave it out")
    ours = {} if chat.thinks is None else dict(dialect.switched(chat.thinks))
    if chat.thinks and chat.reasoning_effort and "reasoning_effort" in dialect.template.words:
        ours["reasoning_effort"] = chat.reasoning_effort
    for name in ours.keys() & options.keys():
        if ours[name] != options[name]:
            raise ValueError(f"think contradicts the template option {name}; give only one")
    return ours | dict(options)


def render(
    dialect: Dialect,
    disguise: Disguise,
    messages: Sequence[Copy],
    variables: Mapping[str, Any],
    chat: Chat,
    tools: Toolbox | None,
) -> tuple[str, Place]:
    """The prompt, with its markers hidden, and where it leaves the model."""
    variables, thinking = disguise.hide(variables), dialect.format.thinking
    unfinished_thought = None
    if chat.continue_final_message:
        if messages[-1]["role"] != "assistant" or messages[-1].get("tool_calls"):
            raise ValueError(
                "continue_final_message needs a last message by the assistant, with no tool_calls"
            )
        thought, _, is_unfinished = thinking_and_answer(messages[-1], dialect)
        *messages, last = messages
        if is_unfinished and thinking:
            unfinished_thought = disguise.hide(thought)
            variables |= dialect.switched(True)
        else:
            messages.append(last | {"content": last["content"] + _MARK})

    copies = MessageAdapter(dialect, disguise).adapt(messages)
    if tools is not None:
        definitions = disguise.hide(tools.definitions, user_defined=True)
        if dialect.shows_tools:
            variables = {"tools": definitions} | variables
        elif calls := dialect.format_with_calls.calls:
            copies = _with_instructions(copies, instructions(definitions, calls))
    asks = not chat.continue_final_message or unfinished_thought is not None
    copies = arranged(copies, dialect, with_tools="tools" in variables, asks=asks)

    if not asks:
        text, found, _ = dialect.template.render(copies, False, **variables).rpartition(_MARK)
        if not found:
            raise PromptError("The chat template leaves out the last message, so it cannot go on.")
        return text, Place.ANSWER
    text = dialect.template.render(copies, **variables)
    place = place_after(text, thinking)
    if thinking and unfinished_thought is not None:
        opening = thinking.opening * (place is not Place.THINKING)
        return text + opening + unfinished_thought, Place.THINKING
    if thinking and chat.thinks is False:  # a template with no switch may always open it
        return text + thinking.closing * (place is Place.THINKING), Place.THOUGHT
    return text, place


def place_after(text: str, thinking: Section | None) -> Place:
    if thinking is None:
        return Place.THOUGHT
    end = text.rstrip()
    if end.endswith(thinking.opening.strip()):
        return Place.THINKING
    # Where a closing ends with the role's marker, every prompt seems to have one.
    is_closed = end.endswith(closing := thinking.closing.strip()) and "think" in closing.lower()
    return Place.THOUGHT if is_closed else Place.START


def _with_instructions(messages: list[Copy], text: str) -> list[Copy]:
    """At the end of the opening system messages."""
    count = sum(1 for _ in takewhile(lambda message: message["role"] == "system", messages))
    texts = [*(message["content"] for message in messages[:count]), text]
    return [{"role": "system", "content": "\n\n".join(texts)}, *messages[count:]]
