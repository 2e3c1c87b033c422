"""Renders made-up conversations, to see what a template does with each part."""

import json
from collections.abc import Collection, Mapping
from typing import Any

from ..._errors import PromptError
from ..spellings import pattern_of
from .markup import TAG, atoms, common_end, common_start
from .sandbox import TemplateLimitError
from .template import ChatTemplate, Message

QUESTION, THOUGHT, ANSWER, RESULT = "Qquestion", "Qthought", "Qanswer", "Qresult"
NAMES = ("qfirst", "qother")
IDS = ("qcallone0", "qcalltwo0")
KEYS = ("qkeya", "qkeyb")
VALUES = ("Qvaluea", "Qvalueb")
ASKED = {"role": "user", "content": QUESTION}

# What is learnt from a turn becomes patterns and grammars, which are slow to compile if long.
_LONGEST_TURN = 8000


def probe_tools() -> list[Message]:
    listed = {key: {"type": "string", "description": "Any"} for key in KEYS}
    parameters = {"type": "object", "properties": listed, "required": []}
    return [
        {
            "type": "function",
            "function": {"name": n, "description": "Any", "parameters": parameters},
        }
        for n in NAMES
    ]


def calling(*arguments: Mapping[str, Any], as_text: bool = False) -> dict[str, Any]:
    """The assistant's message, with a call for each of `arguments`."""
    calls = [
        {
            "id": id,
            "type": "function",
            "function": {"name": name, "arguments": json.dumps(own) if as_text else dict(own)},
        }
        for id, name, own in zip(IDS, NAMES, arguments, strict=False)
    ]
    return {"role": "assistant", "content": "", "tool_calls": calls}


class Prober:
    """Where the template fails, each method gives an empty text. Passing a limit is an error."""

    def __init__(self, template: ChatTemplate, ends_of_turn: Collection[str]) -> None:
        self._template = template
        self._ends_of_turn = pattern_of(ends_of_turn)

    def render(self, *messages: Message, asks: bool = True, **variables: Any) -> str:
        try:
            return self._template.render([dict(each) for each in messages], asks, **variables)
        except TemplateLimitError:
            raise
        except PromptError:
            return ""

    def opened_turn(self, **variables: Any) -> str:
        """What follows the question in a prompt."""
        return _after_question(self.render(ASKED, **variables))

    def turn(self, message: Message, **variables: Any) -> str:
        """The assistant's message as the model would write it, up to the token that ends it."""
        text = self._from_start(message, variables)
        plain = {key: value for key, value in message.items() if key != "tool_calls"}
        ending = self._from_start(plain | {"content": ANSWER}, variables).partition(ANSWER)[2]
        usual_end = self._ends_of_turn.search(ending)
        if usual_end:  # some templates add to every conversation
            text = text.removesuffix(ending[usual_end.end() :])
        last = max(text.rfind(mark) for mark in (ANSWER, THOUGHT, *NAMES, *KEYS))
        if end := self._ends_of_turn.search(text, max(0, last)):
            return text[: end.start()]
        return text if usual_end else text.removesuffix(common_end(text, ending))

    def _from_start(self, message: Message, variables: Mapping[str, Any]) -> str:
        variables = {"tools": probe_tools(), **variables} if "tool_calls" in message else variables
        prompt = self.opened_turn(**variables)
        text = _after_question(self.render(ASKED, message, asks=False, **variables))
        text = text.removeprefix(shared := common_start(prompt, text))
        # A prompt may have instructions of its own before the role's marker.
        rest = atoms(prompt.removeprefix(shared))
        return text.removeprefix(rest[-1]) if len(rest) > 20 and TAG.match(rest[-1]) else text


def _after_question(text: str) -> str:
    turn = text.rpartition(QUESTION)[2]
    return turn if len(turn) <= _LONGEST_TURN else ""
