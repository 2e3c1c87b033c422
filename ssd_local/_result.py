import json
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

Origin = Literal["branch", "draft", "lookup", "target"]
FinishReason = Literal["stop", "length", "cancelled", "tool_calls"]


@dataclass(frozen=True)
class Logprob:
    """A token's log-probability under the target, before any bias, penalty or temperature."""

    token: int
    piece: bytes
    logprob: float
    top: "tuple[Logprob, ...]" = ()
    """The likeliest tokens at its position, as many as `logprobs` asked for."""


@dataclass(frozen=True)
class ToolCall:
    """A call of one of the tools that were offered."""

    id: str
    name: str
    arguments: dict[str, Any]

    def to_openai(self) -> dict[str, Any]:
        """Returns the call as it stands in a message's `tool_calls`."""
        function = {"name": self.name, "arguments": arguments_json(self)}
        return {"id": self.id, "type": "function", "function": function}


def arguments_json(call: ToolCall) -> str:
    return json.dumps(call.arguments, ensure_ascii=False)


@dataclass(frozen=True)
class ToolCallDelta:
    """More of a call. A short call has just one."""

    index: int
    """This is the call's place among the reply's calls."""
    call: ToolCall
    """It has the arguments so far. The last string among them may still grow."""
    text: str
    """What is new of the arguments as JSON. A call's pieces add up to that."""
    is_last: bool


@dataclass(frozen=True)
class Tally:
    """A reply's totals so far. `Stats` has them at its end."""

    seconds: float
    """The first token came this long ago."""
    drafted_tokens: int
    accepted_tokens: int
    cache_hits: int
    cache_misses: int


@dataclass(frozen=True)
class Chunk:
    """New tokens, and the text that they settle. Either may be empty."""

    text: str
    tokens: list[int]
    pieces: list[bytes] = field(default_factory=list)
    """Each token's own bytes, which need not be whole characters."""
    origins: list[Origin] = field(default_factory=list)
    """Who proposed each token: a prepared `branch`, the `draft` while the target waited, the
    `lookup`, or nobody but the `target`."""
    logprobs: list[Logprob] | None = None
    logits: "NDArray[np.float32] | None" = field(default=None, compare=False)
    """With `logits=True`, the target's row for each token."""
    reasoning: str = ""
    tool_calls: list[ToolCall] = field(default_factory=list)
    """These are the calls that this chunk completes."""
    raw: str = field(default="", compare=False)
    """The text as the model wrote it, with its thinking and all markup."""
    tool_call_deltas: list[ToolCallDelta] = field(default_factory=list, compare=False)
    """The calls as they are written, including one that is then cut short."""
    tally: Tally | None = field(default=None, compare=False)
    """A chunk that has tokens has this."""


@dataclass(frozen=True)
class Stats:
    """How a reply was made."""

    mode: str
    """What ran: `ar`, `sd` or `ssd`. Under `auto`, the one that made most tokens."""
    reproducible: bool
    """Whether the seed gives these very tokens in every mode."""
    prompt_tokens: int
    cached_prompt_tokens: int
    generated_tokens: int
    first_token_seconds: float
    """This is the time from the call to the first token."""
    tokens_per_second: float
    """Tokens after the first, over the time after the first; zero if there were none."""
    rounds: int
    """Target passes after the prompt."""
    drafted_tokens: int
    accepted_tokens: int
    cache_hits: int
    """`ssd` rounds whose outcome was prepared."""
    cache_misses: int
    target_evaluations: int
    """Token positions computed after the prompt, wasted ones included."""
    draft_evaluations: int


@dataclass(frozen=True)
class Result:
    """A whole reply."""

    text: str
    tokens: list[int]
    """These leave out the end-of-turn token, and include a token that completed a stop string."""
    finish_reason: FinishReason
    """It is `length` also if a stop string cut short a reply under a schema."""
    seed: int
    stats: Stats
    logprobs: list[Logprob] | None = None
    """There is one for each token, if they were asked for."""
    logits: "NDArray[np.float32] | None" = field(default=None, compare=False)
    """`generate(logits=True)` sets these. A stream hands them out in its chunks, and keeps none."""
    reasoning: str = ""
    """The thinking, if it is separated from the text."""
    tool_calls: list[ToolCall] = field(default_factory=list)
    """A call that was cut short is left out."""
    raw: str = field(default="", compare=False)
    """The text as the model wrote it, with its thinking and all markup."""
    stop_string: str | None = None
    """The one of `stop` that ended the reply, if one did."""

    @property
    def message(self) -> dict[str, Any]:
        """The reply as a message, to append to the conversation."""
        message: dict[str, Any] = {"role": "assistant", "content": self.text}
        if self.reasoning:
            message["reasoning_content"] = self.reasoning
        if self.tool_calls:
            message["tool_calls"] = [call.to_openai() for call in self.tool_calls]
        return message
