"""A reply in OpenAI's shapes, whole or streamed."""

import codecs
import time
import uuid
from abc import ABC, abstractmethod
from collections import deque
from typing import Any

from .._errors import GenerationError
from .._result import Chunk, Logprob, Result, ToolCallDelta

Json = dict[str, Any]
Said = Chunk | Result
Placed = tuple[int, Logprob]
"""The number is the token's offset in the reply's text."""

_IMPOSSIBLE = -9999.0  # JSON has no infinity.
_NOTHING = Chunk("", [])


class ResponseBuilder(ABC):
    """Gives either `whole`, or the events of `opening`, `event` and `closing`."""

    _ID: str
    _WHOLE: str
    _EVENT: str

    def __init__(self, model: str) -> None:
        self.head = {
            "id": f"{self._ID}-{uuid.uuid4()}",
            "created": int(time.time()),
            "model": model,
        }
        self._index = 0
        self._decoder = codecs.getincrementaldecoder("utf-8")(errors="replace")
        self._scored_length = 0
        self._sent_length = 0
        self._held: deque[Placed] = deque()

    def join(self, first: "ResponseBuilder", index: int) -> None:
        """Makes this one of several choices of one response."""
        self.head, self._index = first.head, index

    def whole(self, result: Result) -> Json:
        logprobs = self._settle(result.raw, result.logprobs)
        choice = self._choice(result, logprobs, finish_reason(result))
        counts = usage(result.stats.prompt_tokens, result.stats.generated_tokens)
        return {**self.head, "object": self._WHOLE, "choices": [choice], "usage": counts}

    @abstractmethod
    def opening(self) -> list[Json]: ...

    def event(self, chunk: Chunk) -> Json | None:
        logprobs = self._settle(chunk.raw, chunk.logprobs)
        if not (chunk.text or chunk.reasoning or chunk.tool_call_deltas or logprobs):
            return None
        return self._event(self._choice(chunk, logprobs, None))

    def empty_event(self) -> Json:
        return self._event(self._choice(_NOTHING, None, None))

    def closing(self, result: Result) -> Json:
        return self._event(self._choice(_NOTHING, None, finish_reason(result)))

    def _event(self, choice: Json) -> Json:
        return {**self.head, "object": self._EVENT, "choices": [choice]}

    def _settle(self, text: str, logprobs: list[Logprob] | None) -> list[Placed] | None:
        """The log-probabilities that can be sent: those of tokens not held for a stop string."""
        if logprobs is None:
            return None
        for logprob in logprobs:
            self._held.append((self._scored_length, logprob))
            self._scored_length += len(self._decoder.decode(logprob.piece))
        self._sent_length += len(text)
        settled = []
        while self._held and self._held[0][0] < self._sent_length:
            settled.append(self._held.popleft())
        return settled

    @abstractmethod
    def _choice(self, said: Said, logprobs: list[Placed] | None, finish: str | None) -> Json: ...


class TextResponse(ResponseBuilder):
    _ID = "cmpl"
    _WHOLE = _EVENT = "text_completion"

    def __init__(self, model: str, prompt: object, echo: bool) -> None:
        super().__init__(model)
        self._prompt = prompt if isinstance(prompt, str) else ""
        self._echo = self._prompt if echo else ""

    def opening(self) -> list[Json]:
        echo = self._choice(Chunk(self._echo, []), None, None)
        return [self._event(echo)] if self._echo else []

    def _choice(self, said: Said, logprobs: list[Placed] | None, finish: str | None) -> Json:
        return {
            "text": said.text if isinstance(said, Chunk) else self._echo + said.text,
            "index": self._index,
            "logprobs": None if logprobs is None else self._table(logprobs),
            "finish_reason": finish,
        }

    def _table(self, logprobs: list[Placed]) -> Json:
        def by_text(own: Logprob) -> dict[str, float]:
            table: dict[str, float] = {}
            for each in (*own.top, own):
                table.setdefault(_text(each), _value(each))
            return table | {_text(own): _value(own)}

        return {
            "tokens": [_text(own) for _, own in logprobs],
            "text_offset": [len(self._prompt) + offset for offset, _ in logprobs],
            "token_logprobs": [_value(own) for _, own in logprobs],
            "top_logprobs": [by_text(own) for _, own in logprobs],
        }


class ChatResponse(ResponseBuilder):
    _ID = "chatcmpl"
    _WHOLE = "chat.completion"
    _EVENT = "chat.completion.chunk"

    def __init__(self, model: str) -> None:
        super().__init__(model)
        self._calls_begun = 0

    def opening(self) -> list[Json]:
        choice = self._choice(_NOTHING, None, None)
        return [self._event(choice | {"delta": {"role": "assistant"}})]

    def _choice(self, said: Said, logprobs: list[Placed] | None, finish: str | None) -> Json:
        parts = _message(said) if isinstance(said, Result) else self._delta(said, finish)
        entries = [logprob_entry(own) for _, own in logprobs or ()]
        table = None if logprobs is None else {"content": entries, "refusal": None}
        key = "message" if isinstance(said, Result) else "delta"
        return {"index": self._index, key: parts, "logprobs": table, "finish_reason": finish}

    def _delta(self, chunk: Chunk, finish: str | None) -> Json:
        delta: Json = {"reasoning_content": chunk.reasoning} if chunk.reasoning else {}
        if chunk.tool_call_deltas:
            delta["tool_calls"] = list(map(self._call_delta, chunk.tool_call_deltas))
        if chunk.text or not (delta or finish):
            delta["content"] = chunk.text
        return delta

    def _call_delta(self, delta: ToolCallDelta) -> Json:
        function = {"arguments": delta.text}
        if delta.index < self._calls_begun:
            return {"index": delta.index, "function": function}
        self._calls_begun += 1
        function = {"name": delta.call.name} | function
        return {"index": delta.index, "id": delta.call.id, "type": "function", "function": function}


def _message(result: Result) -> Json:
    only_calls = result.tool_calls and not result.text
    return result.message | {"content": None} if only_calls else result.message


def logprob_entry(own: Logprob) -> Json:
    return _entry(own) | {"top_logprobs": list(map(_entry, own.top))}


def _entry(logprob: Logprob) -> Json:
    return {"token": _text(logprob), "bytes": list(logprob.piece), "logprob": _value(logprob)}


def _text(logprob: Logprob) -> str:
    return logprob.piece.decode(errors="ignore")


def _value(logprob: Logprob) -> float:
    return max(_IMPOSSIBLE, logprob.logprob)


def finish_reason(result: Result) -> str:
    if result.finish_reason == "cancelled":  # OpenAI's API has no such reason.
        raise GenerationError("The engine was closed during the reply. Ask again on a new one.")
    return result.finish_reason


def usage(read: int, written: int) -> Json:
    return {"prompt_tokens": read, "completion_tokens": written, "total_tokens": read + written}
