"""The bench's figures as cells and remarks, for the terminal and the report alike."""

from collections.abc import Iterator, Mapping, Sequence

from .._text.tables import aligned
from .comparison import Comparison
from .figures import Interval, Row
from .placements import Trial

Table = list[list[str]]
"""The first row is the heading."""

_MOST_FOR_OTHERS = 0.1
_WIDEST_INTERVAL = 1.35  # its upper end over its lower


def main_table(comparison: Comparison) -> Table:
    return without_empty_columns([_cells(row) for row in comparison.settings])


def without_empty_columns(rows: Sequence[Mapping[str, str]]) -> Table:
    headings = [name for name in rows[0] if any(row[name] != "-" for row in rows)]
    return [headings, *([row[name] for name in headings] for row in rows)]


def category_table(comparison: Comparison) -> Table:
    return [
        ["tokens/s", *comparison.settings[0].by_category],
        *(
            [label(row), *(f"{speed.tokens_per_second:.1f}" for speed in row.by_category.values())]
            for row in comparison.settings
        ),
    ]


def remarks(comparison: Comparison) -> Iterator[str]:
    if comparison.simulated_costs is not None:
        yield (
            f"SIMULATED: the target's recorded tokens were replayed at "
            f"{comparison.simulated_costs}. The draft really ran."
        )
    yield f"Machine: {comparison.machine}."
    yield f"Placement: {comparison.placement}."
    yield f"Speed-ups are over '{comparison.baseline}', with 95% intervals."
    others = (row for row in comparison.settings if row.setting != comparison.baseline)
    yield from doubts_about(
        comparison.others_share, {r.setting: r.speedup_interval for r in others}
    )
    yield "Evaluations (target + draft) and estimated FLOPs are for a token; plain decoding is 1."
    for row in comparison.settings:
        if (found := row.first_difference) is not None:
            yield f"'{row.setting}' first differs from plain decoding at {found}."
        if row.log_probability_cost is not None:
            yield (
                f"'{row.setting}' changes the output. It costs "
                f"{row.log_probability_cost:.3f} nats a token in the target's log-probability."
            )


def doubts_about(others_share: float, speedups: Mapping[str, Interval]) -> Iterator[str]:
    if others_share > _MOST_FOR_OTHERS:
        yield (
            f"NOISY: other programs took {others_share:.0%} of the cores' time, which "
            "slows some settings far more than others. Run this again on an idle machine."
        )
    if unsure := [f"'{name}'" for name, interval in speedups.items() if not _is_precise(interval)]:
        yield (
            f"NOISY: noise hides the speed-up of {', '.join(unsure)}. "
            "Add prompts, or raise --repeats."
        )


def _is_precise(interval: Interval) -> bool:
    low, high = interval or (0, 1)
    return high <= low * _WIDEST_INTERVAL


def answer(comparison: Comparison) -> str:
    rows = {row.setting: row for row in comparison.settings}
    best, baseline = rows.get(comparison.best or ""), rows[comparison.baseline]
    if best is None:
        return "Every one of these settings changes what the model says, so none is recommended."
    opening = "With the simulated target, use" if best.simulated else "Use"
    pace = f"{best.tokens_per_second:.0f} tokens a second"
    if best is not baseline and best.speedup:
        pace += f", {best.speedup:.1f} times as fast as \u201c{baseline.description}\u201d"
    return f"{opening} \u201c{best.description}\u201d: it writes {pace}."


def in_words(row: Row) -> str:
    return row.description + " (simulated)" * row.simulated


def label(row: Row) -> str:
    notes = [row.mode] if row.setting.startswith("auto") else []
    notes += ["simulated"] if row.simulated else []
    return f"{row.setting} ({', '.join(notes)})" if notes else row.setting


def as_text(comparison: Comparison) -> str:
    parts = ["\n".join(aligned(main_table(comparison)))]
    if len(comparison.settings[0].by_category) > 1:
        parts.append("\n".join(aligned(category_table(comparison))))
    parts.append("\n".join(remarks(comparison)))
    if comparison.recommended is not None:
        case = "" if comparison.simulated_target_ms is None else " for the simulated target"
        parts.append(f"Recommended{case}:\n  {comparison.recommended}")
    return "\n\n".join(parts)


def _cells(row: Row) -> dict[str, str]:
    memory = row.peak_memory_bytes
    return {
        "setting": label(row),
        "tokens/s": _show("{:.1f}", row.tokens_per_second),
        "spread": _show("{:.1f}", row.spread),
        "speed-up": _show("{:.2f}x", row.speedup),
        "interval": _show("{0[0]:.2f}-{0[1]:.2f}", row.speedup_interval),
        "first token": _show("{:.2f} s", row.first_token_seconds),
        "accepted": _show("{:.2f}", row.acceptance),
        "hit rate": _show("{:.2f}", row.hit_rate),
        "peak MB": _show("{:.0f}", memory and memory / 1e6),
        "evaluations": _show(
            "{:.2f} + {:.2f}", row.target_evaluations_per_token, row.draft_evaluations_per_token
        ),
        "FLOPs": _show("{:.2f}", row.relative_flops),
        "same tokens": {None: "-", True: "yes", False: "NO"}[row.same_tokens],
    }


def trial_lines(trial: Trial) -> Iterator[str]:
    if trial.skipped:
        yield f"Skipped {trial.placement}: {trial.skipped}"
        return

    yield f"{trial.placement[0].upper()}{trial.placement[1:]} ({' '.join(trial.arguments)})"
    table = [
        ["mode", "tokens/s", "over ar", "interval", "accepted", "hit rate", "overlap", "tokens"]
    ]
    for run in trial.runs:
        cells = _cells(run.figures)
        usual = ("setting", "tokens/s", "speed-up", "interval", "accepted", "hit rate")
        tokens = (
            "same" if run.figures.same_tokens else f"differ by {run.largest_margin:.3f} at most"
        )
        table.append([*(cells[name] for name in usual), _show("{:.0%}", run.overlap), tokens])
    yield from aligned(table, left=(0, 7))
    for run in trial.runs:
        yield from (f"{run.figures.setting} differs at {found}." for found in run.differences)


def _show(pattern: str, *values: object) -> str:
    return "-" if None in values else pattern.format(*values)
