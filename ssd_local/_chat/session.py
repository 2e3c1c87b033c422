"""One conversation with a model: asking, and showing the reply."""

import math
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any

from rich.console import Console
from rich.text import Text

from .._content import Picture, Piece, pictures_in, text_in
from .._errors import Error, PromptTooLongError
from .._generation.generator import Generator
from .._generation.request import Request
from .._options import Speculation
from .._result import Result
from .._terminal.output import holding_the_log, printable
from .._terminal.progress import ProgressDisplay
from .._terminal.summary import NO_ANSWER, has_no_answer, pace
from .._unicode import to_utf8
from .archive import Archive
from .conversation import Conversation, Message, split_attachments, user_message
from .fitting import fitted
from .views import OriginsView, PlainView, RichView, ThinkingView, View

Stoppable = Callable[[Callable[[], None]], AbstractContextManager[object]]


class Session:
    def __init__(
        self,
        generator: Generator,
        conversation: Conversation,
        options: Mapping[str, Any],
        stoppable: Stoppable = nullcontext,
        archive: Archive | None = None,
    ) -> None:
        """`stoppable` is entered for each reply or load, with the function that stops it."""
        self.generator = generator
        self.conversation = conversation
        self.options = dict(options)
        self.archive = archive or Archive({}, is_on=False)
        self.unanswered: Message | None = None
        """This message got no reply. The next one replaces it, and keeps its attachments."""
        self.attachments: list[Piece] = []
        """They go before the next message."""
        self.shows_origins = False
        self.out = Console()
        self._notes = Console(stderr=True)
        self.stoppable = stoppable
        self._was_too_long = False

    def attach(self, attachments: Sequence[Piece]) -> None:
        if any(isinstance(each, Picture) for each in attachments):
            self.generator.model.encoder.require_projector().loaded()
        self.attachments += attachments

    def ask(self, text: str) -> None:
        to_utf8(text, "the message")  # Such a message would spoil the file that it is saved in.
        self._drop_unanswered()
        self.unanswered, self.attachments = user_message(self.attachments, text), []
        self.retry()

    def ask_instead(self, text: str) -> None:
        """The last message's attachments stay with it."""
        self._was_too_long = False
        self.undo()
        self.ask(text)

    def retry(self) -> None:
        if self.unanswered is None:
            self._answer(self.conversation.before(self._last_turn() + 1))
            return
        self._was_too_long = False
        self.keep()
        try:
            self._answer(self.conversation.plus(self.unanswered))
        except PromptTooLongError:
            self._was_too_long = True
            raise

    def undo(self) -> None:
        if self.unanswered is None:
            turn = self._last_turn()
            self._attach_again(self.conversation.messages[turn])
            self.conversation = self.conversation.before(turn)
        self._drop_unanswered()

    def last_asked(self) -> str:
        """Returns the text of the user's last message, without its attachments."""
        last = self.unanswered or self.conversation.messages[self._last_turn()]
        return split_attachments(last)[1]

    def change_model(self, generator: Generator) -> None:
        """The conversation is fitted anew. Settings that the model cannot take are undone."""
        self.generator, self.conversation = generator, Conversation(self.conversation.messages)
        given = self.options.pop("template_options", {})
        if known := generator.model.encoder.known_options(given):
            self.options["template_options"] = known
        for name in given.keys() - known.keys():
            self.note(f"Its template has no option {name}, so that is undone.")
        try:
            generator.request([], self.options)
        except ValueError:
            self.options = {n: v for n, v in self.options.items() if n not in Speculation.declared}
            self.note("It has no draft, so the settings of speculation are undone.")

    def keep(self) -> None:
        """Saves the conversation, with a message that is waiting for its reply."""
        if self.unanswered is None or self._was_too_long:
            self.archive.keep(self.conversation)
        else:
            self.archive.keep(self.conversation.plus(self.unanswered))

    def seen_if_asked(self, text: str) -> list[Message]:
        return self._fitted(self.conversation.plus(user_message(self.attachments, text))).seen

    def encode(self, messages: Sequence[Message]) -> list[int]:
        return self.generator.encode(self.request(messages))

    def request(self, messages: Sequence[Message]) -> Request:
        """An earlier model may have been shown pictures that this one cannot take."""
        if self.generator.model.encoder.projector is None:
            messages = [{**each, "content": text_in(each["content"])} for each in messages]
        return self.generator.request(messages, self.options)

    def note(self, text: str, style: str = "dim") -> None:
        """Writes to standard error, so that a pipe gets only the replies."""
        self._notes.print(Text(printable(text), style), soft_wrap=not self._notes.is_terminal)

    def _answer(self, question: Conversation) -> None:
        """The conversation becomes `question` and its reply, but only if there is a reply."""
        context = self.generator.model.context
        asked = self._fitted(question)
        with holding_the_log(), ProgressDisplay() as progress:
            reply = self.generator.start(self.request(asked.seen), progress)
            is_blind = self.generator.model.encoder.projector is None
            if is_blind and any(pictures_in(each["content"]) for each in asked.seen):
                self.note("This model takes no pictures, so it sees only the text.")
            is_news = (asked.start, asked.carried) != (question.start, question.carried)
            if is_news and asked.forgotten_turns:
                self.note(_what_is_forgotten(asked))
            view = self._view()
            try:
                with reply, self.stoppable(reply.cancel):
                    for chunk in reply:
                        view.add(chunk)
            finally:
                progress.close()
                view.close()

        result = reply.result
        assert result is not None
        if result.finish_reason == "cancelled" and not result.text:
            self.note("Stopped before the reply began. /retry asks again.")
            return
        self.conversation, self.unanswered = asked.plus(result.message), None
        self.keep()
        if has_no_answer(result):
            self.note(f"{NO_ANSWER} Give it more room or /think off, and /retry.", "yellow")
        self.note(_summary(result, context) + "\n" * self.out.is_terminal)

    def _last_turn(self) -> int:
        if not (turns := self.conversation.turns):
            raise Error("Nothing has been asked yet. Type a message.")
        return turns[-1]

    def _drop_unanswered(self) -> None:
        if self.unanswered is not None and not self._was_too_long:
            self._attach_again(self.unanswered)
        self.unanswered = None

    def _attach_again(self, message: Message) -> None:
        self.attachments[:0] = split_attachments(message)[0]

    def _fitted(self, question: Conversation) -> Conversation:
        context = self.generator.model.context
        return fitted(question, self._count, context, self.options.get("max_tokens", context))

    def _count(self, messages: Sequence[Message]) -> float:
        try:
            return len(self.encode(messages))
        except PromptTooLongError:
            return math.inf

    def _view(self) -> View:
        if not self.out.is_interactive:
            return ThinkingView(self._notes, PlainView(self.out))
        if self.shows_origins:
            return OriginsView(self.out)
        is_data = "json_schema" in self.options or "grammar" in self.options
        return ThinkingView(self.out, PlainView(self.out) if is_data else RichView(self.out))


def _what_is_forgotten(conversation: Conversation) -> str:
    return (
        "The context is full, so the model no longer sees the first "
        f"{conversation.forgotten_turns} of {len(conversation.turns)} turns"
        f"{', but for the newest attachment' * bool(conversation.carried)}. /save keeps them all."
    )


def _summary(result: Result, context: int) -> str:
    stats = result.stats
    parts = [pace(stats, "/s")]
    if stats.drafted_tokens:
        parts.append(f"{stats.accepted_tokens / stats.drafted_tokens:.0%} accepted")
    if outcomes := stats.cache_hits + stats.cache_misses:
        parts.append(f"{stats.cache_hits / outcomes:.0%} hits")
    parts.append(
        f"read {stats.prompt_tokens - stats.cached_prompt_tokens} of {stats.prompt_tokens}"
    )
    if result.finish_reason == "cancelled":
        parts.append("stopped")
    elif result.finish_reason == "length" and result.stop_string:
        parts.append("cut at a stop string")
    elif result.finish_reason == "length":
        full = stats.prompt_tokens + stats.generated_tokens >= context
        parts.append("cut: the context is full" if full else "cut at max_tokens")
    return ", ".join(parts)
