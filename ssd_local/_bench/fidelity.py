"""How a setting's tokens compare with plain decoding's."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from .._options import Sampling
from .engines import MeasuredReply
from .measure import Bench, with_progress
from .prompts import Task


@dataclass(frozen=True)
class Difference:
    prompt: int
    """The prompt and the position are counted from 1."""
    position: int
    plain_token: int
    token: int
    logit_margin: float
    """The target's logit for plain decoding's token, less that for this one."""

    def __str__(self) -> str:
        return (
            f"token {self.position} of prompt {self.prompt}: id {self.token} for "
            f"{self.plain_token}, with a logit margin of {self.logit_margin:.3f}"
        )


class Fidelity:
    def __init__(self, bench: Bench, tasks: Sequence[Task], sampling: Sampling) -> None:
        self._bench = bench
        self._plain = [
            bench.plain_reply(task, sampling) for task in with_progress(tasks, "plain replies")
        ]
        self._plain_log_probability: float | None = None

    def differences(self, replies: Sequence[MeasuredReply]) -> Iterator[Difference]:
        """Yields the first difference in each reply."""
        for index, reply in enumerate(replies):
            prompt = index % len(self._plain)
            pairs = zip(self._plain[prompt].tokens, reply.tokens, strict=False)
            for position, (expected, token) in enumerate(pairs):
                if token != expected:
                    before = reply.prompt + reply.tokens[:position]
                    (logits,) = self._bench.engines.logits(self._bench.plain, before, [token])
                    margin = float(logits[expected] - logits[token])
                    yield Difference(prompt + 1, position + 1, expected, token, margin)
                    break

    def largest_margin(self, replies: Sequence[MeasuredReply]) -> float:
        """Where greedy replies differ, the most by which any token is not the target's best.

        This also vouches for what follows the first difference.
        """
        margins = [0.0]
        for index, reply in enumerate(replies):
            plain = self._plain[index % len(self._plain)]
            for one in (plain, reply) if reply.tokens != plain.tokens else ():
                rows = self._bench.engines.logits(self._bench.plain, one.prompt, one.tokens)
                margins.append(np.max(rows.max(axis=1) - rows[range(len(rows)), one.tokens]))
        return float(np.max(margins))

    def log_probability_cost(self, replies: Sequence[MeasuredReply]) -> float:
        """Nats a token by which the target finds these replies less likely than its own."""
        if self._plain_log_probability is None:
            self._plain_log_probability = self._log_probability(self._plain)
        return self._plain_log_probability - self._log_probability(replies[: len(self._plain)])

    def _log_probability(self, replies: Sequence[MeasuredReply]) -> float:
        total = 0.0
        for reply in with_progress(replies, "scoring"):
            rows = self._bench.engines.logits(self._bench.plain, reply.prompt, reply.tokens)
            for logits, token in zip(rows, reply.tokens, strict=True):
                shifted = logits - logits.max()
                total += float(shifted[token] - np.log(np.exp(shifted).sum(dtype=np.float64)))
        return total / sum(len(reply.tokens) for reply in replies)
