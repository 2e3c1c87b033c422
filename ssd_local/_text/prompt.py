"""From a text or a conversation to tokens."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from itertools import chain
from numbers import Integral
from typing import Any, NamedTuple

from .._content import Picture, Piece
from .._errors import PromptError, PromptTooLongError
from .._limits import MOST_PICTURES, MOST_PROMPT_CHARACTERS
from .._native import core
from .._options import Chat
from .._unicode import well_formed
from .chat.conversation import place_after, render, template_variables
from .chat.dialect import Dialect
from .chat.messages import checked_messages
from .chat.reader import Place
from .chat.reply_format import ReplyFormat
from .chat.sandbox import TemplateLimitError, time_limit
from .chat.template import ChatTemplate, Message
from .chat.tools import Toolbox
from .markers import Disguise, Markers
from .projector import Projector
from .tokenizer import Tokenizer, collect

Prompt = str | Sequence[Message] | Sequence[int]
TemplateOptions = Mapping[str, Any]

_ONLY_FOR_MESSAGES = ("tools", "think", "reasoning_effort", "continue_final_message")
# A refusal gives the exact length of a prompt that has up to this many tokens too many.
_COUNTED_EXCESS = 32_768


class TextSegment(NamedTuple):
    tokens: list[int]


Segment = TextSegment | core.Picture


class EncodedPrompt(NamedTuple):
    segments: list[Segment]
    """The target reads them in order. The last is a text."""
    format: ReplyFormat
    """This is the markup that the reply may have."""
    place: Place
    tools: Toolbox | None = None
    opens_a_turn: bool = False

    @property
    def tokens(self) -> list[int]:
        """Each row of a picture has a negative id."""
        return [token for segment in self.segments for token in segment.tokens]

    def text_and_pictures(self) -> tuple[list[int], list[core.PlacedPicture]]:
        text: list[int] = []
        pictures = []
        for segment in self.segments:
            if isinstance(segment, TextSegment):
                text += segment.tokens
            else:
                pictures.append(core.PlacedPicture(len(text), segment))
        return text, pictures


def is_token_ids(prompt: Prompt) -> bool:
    return isinstance(prompt, list | tuple) and bool(prompt) and isinstance(prompt[0], Integral)


class PromptEncoder:
    def __init__(
        self,
        model: core.Model,
        template: str | None = None,
        projector: Projector | None = None,
        is_for_a_draft: bool = False,
    ) -> None:
        """A draft's prompt leaves the pictures out."""
        self.projector = projector
        self._is_for_a_draft = is_for_a_draft
        self._vocabulary = model.vocabulary
        self.tokenizer = Tokenizer(self._vocabulary)
        self.markers = Markers(self._vocabulary, self.tokenizer)
        metadata = model.metadata
        self._source = template or metadata.get("tokenizer.chat_template")
        self._source_for_tools = template or metadata.get("tokenizer.chat_template.tool_use")
        self._dialects: dict[str | None, Dialect] = {}

    def has_option(self, name: str) -> bool:
        return name in self._dialect().template.words

    def known_options(self, options: TemplateOptions) -> dict[str, Any]:
        """Leaves out those that were meant for another model's template."""
        return {name: value for name, value in options.items() if self.has_option(name)}

    def require_projector(self) -> Projector:
        if self.projector is None:
            raise PromptError(
                "This model takes no pictures, or its projector was not found. Name that file as "
                "mmproj (--mmproj), or leave the pictures out."
            )
        return self.projector

    def check_options(self, options: TemplateOptions) -> None:
        """Raises now what the first reply with these options would."""
        self.encode([{"role": "user", "content": ""}], options)

    def encode(
        self,
        prompt: Prompt,
        options: TemplateOptions | None = None,
        context: int | None = None,
        chat: Chat | None = None,
    ) -> EncodedPrompt:
        """A text that is far too long for `context` is refused without being tokenized."""
        chat = Chat() if chat is None else chat
        if isinstance(prompt, str) or is_token_ids(prompt):
            encoded = self._encode_plain(prompt, options, context, chat)
        else:
            encoded = self._encode_chat(prompt, options or {}, context, chat)
        if not encoded.tokens:
            raise PromptError("The prompt is empty. Give the model some text to continue.")
        return encoded

    def _encode_plain(
        self, prompt: Prompt, options: TemplateOptions | None, context: int | None, chat: Chat
    ) -> EncodedPrompt:
        if options:
            raise ValueError("template_options need messages; plain text gets no template")
        if given := chat.changed().keys() & _ONLY_FOR_MESSAGES:
            raise ValueError(f"{min(given)} needs messages; plain text gets no template")
        tokenizer = self.tokenizer
        if isinstance(prompt, str):
            self._check_length(len(prompt), context)
            batches = tokenizer.batches(well_formed(prompt).encode(), control_tokens=True)
            tokens = self._opened(self._tokens(batches, context)) + tokenizer.ending
        else:
            tokens = tokenizer.checked(prompt, "the prompt")
        format = self._plain_format
        end = b"".join(map(tokenizer.piece, tokens[-16:])).decode(errors="replace")
        return EncodedPrompt([TextSegment(tokens)], format, place_after(end, format.thinking))

    def _encode_chat(
        self, given: object, options: TemplateOptions, context: int | None, chat: Chat
    ) -> EncodedPrompt:
        messages, tools = checked_messages(given), Toolbox.of(chat)
        # The assistant's are left out of this count, as a template may drop their thinking.
        kept = [
            piece for each in messages if each["role"] != "assistant" for piece in each["content"]
        ]
        self._check_length(sum(len(piece) for piece in kept if isinstance(piece, str)), context)
        if (count := sum(isinstance(piece, Picture) for piece in kept)) > MOST_PICTURES:
            raise PromptTooLongError(
                f"There are {count} pictures, and the limit is {MOST_PICTURES}. Send fewer."
            )
        dialect = self._dialect(with_tools=tools is not None)
        with time_limit():
            variables = template_variables(dialect, options, chat)
            parts = messages, variables, chat.tools, dialect.template.source
            disguise = Disguise(self.markers, *parts)
            messages = [each | {"content": disguise.as_text(each["content"])} for each in messages]
            text, place = render(dialect, disguise, messages, variables, chat, tools)
            format = dialect.format if tools is None else dialect.format_with_calls
        self._check_length(len(text), context)
        segments = self._segments(disguise.as_pieces(text), disguise, context)
        return EncodedPrompt(segments, format, place, tools, not chat.continue_final_message)

    def _segments(
        self, pieces: list[Piece], disguise: Disguise, context: int | None
    ) -> list[Segment]:
        """Texts and pictures alternate in `pieces`."""
        first, *texts = (self.markers.batches(p, disguise) for p in pieces if isinstance(p, str))
        pictures = [piece for piece in pieces if isinstance(piece, Picture)]
        if self._is_for_a_draft or not pictures:
            return [TextSegment(self._opened(self._tokens(chain(first, *texts), context)))]
        segments: list[Segment] = [TextSegment(self._opened(self._tokens(first, context)))]
        length = len(segments[0].tokens)
        for picture, text in zip(self.require_projector().lay_out(pictures), texts, strict=True):
            length += len(picture.tokens)
            segments += picture, TextSegment(self._tokens(text, context, length))
            length += len(segments[-1].tokens)
        if not segments[-1].tokens:
            raise PromptError("The prompt ends with a picture. Put some text after it.")
        return segments

    def _check_length(self, characters: int, context: int | None) -> None:
        if context is not None and (fewest := characters // self._longest_token) >= context:
            raise _too_long(fewest, context)
        if characters > MOST_PROMPT_CHARACTERS:
            raise PromptTooLongError(
                f"The prompt has {characters} characters, and the limit is "
                f"{MOST_PROMPT_CHARACTERS}. Shorten it."
            )

    def _tokens(
        self, batches: Iterable[list[int]], context: int | None, before: int = 0
    ) -> list[int]:
        tokens = collect(batches, None if context is None else context + _COUNTED_EXCESS - before)
        if context is not None and before + len(tokens) > context + _COUNTED_EXCESS:
            raise _too_long(before + len(tokens), context)
        return tokens

    def _opened(self, tokens: list[int]) -> list[int]:
        opening = self.tokenizer.opening
        return tokens if tokens[:1] == opening else opening + tokens

    def _dialect(self, with_tools: bool = False) -> Dialect:
        source = (with_tools and self._source_for_tools) or self._source
        if source not in self._dialects:
            vocabulary, markers = self._vocabulary, self.markers
            bos, eos = (
                "" if token is None else vocabulary.spelling(token)
                for token in (vocabulary.bos, vocabulary.eos)
            )
            special = {*markers.controls, *markers.user_defined}
            template = ChatTemplate(source, bos, eos)
            self._dialects[source] = Dialect(template, markers.ends_of_turn, special)
        return self._dialects[source]

    @cached_property
    def _plain_format(self) -> ReplyFormat:
        """Plain text needs no template, so it works even where that one runs away."""
        with suppress(TemplateLimitError), time_limit():
            return self._dialect().format
        return ReplyFormat()

    @cached_property
    def _longest_token(self) -> int:
        return max(1, self._vocabulary.longest_spelling())


def _too_long(fewest: int, context: int) -> PromptTooLongError:
    return PromptTooLongError(
        f"The prompt has at least {fewest} tokens, and the context holds {context} for "
        "prompt and reply together. Shorten the prompt."
    )
