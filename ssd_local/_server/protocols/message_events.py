"""The replies of Anthropic's `/v1/messages`."""

import uuid
from collections.abc import Iterator

from ..._openai.responses import Json
from ..._result import Result, ToolCall, ToolCallDelta
from ..errors import RefusalError
from ..requests import Served
from ..writers import BlockWriter, Prose, event, with_statistics

_TYPES = {"reasoning": "thinking", "text": "text"}
_STOP_REASONS = {"stop": "end_turn", "length": "max_tokens", "tool_calls": "tool_use"}


class MessageWriter(BlockWriter):
    keep_alive = event({"type": "ping"})

    def __init__(self, served: Served) -> None:
        self._context = served.generator.model.context
        self._blocks: list[Json] = []
        self._texts: list[str] = []  # These are the pieces of the open block.
        self._message = {
            "id": f"msg_{uuid.uuid4().hex}",
            "type": "message",
            "role": "assistant",
            "model": served.model,
            "content": self._blocks,
            "stop_reason": None,
            "stop_sequence": None,
        }

    def opening(self, prompt_tokens: int) -> Iterator[str]:
        message = self._message | {"usage": _usage(prompt_tokens, cached=0, written=0)}
        yield event({"type": "message_start", "message": message})

    def failure(self, refusal: RefusalError) -> Iterator[str]:
        yield event(refusal.for_anthropic())

    def _begin(self, kind: Prose) -> Iterator[str]:
        self._texts = []
        signed = {"signature": ""} if kind == "reasoning" else {}
        yield self._start({"type": _TYPES[kind], _TYPES[kind]: "", **signed})

    def _add(self, kind: Prose, text: str) -> Iterator[str]:
        self._texts.append(text)
        yield self._in_block("delta", delta={"type": f"{_TYPES[kind]}_delta", _TYPES[kind]: text})

    def _end(self, kind: Prose, is_cut: bool) -> Iterator[str]:
        self._blocks[-1][_TYPES[kind]] = "".join(self._texts)
        if kind == "reasoning":
            yield self._in_block("delta", delta={"type": "signature_delta", "signature": ""})
        yield self._in_block("stop")

    def _begin_call(self, call: ToolCall) -> Iterator[str]:
        yield self._start({"type": "tool_use", "id": call.id, "name": call.name, "input": {}})

    def _add_to_call(self, delta: ToolCallDelta) -> Iterator[str]:
        self._blocks[-1]["input"] = delta.call.arguments
        more = {"type": "input_json_delta", "partial_json": delta.text}
        yield self._in_block("delta", delta=more)

    def _end_call(self, is_cut: bool) -> Iterator[str]:
        yield self._in_block("stop")

    def _finish(self, result: Result) -> Iterator[str]:
        whole = self._whole(result)
        delta = {name: whole[name] for name in ("stop_reason", "stop_sequence")}
        ending = {"type": "message_delta", "delta": delta, "usage": whole["usage"]}
        yield event(with_statistics(ending, result))
        yield event({"type": "message_stop"})

    def _whole(self, result: Result) -> Json:
        stats = result.stats
        reason = _STOP_REASONS[result.finish_reason]
        if reason == "end_turn" and result.stop_string:
            reason = "stop_sequence"
        elif reason == "max_tokens" and stats.prompt_tokens + len(result.tokens) >= self._context:
            reason = "model_context_window_exceeded"
        return self._message | {
            "stop_reason": reason,
            "stop_sequence": result.stop_string if reason == "stop_sequence" else None,
            "usage": _usage(
                stats.prompt_tokens, stats.cached_prompt_tokens, stats.generated_tokens
            ),
        }

    def _start(self, block: Json) -> str:
        self._blocks.append(block)
        return self._in_block("start", content_block=block)

    def _in_block(self, news: str, **fields: Json) -> str:
        return event({"type": f"content_block_{news}", "index": len(self._blocks) - 1, **fields})


def _usage(prompt_tokens: int, cached: int, written: int) -> Json:
    return {
        "input_tokens": prompt_tokens - cached,
        "cache_read_input_tokens": cached,
        "cache_creation_input_tokens": 0,
        "output_tokens": written,
    }
