"""From results to figures, and from figures to a table."""

import statistics
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Self

from .._result import Result
from .settings import Setting


@dataclass(frozen=True)
class Row:
    setting: str
    mode: str
    kernels: str
    tokens_per_second: float
    speedup: float | None
    first_token_seconds: float
    acceptance: float | None
    hit_rate: float | None
    tokens_per_round: float | None
    same_tokens: bool | None
    """As plain decoding on the same kernels; None if that was not run."""

    @classmethod
    def compare(cls, runs: Mapping[Setting, Sequence[Result]]) -> list[Self]:
        """The first setting is the baseline."""
        baseline = _speed(next(iter(runs.values())))
        plain = {
            setting.kernels: _tokens(results)
            for setting, results in runs.items()
            if setting.speculation.mode == "ar"
        }
        rows = []
        for setting, results in runs.items():
            stats = [result.stats for result in results]
            hits = sum(s.cache_hits for s in stats)
            reference = plain.get(setting.kernels)
            rows.append(
                cls(
                    setting=setting.name,
                    mode=statistics.mode(s.mode for s in stats),
                    kernels=setting.kernels,
                    tokens_per_second=_speed(results),
                    speedup=_ratio(_speed(results), baseline),
                    first_token_seconds=statistics.median(s.first_token_seconds for s in stats),
                    acceptance=_ratio(
                        sum(s.accepted_tokens for s in stats), sum(s.drafted_tokens for s in stats)
                    ),
                    hit_rate=_ratio(hits, hits + sum(s.cache_misses for s in stats)),
                    tokens_per_round=_ratio(
                        sum(max(0, s.generated_tokens - 1) for s in stats),
                        sum(s.rounds for s in stats),
                    ),
                    same_tokens=None if reference is None else _tokens(results) == reference,
                )
            )
        return rows


def format_table(rows: Sequence[Row]) -> str:
    def show(value: float | None, pattern: str) -> str:
        return "-" if value is None else pattern.format(value)

    table = [
        ["setting", "tokens/s", "speed-up", "first token", "accepted", "hit rate", "same tokens"],
        *(
            [
                row.setting + (f" ({row.mode})" if row.setting.startswith("auto") else ""),
                show(row.tokens_per_second, "{:.1f}"),
                show(row.speedup, "{:.2f}x"),
                show(row.first_token_seconds, "{:.2f} s"),
                show(row.acceptance, "{:.2f}"),
                show(row.hit_rate, "{:.2f}"),
                {None: "-", True: "yes", False: "NO"}[
                    None if row.mode == "ar" else row.same_tokens
                ],
            ]
            for row in rows
        ),
    ]
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    return "\n".join(
        "  ".join([name.ljust(widths[0]), *map(str.rjust, cells, widths[1:])])
        for name, *cells in table
    )


def _speed(results: Sequence[Result]) -> float:
    """All tokens after the first of each reply, over all the time that they took."""
    timed = [result.stats for result in results if result.stats.tokens_per_second > 0]
    tokens = sum(stats.generated_tokens - 1 for stats in timed)
    seconds = sum((stats.generated_tokens - 1) / stats.tokens_per_second for stats in timed)
    return _ratio(tokens, seconds) or 0.0


def _tokens(results: Sequence[Result]) -> list[list[int]]:
    return [result.tokens for result in results]


def _ratio(numerator: float, denominator: float) -> float | None:
    return numerator / denominator if denominator else None
