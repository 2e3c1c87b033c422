"""From replies to figures."""

import statistics
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from .engines import MeasuredReply
from .fidelity import Difference
from .prompts import Task
from .settings import Setting

Interval = tuple[float, float] | None

_RESAMPLES = 2000


@dataclass(frozen=True)
class Estimate:
    value: float
    interval: Interval
    """It is 95%, from resampling the replies, and needs three of them."""

    @classmethod
    def of(cls, replies: NDArray[np.float64]) -> Self:
        """Each row has a numerator and a denominator. The value is the ratio of their sums."""
        replies = replies[replies[:, 1] > 0]
        interval = _interval(replies, lambda sums: sums[..., 0] / sums[..., 1])
        return cls(_ratio(*replies.sum(axis=0)) or 0.0, interval)


@dataclass(frozen=True)
class Speed:
    tokens_per_second: float
    """All tokens after the first of each reply, over all the time that they took."""
    spread: float | None
    """The standard deviation of single replies' speeds."""
    speedup: float | None
    speedup_interval: Interval
    """95%, from resampling the pairs of replies that took turns."""

    @classmethod
    def against(cls, baseline: Sequence[MeasuredReply], replies: Sequence[MeasuredReply]) -> Self:
        speeds = [s for reply in replies if (s := reply.result.stats.tokens_per_second) > 0]
        pairs = np.hstack([tokens_and_seconds(replies), tokens_and_seconds(baseline)])
        pairs = pairs[pairs.all(axis=1)]

        def speedup(sums: NDArray[np.float64]) -> NDArray[np.float64]:
            return sums[..., 0] / sums[..., 1] * sums[..., 3] / sums[..., 2]

        return cls(
            tokens_per_second=speed_of(replies),
            spread=statistics.stdev(speeds) if len(speeds) > 1 else None,
            speedup=float(speedup(pairs.sum(axis=0))) if len(pairs) else None,
            speedup_interval=_interval(pairs, speedup) if replies != baseline else None,
        )


@dataclass(frozen=True)
class Row(Speed):
    setting: str
    description: str
    """This names the setting in plain words."""
    mode: str
    kernels: str
    simulated: bool
    by_category: dict[str, Speed]
    first_token_seconds: float
    acceptance: float | None
    hit_rate: float | None
    tokens_per_round: float | None
    target_evaluations_per_token: float | None
    """Plain decoding makes one."""
    draft_evaluations_per_token: float | None
    relative_flops: float | None
    """Estimated as evaluations times parameters, over the same for plain decoding."""
    peak_memory_bytes: int | None = None
    same_tokens: bool | None = None
    """As plain decoding; None where the comparison would say nothing."""
    first_difference: Difference | None = None
    log_probability_cost: float | None = None
    """In nats a token, for a setting that changes the output."""

    @classmethod
    def of(
        cls,
        setting: Setting,
        replies: Sequence[MeasuredReply],
        baseline: Sequence[MeasuredReply],
        tasks: Sequence[Task],
        simulated: bool,
    ) -> Self:
        def within(category: str, runs: Sequence[MeasuredReply]) -> list[MeasuredReply]:
            return [r for i, r in enumerate(runs) if tasks[i % len(tasks)].category == category]

        stats = [reply.result.stats for reply in replies]
        tokens = sum(len(reply.tokens) - 1 for reply in replies)
        target = sum(s.target_evaluations for s in stats)
        draft = sum(s.draft_evaluations for s in stats)
        return cls(
            **asdict(Speed.against(baseline, replies)),
            setting=setting.name,
            description=setting.description,
            mode=statistics.mode(s.mode for s in stats),
            kernels=setting.loading.kernels,
            simulated=simulated,
            by_category={
                category: Speed.against(within(category, baseline), within(category, replies))
                for category in dict.fromkeys(task.category for task in tasks)
            },
            first_token_seconds=statistics.median(s.first_token_seconds for s in stats),
            acceptance=acceptance_of(replies),
            hit_rate=hit_rate_of(replies),
            tokens_per_round=_ratio(tokens, sum(s.rounds for s in stats)),
            target_evaluations_per_token=_ratio(target, tokens),
            draft_evaluations_per_token=_ratio(draft, tokens),
            relative_flops=_ratio(target + draft * replies[0].draft_size, tokens),
        )


def speed_of(replies: Sequence[MeasuredReply]) -> float:
    return _ratio(*tokens_and_seconds(replies).sum(axis=0)) or 0.0


def acceptance_of(replies: Sequence[MeasuredReply]) -> float | None:
    stats = [reply.result.stats for reply in replies]
    return _ratio(sum(s.accepted_tokens for s in stats), sum(s.drafted_tokens for s in stats))


def hit_rate_of(replies: Sequence[MeasuredReply]) -> float | None:
    hits = sum(reply.result.stats.cache_hits for reply in replies)
    return _ratio(hits, hits + sum(reply.result.stats.cache_misses for reply in replies))


def tokens_and_seconds(replies: Sequence[MeasuredReply]) -> NDArray[np.float64]:
    rows = np.zeros((len(replies), 2))
    for row, reply in zip(rows, replies, strict=True):
        stats = reply.result.stats
        if stats.tokens_per_second > 0:
            row[:] = (stats.generated_tokens - 1) * np.array([1, 1 / stats.tokens_per_second])
    return rows


def _interval(
    rows: NDArray[np.float64], figure: Callable[[NDArray[np.float64]], NDArray[np.float64]]
) -> Interval:
    """`figure` is given the sums of the columns, for each resampling of the rows."""
    if len(rows) < 3:
        return None
    resampled = np.random.default_rng(0).choice(rows, (_RESAMPLES, len(rows)))
    low, high = np.percentile(figure(resampled.sum(axis=1)), [2.5, 97.5])
    return float(low), float(high)


def _ratio(numerator: float, denominator: float) -> float | None:
    return float(numerator / denominator) if denominator else None
