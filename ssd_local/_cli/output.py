import sys

import click

from .._result import Result


def write(text: str) -> None:
    """To standard output, whose encoding may lack some of the characters."""
    click.echo(text.encode(sys.stdout.encoding, errors="replace"), nl=False)


def summarize(result: Result) -> str:
    stats = result.stats
    parts = [
        f"{stats.generated_tokens} tokens, {stats.tokens_per_second:.1f} a second, by {stats.mode}",
        f"first after {stats.first_token_seconds:.2f} s",
    ]
    if stats.drafted_tokens:
        parts.append(f"{stats.accepted_tokens / stats.drafted_tokens:.0%} of draft tokens kept")
    if outcomes := stats.cache_hits + stats.cache_misses:
        parts.append(f"{stats.cache_hits / outcomes:.0%} of outcomes prepared")
    if result.finish_reason == "length":
        parts.append("cut at the limit of --max-tokens or --ctx-size")
    return "; ".join([*parts, f"seed {result.seed}"])
