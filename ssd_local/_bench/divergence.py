"""How far one file's next-token distributions lie from another's, on the same text."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from .._models.header import Header
from .figures import Estimate

# Whole rows would take gigabytes. The tokens beyond these count as one, which lowers the figure a
# little.
_KEPT_TOKENS = 1024


def are_one_model(first: Header, other: Header) -> bool:
    """Headers cannot tell a model from its own fine-tune, and the measure holds for that too."""

    def shape(header: Header) -> object:
        settings = ("embedding_length", "feed_forward_length", "expert_count")
        return header.architecture, header.trunk_layers, [*map(header.number, settings)]

    return shape(first) == shape(other) and first.spellings == other.spellings


class Reference(NamedTuple):
    """The first file's likeliest tokens at each position of one reply."""

    tokens: NDArray[np.intp]
    probabilities: NDArray[np.float64]
    best: NDArray[np.intp]

    @classmethod
    def of(cls, logits: NDArray[np.float32]) -> Self:
        kept = min(_KEPT_TOKENS, logits.shape[1])
        tokens = np.argpartition(logits, -kept)[:, -kept:].copy()
        return cls(tokens, _probabilities(logits, tokens), logits.argmax(axis=1))

    def compare(self, logits: NDArray[np.float32]) -> tuple[float, int, int]:
        """Returns the sum of divergences, the rows with another best token, and all the rows."""
        ours, theirs = self.probabilities, _probabilities(logits, self.tokens)
        nats = np.sum(ours * np.log(ours / theirs))
        return max(0, float(nats)), int(np.sum(logits.argmax(axis=1) != self.best)), len(logits)


@dataclass(frozen=True)
class Divergence:
    kl: Estimate
    """The Kullback-Leibler divergence is in nats a token."""
    other_token: Estimate
    """At this share of positions, another token is the likeliest."""

    @classmethod
    def of(cls, replies: Sequence[tuple[float, int, int]]) -> Self:
        """Each is what `Reference.compare` gave for one reply."""
        sums = np.array(replies)
        return cls(Estimate.of(sums[:, [0, 2]]), Estimate.of(sums[:, [1, 2]]))


def _probabilities(logits: NDArray[np.float32], tokens: NDArray[np.intp]) -> NDArray[np.float64]:
    """The last column has that of all other tokens together."""
    weights = np.exp(logits - logits.max(axis=1, keepdims=True))
    kept = np.take_along_axis(weights, tokens, axis=1)
    np.put_along_axis(weights, tokens, 0, axis=1)
    shares = np.column_stack([kept, weights.sum(axis=1, dtype=np.float64)])
    shares /= shares.sum(axis=1, keepdims=True)
    return shares.clip(np.finfo(np.float32).tiny)
