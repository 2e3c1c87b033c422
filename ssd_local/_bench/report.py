"""A comparison as one HTML page that needs no other file."""

from collections.abc import Iterable
from importlib import resources

import jinja2

from .._models import ModelName
from . import plots
from .comparison import Comparison
from .studies import Picture
from .table import main_table, remarks


def as_html(model: ModelName, comparison: Comparison, studies: Iterable[Picture]) -> str:
    simulated = "" if comparison.simulated_target_ms is None else " (simulated)"
    speed = Picture(
        f"Speed by task{simulated}",
        "Tokens after the first of each reply, over the time that they took.",
        plots.speed_by_task(comparison.settings),
    )
    source = resources.files(__package__).joinpath("report.html").read_text("utf-8")
    templates = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined)
    return templates.from_string(source).render(
        title=f"ssd-local bench: {model}{simulated}",
        table=main_table(comparison),
        remarks=remarks(comparison),
        recommended=comparison.recommended,
        pictures=[speed, *studies],
    )
