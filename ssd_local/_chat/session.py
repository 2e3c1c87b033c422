"""One conversation with an engine: asking, and showing the reply."""

import math
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any

from rich.console import Console
from rich.text import Text

from .._cli.output import holding_the_log, printable
from .._cli.progress import ProgressDisplay
from .._engine.engine import Engine
from .._errors import PromptTooLongError
from .._options import FOR_MESSAGES
from .._result import Result
from .._text.attachments import with_attachments
from .conversation import Conversation, Message
from .views import OriginsView, PlainView, RichView, ThinkingView, View

Stoppable = Callable[[Callable[[], None]], AbstractContextManager[object]]

_REPLY_SHARE = 4  # a reply gets at least one part in this many of the context


class Session:
    def __init__(
        self,
        engine: Engine,
        conversation: Conversation,
        options: Mapping[str, Any],
        stoppable: Stoppable = nullcontext,
    ) -> None:
        """`stoppable` is entered for each reply, with the function that stops it."""
        self.engine = engine
        self.conversation = conversation
        self.options = dict(options)
        self.unanswered: str | None = None
        """A message that got no reply. It stays out of the conversation, whose roles alternate."""
        self.attachments: list[str] = []
        """They go before the next message."""
        self.shows_origins = False
        self.out = Console()
        self._notes = Console(stderr=True)
        self._stoppable = stoppable

    def ask(self, text: str) -> None:
        self.unanswered = text = with_attachments(self.attachments, text)
        self.attachments = []
        self.answer(self.conversation.plus({"role": "user", "content": text}))

    def answer(self, question: Conversation) -> None:
        """The conversation becomes `question` and its reply, but only if there is a reply."""
        context = self.engine.ctx_size
        reserve = min(self.options.get("max_tokens", context), context // _REPLY_SHARE)
        fitted = question.fitted(self._count, context - max(1, reserve))
        with holding_the_log(), ProgressDisplay() as progress:
            usual: dict[str, Any] = {"reasoning": "separate"} if self.out.is_terminal else {}
            stream = self.engine.stream(fitted.seen, on_progress=progress, **usual | self.options)
            if fitted.forgotten_turns > question.forgotten_turns:
                self.note(
                    "The context is full, so the model no longer sees the first "
                    f"{fitted.forgotten_turns} of {len(fitted.turns)} turns. /save keeps them all."
                )
            view = self._view()
            try:
                with stream, self._stoppable(stream.cancel):
                    for chunk in stream:
                        view.add(chunk)
            finally:
                progress.close()
                view.close()

        result = stream.result
        assert result is not None
        if result.finish_reason == "cancelled" and not result.text:
            self.note("Stopped before the reply began. /retry asks again.")
            return
        self.conversation, self.unanswered = fitted.plus(result.message), None
        self.note(_summary(result, context) + "\n" * self.out.is_terminal)

    def note(self, text: str, style: str = "dim") -> None:
        """To standard error, so that a pipe gets only the replies."""
        self._notes.print(Text(printable(text), style), soft_wrap=not self._notes.is_terminal)

    def _count(self, messages: Sequence[Message]) -> float:
        names = self.options.keys() & FOR_MESSAGES
        try:
            return len(self.engine.encode(messages, **{name: self.options[name] for name in names}))
        except PromptTooLongError:
            return math.inf

    def _view(self) -> View:
        if not self.out.is_interactive:
            return ThinkingView(self._notes, PlainView(self.out))
        if self.shows_origins:
            return OriginsView(self.out)
        is_data = "json_schema" in self.options or "grammar" in self.options
        return ThinkingView(self.out, PlainView(self.out) if is_data else RichView(self.out))


def _summary(result: Result, context: int) -> str:
    stats = result.stats
    parts = [f"{stats.generated_tokens} tokens", f"{stats.tokens_per_second:.1f}/s by {stats.mode}"]
    if stats.drafted_tokens:
        parts.append(f"{stats.accepted_tokens / stats.drafted_tokens:.0%} accepted")
    if outcomes := stats.cache_hits + stats.cache_misses:
        parts.append(f"{stats.cache_hits / outcomes:.0%} hits")
    parts.append(
        f"read {stats.prompt_tokens - stats.cached_prompt_tokens} of {stats.prompt_tokens}"
    )
    if result.finish_reason == "cancelled":
        parts.append("stopped")
    elif result.finish_reason == "length":
        full = stats.prompt_tokens + stats.generated_tokens >= context
        parts.append("cut: the context is full" if full else "cut at max_tokens")
    return ", ".join(parts)
