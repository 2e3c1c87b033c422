"""What puts a reply into a protocol's shapes."""

import dataclasses
import json
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import Literal

from .._openai.responses import Json, finish_reason
from .._result import Chunk, Result, ToolCall
from .errors import RefusalError

Prose = Literal["reasoning", "text"]


class Writer(ABC):
    """Gives either `whole`, or the server-sent events of `opening`, `events` and `closing`."""

    keep_alive = ": keep-alive\n\n"

    @abstractmethod
    def whole(self, result: Result) -> Json: ...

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

    _open: Prose | None = None

    def whole(self, result: Result) -> Json:
        said = Chunk(
            result.text,
            result.tokens,
            logprobs=result.logprobs,
            reasoning=result.reasoning,
            tool_calls=result.tool_calls,
        )
        for _ in chain(self.events(said), self._end_blocks(result)):
            pass  # making the events builds the blocks
        return with_statistics(self._whole(result), result)

    def events(self, chunk: Chunk) -> Iterator[str]:
        parts: dict[Prose, str] = {"reasoning": chunk.reasoning, "text": chunk.text}
        for kind, text in parts.items():
            if text and kind != self._open:
                yield from self._close_open_block()
                yield from self._begin(kind)
                self._open = kind
            if text:
                yield from self._add(kind, text)
        for call in chunk.tool_calls:
            yield from self._close_open_block()
            yield from self._call(call)

    def closing(self, result: Result) -> Iterator[str]:
        yield from self._end_blocks(result)
        yield from self._finish(result)

    def _end_blocks(self, result: Result) -> Iterator[str]:
        yield from self._close_open_block(is_cut=finish_reason(result) == "length")

    def _close_open_block(self, is_cut: bool = False) -> Iterator[str]:
        if self._open is not None:
            yield from self._end(self._open, is_cut)
            self._open = None

    @abstractmethod
    def _begin(self, kind: Prose) -> Iterable[str]: ...

    @abstractmethod
    def _add(self, kind: Prose, text: str) -> Iterable[str]: ...

    @abstractmethod
    def _end(self, kind: Prose, is_cut: bool) -> Iterable[str]: ...

    @abstractmethod
    def _call(self, call: ToolCall) -> Iterable[str]: ...

    @abstractmethod
    def _finish(self, result: Result) -> Iterable[str]: ...

    @abstractmethod
    def _whole(self, result: Result) -> Json:
        """Once every block has ended."""


def event(body: Json) -> str:
    """It is named after its type, if it has one."""
    name = f"event: {body['type']}\n" if "type" in body else ""
    return f"{name}data: {json.dumps(body)}\n\n"


def with_statistics(body: Json, result: Result) -> Json:
    return body | {"ssd_local": {"seed": result.seed, **dataclasses.asdict(result.stats)}}
