"""The report of race.py, as far as its results go."""

from collections.abc import Iterable, Sequence
from typing import Any

MODES = ("ar", "sd", "ssd", "auto")
RANDOM = "RANDOM WEIGHTS: passes cost what a real model's do, but the agreement is made up."

Results = dict[str, Any]


def is_exact(results: Results) -> bool:
    stages = results["exactness"], results["placements"]
    return all(trial["exact"] for stage in stages for trial in stage.values())


def as_markdown(results: Results) -> str:
    machine = results["machine"]
    parts = [f"# {results['title']}", *[RANDOM] * machine.get("random weights", False)]
    parts.append(f"```\n{machine['doctor'].rstrip()}\n```")
    for stage in ("exactness", "placements"):
        if results[stage]:
            heading = ["Placement", *MODES[:3], "Largest margin, logits", "Exact"]
            rows = ([name, *cells_of(trial)] for name, trial in results[stage].items())
            parts += [f"## {stage.capitalize()}, in tokens a second", table(heading, rows)]
    if results["race"]:
        heading = ["Placement", *MODES, "llama-server", "The same with the draft"]
        rows = ([name, *(f"{s:.1f}" for s in speeds)] for name, speeds in results["race"].items())
        parts += ["## The race, in tokens a second", table(heading, rows)]
    return "\n\n".join(parts) + "\n"


def cells_of(trial: dict[str, Any]) -> list[str]:
    if trial["skipped"]:
        return ["", "", "", "", f"Not run: {trial['skipped']}"]
    speeds = [f"{run['figures']['tokens_per_second']:.1f}" for run in trial["runs"]]
    margin = max(run["largest_margin"] for run in trial["runs"])
    return [*speeds, f"{margin:.2f}", "yes" if trial["exact"] else "NO"]


def table(heading: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in (heading, ["---"] * len(heading), *rows))
