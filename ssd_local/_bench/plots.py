"""The report's pictures, as SVG."""

import io
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager

import matplotlib
import numpy as np
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from .._native import core
from .figures import Estimate, Row
from .files import FileRow
from .table import in_words

Curves = Mapping[str, Mapping[float, float | None]]

_PASSES = {
    "verifying": ("#2f6db3", "target verifies: tokens kept / evaluated"),
    "drafting": ("#d9730d", "draft, while the target waits"),
    "branching": ("#3d9a5f", "draft, preparing outcomes"),
    "abandoned": ("#b5b5b5", "abandoned"),
}
_ROUNDS_SHOWN = 6


def speed_by_task(rows: Sequence[Row]) -> str:
    categories = list(rows[0].by_category)
    height = 0.8 / len(rows)
    with _drawing(1 + len(categories) * (0.2 + 0.22 * len(rows))) as (figure, svg):
        axes = figure.subplots()
        for index, row in enumerate(rows):
            bars = axes.barh(
                [place + (index + 0.5) * height - 0.4 for place in range(len(categories))],
                [speed.tokens_per_second for speed in row.by_category.values()],
                height,
                label=in_words(row),
                hatch="//" * (index // 10),  # the colours repeat after ten
            )
            axes.bar_label(bars, fmt="%.1f", padding=3)
        axes.set_yticks(range(len(categories)), categories)
        axes.invert_yaxis()
        axes.set_xlabel("tokens a second")
        figure.legend(loc="outside right upper", frameon=False)
    return svg.getvalue()


def files(rows: Sequence[FileRow]) -> str:
    """It has a panel for each figure that some file has, with the intervals."""
    panels: dict[tuple[str, str], list[Estimate | None]] = {
        ("Size, GB\n(less is better)", "{:.2f}"): [Estimate(row.bytes / 1e9, None) for row in rows],
        ("Tokens written a second\n(more is better)", "{:.1f}"): [
            r.tokens_per_second for r in rows
        ],
        ("Picks another token\n(less is better)", "{:.1%}"): [
            row.divergence.other_token if row.divergence else None for row in rows
        ],
    }
    panels = {key: estimates for key, estimates in panels.items() if any(estimates)}
    with _drawing(0.8 + 0.3 * len(rows)) as (figure, svg):
        (all_axes,) = figure.subplots(1, len(panels), sharey=True, squeeze=False)
        for axes, ((title, form), estimates) in zip(all_axes, panels.items(), strict=True):
            known = {place: each for place, each in enumerate(estimates) if each}
            values = np.array([each.value for each in known.values()])
            ends = np.array([each.interval or (each.value,) * 2 for each in known.values()])
            bars = axes.barh([*known], values, 0.6, xerr=abs(ends.T - values), color="#7db4f5")
            axes.bar_label(bars, [*map(form.format, values)], padding=4)
            axes.set(xticks=[], xlim=(0, 1.3 * ends.max() or 1))
            axes.set_title(title, loc="left", size=9)
            axes.spines["bottom"].set_visible(False)
        all_axes[0].set_yticks(range(len(rows)), [row.label for row in rows])
        all_axes[0].invert_yaxis()
    return svg.getvalue()


def shares(curves: Curves, x_label: str, logarithmic: bool = False) -> str:
    with _drawing(3) as (figure, svg):
        axes = figure.subplots()
        for name, curve in curves.items():
            points = sorted((x, y) for x, y in curve.items() if y is not None)
            axes.plot([x for x, _ in points], [y for _, y in points], marker="o", label=name)
        if logarithmic:
            axes.set_xscale("log", base=2)
        ticks = sorted({x for curve in curves.values() for x in curve})
        axes.set_xticks(ticks, [f"{x:g}" for x in ticks])
        axes.set(xlabel=x_label, ylim=(0, 1.02))
        axes.grid(alpha=0.3)
        figure.legend(loc="outside right upper", frameon=False)
    return svg.getvalue()


def timeline(timelines: Mapping[str, Sequence[core.Pass]]) -> str:
    """The same stretch of time from the middle of each reply."""
    windows = {name: _middle_rounds(passes) for name, passes in timelines.items()}
    length = max(end - begin for begin, end in windows.values())
    with _drawing(1.1 + 0.9 * len(timelines)) as (figure, svg):
        axes = figure.subplots()
        lanes: dict[float, str] = {}
        for index, (name, passes) in enumerate(timelines.items()):
            top, start = 2.6 * index, windows[name][0]
            lanes |= {top: f"{name}: target", top + 1: f"{name}: draft"}
            for work in passes:
                begin, end = (min(max(t - start, 0), length) * 1000 for t in (work.begin, work.end))
                if end == begin or work.kind.name not in _PASSES:
                    continue
                verifies = work.kind.name == "verifying"
                lane = top if verifies else top + 1
                colour = _PASSES[work.kind.name][0]
                axes.barh(lane, end - begin, left=begin, color=colour, edgecolor="white")
                if verifies and end - begin > 50 * length:
                    text = f"{work.kept} / {work.tokens}"
                    axes.text((begin + end) / 2, lane, text, ha="center", va="center", c="white")
        axes.set_yticks(list(lanes), list(lanes.values()))
        axes.invert_yaxis()
        axes.set_xlabel("milliseconds")
        key = [Patch(color=colour, label=text) for colour, text in _PASSES.values()]
        figure.legend(handles=key, loc="outside upper center", ncols=2, frameon=False)
    return svg.getvalue()


def _middle_rounds(passes: Sequence[core.Pass]) -> tuple[float, float]:
    rounds = [work for work in passes if work.kind.name == "verifying"]
    shown = rounds[max(0, len(rounds) - _ROUNDS_SHOWN) // 2 :][:_ROUNDS_SHOWN]
    return (shown[0].begin, shown[-1].end) if shown else (0, 0)


@contextmanager
def _drawing(inches_high: float) -> Iterator[tuple[Figure, io.StringIO]]:
    """The text is there once the block has ended."""
    # Labels stay text: the browser has the fonts for them, and a dollar sign is no formula.
    style = matplotlib.rc_context(
        {
            "svg.fonttype": "none",
            "text.parse_math": False,
            "font.size": 9,
            "axes.spines.top": False,
            "axes.spines.right": False,
        }
    )
    with style, warnings.catch_warnings(action="ignore", category=UserWarning):
        figure, svg = Figure((9, inches_high), layout="constrained"), io.StringIO()
        yield figure, svg
        document = io.StringIO()
        figure.savefig(
            document, format="svg", metadata=dict.fromkeys(["Date", "Creator", "Format", "Type"])
        )
        svg.write("<svg" + document.getvalue().partition("<svg")[2])
