from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Chunk:
    """New tokens, and the text that they settle. Either may be empty."""

    text: str
    tokens: list[int]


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
