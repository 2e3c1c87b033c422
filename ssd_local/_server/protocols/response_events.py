"""The replies of OpenAI's `/v1/responses`."""

import time
import uuid
from collections.abc import Iterator, Mapping
from itertools import count
from typing import Any, NamedTuple

from ..._openai.responses import Json, logprob_entry
from ..._result import Chunk, Result, ToolCall, ToolCallDelta
from ..errors import RefusalError
from ..requests import Served
from ..writers import BlockWriter, Prose, event, with_statistics

# A response repeats these fields of its request.
_REPEATED: Json = {
    **dict.fromkeys(("instructions", "max_output_tokens", "temperature", "top_p", "user")),
    "metadata": {},
    "parallel_tool_calls": True,
    "text": {"format": {"type": "text"}},
    "tool_choice": "auto",
    "tools": [],
}
_PARTS = {"reasoning": "reasoning_text", "text": "output_text"}
_CALL_FIELDS = {"function_call": "arguments", "custom_tool_call": "input"}


class ToolKind(NamedTuple):
    name: str
    namespace: str | None = None
    takes_text: bool = False
    """It is a custom tool, which the model calls as a function of one string."""


class ResponseWriter(BlockWriter):
    def __init__(self, served: Served, asked: Json, kinds: Mapping[str, ToolKind]) -> None:
        self._tokenizer = served.generator.model.encoder.tokenizer
        self._kinds = kinds
        self._numbers = count()
        self._items: list[Json] = []
        self._texts: list[str] = []  # These two lists belong to the open item.
        self._logprobs: list[Json] = []
        self._unsent_logprobs: list[Json] = []
        reasoning = asked.get("reasoning")
        self._response = {
            "id": _new_id("resp"),
            "object": "response",
            "created_at": int(time.time()),
            "model": served.model,
            "status": "in_progress",
            "output": self._items,
            "reasoning": reasoning if isinstance(reasoning, dict) else None,
            **{name: asked.get(name, usual) for name, usual in _REPEATED.items()},
            **dict.fromkeys(("error", "incomplete_details", "previous_response_id", "usage")),
            "store": False,
            "truncation": "disabled",
        }

    def opening(self, prompt_tokens: int) -> Iterator[str]:
        yield self._event("created", response=self._response)
        yield self._event("in_progress", response=self._response)

    def events(self, chunk: Chunk) -> Iterator[str]:
        self._unsent_logprobs += map(logprob_entry, chunk.logprobs or ())
        return super().events(chunk)

    def failure(self, refusal: RefusalError) -> Iterator[str]:
        error = {"code": "server_error", "message": str(refusal)}
        yield self._event("failed", response=self._response | {"status": "failed", "error": error})

    def _begin(self, kind: Prose) -> Iterator[str]:
        self._texts, self._logprobs = [], []
        if kind == "text":
            yield self._add_item("msg", type="message", role="assistant", content=[])
        else:
            yield self._add_item("rs", type="reasoning", summary=[], content=[])
        yield self._in_item("content_part.added", content_index=0, part=self._part(kind))

    def _add(self, kind: Prose, text: str) -> Iterator[str]:
        self._texts.append(text)
        more = {}
        if kind == "text":
            more["logprobs"], self._unsent_logprobs = self._unsent_logprobs, []
            self._logprobs += more["logprobs"]
        yield self._in_item(f"{_PARTS[kind]}.delta", content_index=0, delta=text, **more)

    def _end(self, kind: Prose, is_cut: bool) -> Iterator[str]:
        part = self._part(kind)
        final = {name: part[name] for name in part.keys() & {"text", "logprobs"}}
        yield self._in_item(f"{_PARTS[kind]}.done", content_index=0, **final)
        yield self._in_item("content_part.done", content_index=0, part=part)
        yield self._end_item(content=[part], status="incomplete" if is_cut else "completed")

    def _begin_call(self, call: ToolCall) -> Iterator[str]:
        name, namespace, takes_text = self._kinds.get(call.name, ToolKind(call.name))
        kind = "custom_tool_call" if takes_text else "function_call"
        named = {"name": name} | ({"namespace": namespace} if namespace else {})
        self._texts = []
        yield self._add_item("fc", type=kind, call_id=call.id, **named, **{_CALL_FIELDS[kind]: ""})

    def _add_to_call(self, delta: ToolCallDelta) -> Iterator[str]:
        kind, text = self._items[-1]["type"], delta.text
        if kind == "custom_tool_call":
            text = delta.call.arguments.get("input", "")[sum(map(len, self._texts)) :]
        self._texts.append(text)
        yield self._in_item(f"{kind}_{_CALL_FIELDS[kind]}.delta", delta=text)

    def _end_call(self, is_cut: bool) -> Iterator[str]:
        kind, name = self._items[-1]["type"], self._items[-1]["name"]
        written = {_CALL_FIELDS[kind]: "".join(self._texts)}
        yield self._in_item(f"{kind}_{_CALL_FIELDS[kind]}.done", name=name, **written)
        yield self._end_item(status="incomplete" if is_cut else "completed", **written)

    def _finish(self, result: Result) -> Iterator[str]:
        response = with_statistics(self._whole(result), result)
        yield self._event(response["status"], response=response)

    def _whole(self, result: Result) -> Json:
        stats, is_cut = result.stats, result.finish_reason == "length"
        thinking = self._tokenizer.tokenize(result.reasoning.encode(), False, False)
        usage = {
            "input_tokens": stats.prompt_tokens,
            "input_tokens_details": {
                "cached_tokens": stats.cached_prompt_tokens,
                "cache_write_tokens": 0,
            },
            "output_tokens": stats.generated_tokens,
            "output_tokens_details": {
                "reasoning_tokens": min(len(thinking), stats.generated_tokens)
            },
            "total_tokens": stats.prompt_tokens + stats.generated_tokens,
        }
        return self._response | {
            "status": "incomplete" if is_cut else "completed",
            "incomplete_details": {"reason": "max_output_tokens"} if is_cut else None,
            "completed_at": None if is_cut else int(time.time()),
            "usage": usage,
        }

    def _part(self, kind: Prose) -> Json:
        part = {"type": _PARTS[kind], "text": "".join(self._texts)}
        return part | {"annotations": [], "logprobs": self._logprobs} if kind == "text" else part

    def _add_item(self, prefix: str, **fields: Any) -> str:
        self._items.append({"id": _new_id(prefix), "status": "in_progress", **fields})
        return self._about_item("added")

    def _end_item(self, **fields: Any) -> str:
        self._items[-1] |= fields
        return self._about_item("done")

    def _about_item(self, news: str) -> str:
        index = len(self._items) - 1
        return self._event(f"output_item.{news}", output_index=index, item=self._items[index])

    def _in_item(self, kind: str, **fields: Any) -> str:
        index = len(self._items) - 1
        return self._event(kind, output_index=index, item_id=self._items[index]["id"], **fields)

    def _event(self, kind: str, **fields: Any) -> str:
        return event({"type": f"response.{kind}", "sequence_number": next(self._numbers), **fields})


def _new_id(prefix: str) -> str:
    return f"{prefix}_{uuid.uuid4().hex}"
