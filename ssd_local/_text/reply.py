"""What one reply is held to, and how its text is read."""

import json
import logging
from dataclasses import replace

from .._native import core
from .._options import Chat, Sampling
from .._result import ToolCallDelta
from .chat.calls import Calls
from .chat.reader import Parts, Place, ReplyReader
from .chat.reply_format import ReplyFormat
from .chat.reply_grammar import reply_grammar
from .chat.sections import native_markup
from .grammar.compiler import GrammarCompiler, reason_in
from .grammar.gbnf import add_gbnf
from .grammar.json_grammar import JsonGrammar
from .grammar.lark import Lark
from .grammar.schema import response_schema
from .prompt import EncodedPrompt, PromptEncoder

logger = logging.getLogger("ssd_local")


class ReplyRules:
    """Makes the grammar and the `ReplyText` of each reply of one model."""

    def __init__(self, vocabulary: core.Vocabulary, encoder: PromptEncoder) -> None:
        self._controls = encoder.markers.controls
        self._tokenizer = encoder.tokenizer
        self._compiler = GrammarCompiler(vocabulary)

    def grammar(self, prompt: EncodedPrompt, sampling: Sampling, chat: Chat) -> core.Grammar | None:
        if not (sampling.constrains or prompt.tools):
            return None
        ids = {name: each.token for name, each in self._controls.items() if not each.ends_turn}
        lark, answer = Lark(ids), None
        if sampling.json_schema is not None:
            root = response_schema(sampling.json_schema).root
            answer = JsonGrammar(lark, keeps_order=True).value(root)
        elif sampling.grammar is not None:
            answer = add_gbnf(lark, sampling.grammar, self._token_named)
        start = reply_grammar(
            lark, _format(prompt, sampling, chat), prompt.place, answer, prompt.tools
        )
        try:
            # llama.cpp lets a model spell a GBNF grammar's fixed text with any tokens.
            return self._compiler.compile(lark.text(start), sampling.grammar is None)
        except ValueError as error:
            what = "tools" if answer is None else "grammar" if sampling.grammar else "json_schema"
            raise ValueError(
                f"{what} cannot be enforced: {reason_in(str(error))}. Simplify it"
            ) from None

    def text(self, prompt: EncodedPrompt, sampling: Sampling, chat: Chat, seed: int) -> "ReplyText":
        drops_a_space = (
            prompt.opens_a_turn and not sampling.constrains and self._tokenizer.adds_a_space
        )
        return ReplyText(prompt, sampling, chat, seed, drops_a_space)

    def spellings(self, prompt: EncodedPrompt, sampling: Sampling, chat: Chat) -> dict[int, str]:
        """The control tokens that the reply's text must show, to be read or to stop it."""
        markup = [*_format(prompt, sampling, chat).markup(), *sampling.stop]
        if not (chat.separates or prompt.tools or sampling.constrains):
            markup += prompt.format.thinking or ()
        every = "\0".join(markup)
        return {each.token: name for name, each in self._controls.items() if name in every}

    def markup(self, prompt: EncodedPrompt, sampling: Sampling, chat: Chat) -> core.Markup:
        """Stop strings bind only what it leaves as the answer, which takes in inline thinking."""
        format = _format(prompt, sampling, chat)
        if not sampling.stop:
            format = ReplyFormat()
        elif not chat.separates:
            format = replace(format, thinking=None)
        tools = prompt.tools.schemas if prompt.tools else ()
        return native_markup(format, _place(prompt, format), tools, sampling.constrains)

    def thinking_budget(
        self, prompt: EncodedPrompt, sampling: Sampling, chat: Chat
    ) -> core.ThinkingBudget | None:
        thinking = prompt.format.thinking
        may_think = chat.separates or not _binds_at_once(prompt, sampling)
        if chat.reasoning_budget is None or thinking is None or not may_think:
            return None
        closing = thinking.closing.strip().encode()
        return core.ThinkingBudget(
            chat.reasoning_budget,
            self._tokenizer.tokenize(closing, framed=False, control_tokens=True),
            native_markup(prompt.format, prompt.place),
            self.spellings(prompt, sampling, chat),
        )

    def _token_named(self, name: str) -> int | None:
        tokens = self._tokenizer.tokenize(name.encode(), framed=False, control_tokens=True)
        return tokens[0] if len(tokens) == 1 else None


class ReplyText:
    def __init__(
        self, prompt: EncodedPrompt, sampling: Sampling, chat: Chat, seed: int, drops_a_space: bool
    ) -> None:
        self.text, self.reasoning, self.raw = (list[str]() for _ in range(3))
        self._calls = Calls(prompt.tokens, seed)
        self.calls = self._calls.whole
        self._prompt = prompt
        schema = sampling.json_schema
        self._schema = None if schema is None else response_schema(schema)
        self._drops_a_space = drops_a_space
        format = _format(prompt, sampling, chat)
        self._reader = None
        if format != ReplyFormat():
            self._reader = ReplyReader(
                format,
                _place(prompt, format),
                prompt.tools.schemas if prompt.tools else None,
                inline=not chat.separates,
                is_data=sampling.constrains,
            )
        self._opening = ""
        thinks = prompt.place is Place.THINKING and not _binds_at_once(prompt, sampling)
        if thinks and prompt.opens_a_turn and not chat.separates and prompt.format.thinking:
            self._opening = prompt.format.thinking.opening

    def add(self, raw: str, is_cut: bool | None = None) -> tuple[str, str, list[ToolCallDelta]]:
        """What is new of the text, the thinking and the calls. `is_cut` is given at the end."""
        self.raw.append(raw)
        if raw and self._drops_a_space:
            raw, self._drops_a_space = raw.removeprefix(" "), False
        parts = [self._reader.add(raw) if self._reader else Parts(raw)]
        if self._reader and is_cut is not None:
            parts.append(self._reader.finish(is_cut))
        text = "".join(each.text for each in parts)
        if text:
            text, self._opening = self._opening + text, ""
        self.text.append(text)
        self.reasoning.append("".join(each.reasoning for each in parts))
        deltas: list[ToolCallDelta] = []
        for each in parts:
            deltas += map(self._calls.finish, each.calls)
            if each.unfinished_call:
                deltas += self._calls.extend(each.unfinished_call)
        return text, self.reasoning[-1], deltas

    @property
    def needs_its_end(self) -> bool:
        """Whether it is broken if it is cut short here, as JSON or a call is and prose is not."""
        return self._schema is not None or bool(self._reader and self._reader.is_calling)

    def mismatch(self) -> str | None:
        """Of a finished reply, with the parts of its schemas that no grammar can enforce."""
        tools = self._prompt.tools
        for call in self.calls:
            assert tools is not None
            schema = tools.schemas.get(call.name)
            fault = schema.mismatch(json.dumps(call.arguments)) if schema else "it is unknown"
            if fault and tools.is_strict(call.name):
                return f"The call of {call.name} does not fit its schema: {fault}"
            if fault:
                logger.warning("The call of %s does not fit its schema.", call.name)
        if self._schema and not self.calls and (fault := self._schema.mismatch("".join(self.text))):
            return f"The reply does not fit its schema: {fault}"
        return None


def _binds_at_once(prompt: EncodedPrompt, sampling: Sampling) -> bool:
    return sampling.constrains or bool(prompt.tools and prompt.tools.required)


def _place(prompt: EncodedPrompt, format: ReplyFormat) -> Place:
    return prompt.place if format.thinking or prompt.place is Place.ANSWER else Place.START


def _format(prompt: EncodedPrompt, sampling: Sampling, chat: Chat) -> ReplyFormat:
    """The markup that this reply may have, and that is looked for in it."""
    if chat.separates:
        return prompt.format
    if prompt.tools is None:
        return ReplyFormat()
    return (
        replace(prompt.format, thinking=None) if _binds_at_once(prompt, sampling) else prompt.format
    )
