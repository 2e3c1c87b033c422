"""A comparison of files as an answer, cells and remarks, for the terminal and the report alike."""

from collections.abc import Iterator

from .._devices.machine import as_size
from .._text.tables import aligned
from .figures import Estimate
from .files import PROMPT_TOKENS, FileComparison, FileRow
from .table import Table, doubts_about, without_empty_columns

# This rule of thumb is in nats a token. Good files of four bits lie near it.
CLOSE = 0.05


def answer(comparison: FileComparison) -> str:
    first, *rest = comparison.models
    alike = [(row, row.divergence) for row in rest if row.divergence]
    if not alike:
        fastest = max(comparison.models, key=lambda row: row.tokens_per_second.value)
        return (
            f"{fastest.label} writes fastest, at {fastest.tokens_per_second.value:.0f} tokens a "
            f"second; no other file is of {first.label}'s model, so their answers are not compared."
        )
    largest = max((row for row, _ in alike), key=lambda row: row.bytes)
    if largest.bytes > 1.01 * first.bytes:
        return (
            f"To learn which file to keep, name {largest.label} first: the others are measured "
            "against the first, which should be the most exact."
        )
    if close := [(row, found) for row, found in alike if found.kl.value <= CLOSE]:
        row, found = min(close, key=lambda each: each[0].bytes)
        pace = f", and writes {row.speedup.value:.1f} times as fast" if row.speedup else ""
        return (
            f"Keep {row.label}, the smallest file that stays close to {first.label}: it picks the "
            f"same next token {1 - found.other_token.value:.0%} of the time, takes "
            f"{row.bytes / first.bytes:.0%} of the room{pace}."
        )
    row, found = min(alike, key=lambda each: each[1].kl.value)
    return (
        f"Keep {first.label} if you have room for it: even the closest other file, {row.label}, "
        f"picks another next token {found.other_token.value:.0%} of the time."
    )


def main_table(comparison: FileComparison) -> Table:
    return without_empty_columns([_cells(row) for row in comparison.models])


def remarks(comparison: FileComparison) -> Iterator[str]:
    first, *rest = comparison.models
    yield f"Machine: {comparison.machine}."
    yield f"Setting: {comparison.setting}."
    for row in comparison.models:
        if row.draft or row.placement != "target on CPU":
            draft = f"; its draft is {row.draft}" if row.draft else ""
            yield f"{row.label}: {row.placement}{draft}."
    yield (
        "Speeds are in tokens a second, and a token is a word or a part of one. Reading is of "
        f"{PROMPT_TOKENS} tokens. Brackets have 95% intervals."
    )
    if any(row.divergence for row in rest):
        yield (
            f"The last two columns are measured on the replies of {first.label}: how often a file "
            "would pick another next token, and how far its odds for that token differ (KL "
            f"divergence, in nats). Up to {CLOSE} counts as close, which is a rule of thumb."
        )
        if others := [row.label for row in rest if not row.divergence]:
            yield f"These are of another model, and are not compared so: {', '.join(others)}."
    speedups = {row.label: row.speedup.interval for row in rest if row.speedup}
    yield from doubts_about(comparison.others_share, speedups)


def as_text(comparison: FileComparison) -> str:
    parts = [answer(comparison)], aligned(main_table(comparison)), remarks(comparison)
    return "\n\n".join(map("\n".join, parts))


def _cells(row: FileRow) -> dict[str, str]:
    found = row.divergence
    return {
        "file": row.label,
        "type": row.quantization if row.label == row.model else "-",
        "size": as_size(row.bytes),
        "memory": as_size(row.peak_memory_bytes) if row.peak_memory_bytes else "-",
        "reads": _show(row.prompt_tokens_per_second, ".0f"),
        "writes": _show(row.tokens_per_second, ".1f"),
        "over the first": _show(row.speedup, ".2f"),
        "another token": _show(found.other_token if found else None, ".1%"),
        "divergence": _show(found.kl if found else None, ".4f"),
    }


def _show(estimate: Estimate | None, form: str) -> str:
    if estimate is None:
        return "-"
    interval = "-".join(format(end, form) for end in estimate.interval or ())
    return f"{estimate.value:{form}}" + f" ({interval})" * bool(interval)
