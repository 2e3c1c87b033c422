"""What puts a reply into a protocol's shapes."""

import dataclasses
import json
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from typing import Literal

from .._openai.responses import Json, finish_reason
from .._result import Chunk, Result, ToolCall, ToolCallDelta, arguments_json
from .errors import RefusalError

Prose = Literal["reasoning", "text"]


class Writer(ABC):
    """Gives either `whole`, or for each reply the events of `opening`, `events` and `closing`."""

    keep_alive = ": keep-alive\n\n"

    @abstractmethod
    def whole(self, results: Sequence[Result]) -> Json: ...

    @abstractmethod
    def opening(self, prompt_tokens: int) -> Iterable[str]: ...

    @abstractmethod
    def events(self, chunk: Chunk) -> Iterable[str]: ...

    @abstractmethod
    def closing(self, result: Result) -> Iterable[str]: ...

    @abstractmethod
    def failure(self, refusal: RefusalError) -> Iterable[str]: ...


class BlockWriter(Writer):
    """For a protocol whose reply is a list of blocks: of thinking, of text, or one call each."""

    _open: Prose | Literal["call"] | None = None

    def whole(self, results: Sequence[Result]) -> Json:
        (result,) = results
        calls = [
            ToolCallDelta(index, call, arguments_json(call), is_last=True)
            for index, call in enumerate(result.tool_calls)
        ]
        said = Chunk(
            result.text,
            result.tokens,
            logprobs=result.logprobs,
            reasoning=result.reasoning,
            tool_call_deltas=calls,
        )
        for _ in chain(self.events(said), self._end_blocks(result)):
            pass  # Making the events builds the blocks.
        return with_statistics(self._whole(result), result)

    def events(self, chunk: Chunk) -> Iterator[str]:
        deltas = chunk.tool_call_deltas
        if self._open == "call" and deltas:  # A call must end before any text after it.
            yield from self._call_events(deltas[0])
            deltas = deltas[1:]
        parts: dict[Prose, str] = {"reasoning": chunk.reasoning, "text": chunk.text}
        for kind, text in parts.items():
            if text and kind != self._open:
                yield from self._close_open_block()
                yield from self._begin(kind)
                self._open = kind
            if text:
                yield from self._add(kind, text)
        for delta in deltas:
            yield from self._call_events(delta)

    def closing(self, result: Result) -> Iterator[str]:
        yield from self._end_blocks(result)
        yield from self._finish(result)

    def _call_events(self, delta: ToolCallDelta) -> Iterator[str]:
        if self._open != "call":
            yield from self._close_open_block()
            yield from self._begin_call(delta.call)
            self._open = "call"
        yield from self._add_to_call(delta)
        if delta.is_last:
            self._open = None
            yield from self._end_call(is_cut=False)

    def _end_blocks(self, result: Result) -> Iterator[str]:
        yield from self._close_open_block(is_cut=finish_reason(result) == "length")

    def _close_open_block(self, is_cut: bool = False) -> Iterator[str]:
        if self._open == "call":
            yield from self._end_call(is_cut=True)
        elif self._open is not None:
            yield from self._end(self._open, is_cut)
        self._open = None

    @abstractmethod
    def _begin(self, kind: Prose) -> Iterable[str]: ...

    @abstractmethod
    def _add(self, kind: Prose, text: str) -> Iterable[str]: ...

    @abstractmethod
    def _end(self, kind: Prose, is_cut: bool) -> Iterable[str]: ...

    @abstractmethod
    def _begin_call(self, call: ToolCall) -> Iterable[str]: ...

    @abstractmethod
    def _add_to_call(self, delta: ToolCallDelta) -> Iterable[str]: ...

    @abstractmethod
    def _end_call(self, is_cut: bool) -> Iterable[str]: ...

    @abstractmethod
    def _finish(self, result: Result) -> Iterable[str]: ...

    @abstractmethod
    def _whole(self, result: Result) -> Json:
        """This is called once every block has ended."""


def event(body: Json) -> str:
    """It is named after its type, if it has one."""
    name = f"event: {body['type']}\n" if "type" in body else ""
    return f"{name}data: {json.dumps(body)}\n\n"


def with_statistics(body: Json, result: Result) -> Json:
    return body | {"ssd_local": {"seed": result.seed, **dataclasses.asdict(result.stats)}}
