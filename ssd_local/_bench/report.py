"""A comparison as one HTML page that needs no other file. It opens with its answer and one plot."""

from collections.abc import Iterable
from importlib import resources
from typing import Any

import jinja2

from .._models import ModelName
from . import file_table, plots, table
from .comparison import Comparison
from .files import FileComparison
from .studies import Picture


def as_html(model: ModelName, comparison: Comparison, studies: Iterable[Picture]) -> str:
    simulated = "" if comparison.simulated_target_ms is None else " (simulated)"
    speed = Picture(
        f"Speed by task{simulated}",
        "Tokens after the first of each reply, over the time that they took.",
        plots.speed_by_task(comparison.settings),
    )
    words = ["", *map(table.in_words, comparison.settings)]
    rows = zip(words, table.main_table(comparison), strict=True)
    return _render(
        title=f"ssd-local bench: {model}{simulated}",
        answer=table.answer(comparison),
        table=[[described, *row] for described, row in rows],
        remarks=table.remarks(comparison),
        recommended=comparison.recommended,
        pictures=[speed, *studies],
    )


def files_as_html(comparison: FileComparison) -> str:
    caption = f"The lines are 95% intervals. Tokens are compared with {comparison.models[0].model}."
    return _render(
        title="ssd-local bench: " + ", ".join(row.model for row in comparison.models),
        answer=file_table.answer(comparison),
        table=file_table.main_table(comparison),
        remarks=file_table.remarks(comparison),
        recommended=None,
        pictures=[Picture("The files side by side", caption, plots.files(comparison.models))],
    )


def _render(**values: Any) -> str:
    source = resources.files(__package__).joinpath("report.html").read_text("utf-8")
    templates = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined)
    return templates.from_string(source).render(values)
