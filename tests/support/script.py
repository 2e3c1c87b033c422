"""Makes a tiny model write a given text, through the whole engine."""

import json

from ssd_local import Engine

from . import tiny
from .chat_formats import ENDS_OF_TURN, tokens_in, tool

CLOCK = tool("clock", zone={"enum": ["UTC"]})
CLOCK_CALLS = [
    '<tool_call>\n{"name": "clock", "arguments": {"zone": "UTC"}}\n</tool_call>',
    '\n<tool_call>\n{"name": "clock", "arguments": {"zone":"UTC"}}\n</tool_call>',
]
PATCH = tool("patch", input={"type": "string"})
LONG_CALL = [
    '<tool_call>\n{"name": "patch", "arguments": {"input": "',
    *(f'+say(\\"{word}\\")\\n' * 5 for word in ("one", "two", "three", "four")),
    '"}}\n</tool_call>',
]
LONG_INPUT = json.loads("".join(LONG_CALL).splitlines()[1])["arguments"]["input"]
THOUGHT = ["<think>", "Hmm.", "</think>"]


class Actor:
    """Each of `lines` is one token, and can be said once in a reply."""

    def __init__(self, path, template, lines, as_controls=True, **options):
        tags = [tag for tag in tokens_in(template) if as_controls or tag in ENDS_OF_TURN]
        others = [
            each for each in dict.fromkeys([*tokens_in(template), *lines]) if each not in tags
        ]
        self.ids = {text: id for id, text in enumerate([*tags, *others], tiny.TURN + 1)}
        self.path = tiny.write_model(
            path,
            controls=[*tiny.CONTROLS, *tags],
            user_defined=others,
            template=template,
            trained_context=8192,
            **options,
        )

    def engine(self, **options):
        return Engine(self.path, ctx_size=8192, **options)

    def saying(self, *lines):
        """The options under which it says these, and then ends its turn."""
        tokens = [*(self.ids[line] for line in lines), tiny.EOS]
        biases = {token: 5000 - 100 * index for index, token in enumerate(tokens)}
        return {"logit_bias": biases, "temperature": 0, "presence_penalty": 10_000}

    def spelt(self, tokens):
        """With ⟦brackets⟧ around each token that is no single byte."""
        names = {id: text for text, id in self.ids.items()} | dict(
            enumerate(tiny.CONTROLS, tiny.BOS)
        )
        pieces = (
            f"⟦{names[id]}⟧".encode() if id > 256 else b"ab" if id == 256 else bytes([id])
            for id in tokens
        )
        return b"".join(pieces).decode()
