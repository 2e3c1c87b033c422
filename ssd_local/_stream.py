import codecs
import logging
import threading
from dataclasses import dataclass
from typing import Self

from ._errors import GenerationError
from ._native import core, forwarding_log
from ._result import Chunk, Result, Stats

_POLL_SECONDS = 0.05  # Python handles Ctrl-C only between native calls

logger = logging.getLogger("ssd_local")


@dataclass(frozen=True)
class Call:
    """What was known before the reply began."""

    engine: object  # kept open while the stream lives
    seed: int
    prompt_tokens: int
    preparation_seconds: float
    may_draft: bool = False


class Stream:
    """A reply in the making: an iterator of `Chunk`s, made by `Engine.stream`.

    The engine works ahead of the reader. Leaving a `with` block, or dropping the stream, stops it.
    """

    def __init__(self, generation: core.Generation, call: Call) -> None:
        self._generation = generation
        self._call = call
        self._reading = threading.RLock()
        self._decoder = codecs.getincrementaldecoder("utf-8")(errors="replace")
        self._texts: list[str] = []
        self._tokens: list[int] = []
        self._ended = False
        self.result: Result | None = None
        """Set once the stream has ended."""

    def cancel(self) -> None:
        """Stops the reply, from any thread. What was already made can still be read."""
        self._generation.cancel()

    def close(self) -> None:
        """Stops the reply, waits for that, and sets `result`."""
        self.cancel()
        for _ in self:
            pass

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Chunk:
        with self._reading:
            while not self._ended:
                if (chunk := self._generation.next(_POLL_SECONDS)) is not None:
                    return self._keep(self._decoder.decode(chunk.text), chunk.tokens)
                if (summary := self._summary()) is not None:
                    last = self._keep(self._decoder.decode(b"", final=True), [])
                    self._finish(summary)
                    if last.text:
                        return last
            raise StopIteration

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _keep(self, text: str, tokens: list[int]) -> Chunk:
        self._texts.append(text)
        self._tokens += tokens
        return Chunk(text, tokens)

    def _summary(self) -> core.Summary | None:
        try:
            with forwarding_log():
                return self._generation.summary()
        except ConnectionError as error:
            self._ended = True
            raise GenerationError(
                f"The reply failed: {error}. Start it again, and load the model anew."
            ) from error
        except RuntimeError as error:
            self._ended = True
            raise GenerationError(
                f"The reply failed: {error}. Try a smaller context, or fetch the model again."
            ) from error

    def _finish(self, summary: core.Summary) -> None:
        self._ended = True
        if summary.draft_failure:
            logger.warning(
                "The draft failed, so the target went on alone: %s", summary.draft_failure
            )
        elif self._call.may_draft and summary.rounds and not summary.draft_evaluations:
            logger.info("The draft did not run, because it would not have paid in this reply.")
        seconds = summary.last_token_seconds - summary.first_token_seconds
        stats = Stats(
            mode=summary.mode.name,
            reproducible=summary.reproducible,
            prompt_tokens=self._call.prompt_tokens,
            cached_prompt_tokens=summary.cached_prompt_tokens,
            generated_tokens=len(self._tokens),
            first_token_seconds=self._call.preparation_seconds + summary.first_token_seconds,
            tokens_per_second=(len(self._tokens) - 1) / seconds if seconds > 0 else 0.0,
            rounds=summary.rounds,
            drafted_tokens=summary.drafted_tokens,
            accepted_tokens=summary.accepted_tokens,
            cache_hits=summary.cache_hits,
            cache_misses=summary.cache_misses,
            target_evaluations=summary.target_evaluations,
            draft_evaluations=summary.draft_evaluations,
        )
        text = "".join(self._texts)
        self.result = Result(text, self._tokens, summary.finish.name, self._call.seed, stats)
