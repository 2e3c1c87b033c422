import codecs
import logging
import threading
from contextlib import nullcontext
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from .._closing import Closing
from .._deadline import Cancelled, cancelled_by
from .._errors import GenerationError, SchemaMismatchError
from .._native import core, forwarding_log
from .._options import Sampling
from .._progress import OnProgress, Progress, ignore_progress
from .._result import Chunk, FinishReason, Logprob, Result, Stats, Tally
from .._text.reply import ReplyText
from .callbacks import CallbackThread

_POLL_SECONDS = 0.05  # Python handles Ctrl-C only between native calls.
_REMEDIES: dict[type[Exception], str] = {
    ConnectionError: " Start it again, and load the model anew.",  # A worker was lost.
    LookupError: "",  # A constraint failed, and its message has the remedy.
    RuntimeError: " Try a smaller context, or fetch the model again.",
}

logger = logging.getLogger("ssd_local")


@dataclass(frozen=True)
class Call:
    """What a reply needs to know of the call that started it."""

    generator: object  # It stays open while the reply lives.
    vocabulary_size: int
    sampling: Sampling
    seed: int
    text: ReplyText
    prompt: list[int]
    preparation_seconds: float
    reports_an_idle_draft: bool
    on_progress: OnProgress
    callbacks: CallbackThread | None


class Reply(Closing):
    """Reads a reply's native thread: as an iterator of `Chunk`s, or by polling."""

    def __init__(self, thread: core.ReplyThread, call: Call) -> None:
        self._thread = thread
        self._call = call
        self._reading = threading.RLock()
        self._decoder = codecs.getincrementaldecoder("utf-8")(errors="replace")
        self._mismatch: SchemaMismatchError | None = None
        self.tokens: list[int] = []
        self._logprobs: list[Logprob] | None = None if call.sampling.logprobs is None else []
        self._on_progress = call.on_progress
        self._cancellation = threading.Event()
        self._abandoned = False
        self.ended = False
        self.prompt = call.prompt
        self.prompt_tokens = len(call.prompt)
        self.result: Result | None = None

    def cancel(self) -> None:
        self._cancellation.set()
        self._thread.cancel()

    def close(self) -> None:
        self._on_progress = ignore_progress
        self._abandoned = True
        self.cancel()
        for _ in self:
            pass

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Chunk:
        # In a child of fork(), a thread that no longer exists may hold the lock.
        with nullcontext() if self._thread.inherited else self._reading:
            while not self.ended:
                if (chunk := self.poll(_POLL_SECONDS)) is not None:
                    return chunk
            raise StopIteration

    def read_to_end(self) -> Result:
        with self:
            rows = [chunk.logits for chunk in self if chunk.logits is not None]
        assert self.result is not None
        if not self._call.sampling.logits:
            return self.result
        no_rows = np.empty((0, self._call.vocabulary_size), np.float32)
        return replace(self.result, logits=np.concatenate([no_rows, *rows]))

    def poll(self, seconds: float) -> Chunk | None:
        """Returns the next chunk, if one comes within this time."""
        self._thread.await_output(seconds)
        if self._mismatch is not None:  # It was held back until the last chunk had been read.
            self.ended = True
            if self._abandoned:
                return None
            raise self._mismatch
        while (chunk := self._thread.next()) is not None:
            if chunk.prompt_tokens_read is None:
                tally = Tally(*totals) if (totals := chunk.tally) else None
                return self._keep(self._decoder.decode(chunk.text), chunk.tokens, tally=tally)
            total = self.prompt_tokens
            self._on_progress(Progress("prompt", "", chunk.prompt_tokens_read, total))
        if (summary := self.summary()) is None:
            return None
        if (callbacks := self._call.callbacks) and callbacks.error and not self._abandoned:
            self.ended = True
            raise callbacks.error
        is_cut = summary.end_of_turn is None
        last = self._keep(self._decoder.decode(b"", final=True), [], is_cut)
        self._finish(summary)
        return last if last.raw or last.text or last.reasoning or last.tool_call_deltas else None

    def _keep(
        self,
        raw: str,
        output: list[core.OutputToken],
        is_cut: bool | None = None,
        tally: Tally | None = None,
    ) -> Chunk:
        tokens = [each.token for each in output]
        text, reasoning, deltas = self._call.text.add(raw, is_cut)
        self.tokens += tokens
        logprobs = logits = None
        if self._logprobs is not None:
            logprobs = [_logprob(*each.logprobs) for each in output]
            self._logprobs += logprobs
        if self._call.sampling.logits:
            logits = np.array([each.logits for each in output], np.float32)
            logits = logits.reshape(len(output), self._call.vocabulary_size)
        pieces = [each.piece for each in output]
        origins = [each.origin.name for each in output]
        calls = [delta.call for delta in deltas if delta.is_last]
        return Chunk(
            text, tokens, pieces, origins, logprobs, logits, reasoning, calls, raw, deltas, tally
        )

    def summary(self) -> core.Summary | None:
        try:
            with forwarding_log():
                return self._thread.summary()
        except tuple(_REMEDIES) as error:
            self.ended = True
            remedy = next(text for kind, text in _REMEDIES.items() if isinstance(error, kind))
            raise GenerationError(f"The reply failed: {error}.{remedy}") from error

    def _finish(self, summary: core.Summary) -> None:
        if summary.draft_failure:
            logger.warning(
                "The draft failed, so the target went on alone: %s", summary.draft_failure
            )
        elif self._call.reports_an_idle_draft and summary.rounds and not summary.draft_evaluations:
            logger.info("The draft did not run, because it would not have paid in this reply.")
        seconds = summary.last_token_seconds - summary.first_token_seconds
        stats = Stats(
            mode=summary.mode.name,
            reproducible=summary.reproducible,
            prompt_tokens=self.prompt_tokens,
            cached_prompt_tokens=summary.cached_prompt_tokens,
            generated_tokens=len(self.tokens),
            first_token_seconds=self._call.preparation_seconds + summary.first_token_seconds,
            tokens_per_second=(len(self.tokens) - 1) / seconds if seconds > 0 else 0.0,
            rounds=summary.rounds,
            drafted_tokens=summary.drafted_tokens,
            accepted_tokens=summary.accepted_tokens,
            cache_hits=summary.cache_hits,
            cache_misses=summary.cache_misses,
            target_evaluations=summary.target_evaluations,
            draft_evaluations=summary.draft_evaluations,
        )
        written = self._call.text
        finish_reason: FinishReason = summary.finish.name
        if finish_reason == "stop" and summary.end_of_turn is None and written.needs_its_end:
            finish_reason = "length"
        elif summary.end_of_turn is not None and written.calls:
            finish_reason = "tool_calls"
        fault = None
        if summary.end_of_turn is not None and finish_reason != "length":
            try:
                with cancelled_by(self._cancellation):
                    fault = written.mismatch()
            except Cancelled:
                finish_reason = "cancelled"
        self.result = Result(
            text="".join(written.text),
            tokens=self.tokens,
            finish_reason=finish_reason,
            seed=self._call.seed,
            stats=stats,
            logprobs=self._logprobs,
            reasoning="".join(written.reasoning),
            tool_calls=written.calls,
            raw="".join(written.raw),
            stop_string=summary.stop_string,
        )
        if fault:
            self._mismatch = SchemaMismatchError(f"{fault}. Ask again, or loosen the schema.")
            self._mismatch.result = self.result
        self.ended = self._mismatch is None


def _logprob(own: core.Logprob, *top: core.Logprob) -> Logprob:
    return Logprob(own.token, own.piece, own.logprob, tuple(map(_logprob, top)))
