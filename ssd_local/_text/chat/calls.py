"""Gives a reply's calls their ids, and cuts their arguments into pieces for a stream."""

from ..._result import ToolCall, ToolCallDelta, arguments_json
from .call_ids import new_id
from .reader import WrittenCall


class Calls:
    def __init__(self, prompt: list[int], seed: int) -> None:
        self.whole: list[ToolCall] = []
        self._sources = prompt, seed
        self._begun: ToolCall | None = None
        self._sent = ""  # So much of its arguments has been sent.

    def extend(self, written: WrittenCall) -> list[ToolCallDelta]:
        """With more of a call that is not yet whole."""
        call = self._identified(written)
        settled = arguments_json(call).rstrip('"]}')
        if not settled.startswith(self._sent) or settled == self._sent:
            return []
        new, self._begun, self._sent = settled.removeprefix(self._sent), call, settled
        return [ToolCallDelta(len(self.whole), call, new, is_last=False)]

    def finish(self, written: WrittenCall) -> ToolCallDelta:
        call = self._identified(written)
        text = arguments_json(call)
        if self._begun and not text.startswith(self._sent):
            # The model wrote a key twice. In JSON too the later one counts.
            text = f"{arguments_json(self._begun)[:-1]}, {text[1:]}"
        delta = ToolCallDelta(len(self.whole), call, text.removeprefix(self._sent), is_last=True)
        self.whole.append(call)
        self._begun, self._sent = None, ""
        return delta

    def _identified(self, written: WrittenCall) -> ToolCall:
        id = self._begun.id if self._begun else written.id
        if id is None or any(call.id == id for call in self.whole):
            id = new_id(*self._sources, len(self.whole))
        return ToolCall(id, written.name, written.arguments)
