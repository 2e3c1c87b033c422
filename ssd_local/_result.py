from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Literal

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

Origin = Literal["branch", "draft", "lookup", "target"]


@dataclass(frozen=True)
class Logprob:
    """A token's log-probability under the target, before any bias, penalty or temperature."""

    token: int
    piece: bytes
    logprob: float
    top: "tuple[Logprob, ...]" = ()
    """The likeliest tokens at its position, as many as `logprobs` asked for."""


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
    """From the call to the first token."""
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
    """Without the end-of-turn token, and through the token that completed a stop string."""
    finish_reason: Literal["stop", "length", "cancelled"]
    seed: int
    stats: Stats
    logprobs: list[Logprob] | None = None
    """One for each token, if they were asked for."""
    logits: "NDArray[np.float32] | None" = field(default=None, compare=False)
    """From `generate(logits=True)`. A stream hands them out in its chunks, and keeps none."""
