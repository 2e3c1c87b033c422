"""Progress on standard error: a passing bar on a terminal, and elsewhere a line for each step."""

import click
from rich import progress as bars
from rich.console import Console
from rich.table import Column

from .._closing import Closing
from .._progress import Progress
from .output import printable

_VERBS = {
    "download": "Downloading",
    "convert": "Converting",
    "quantize": "Quantizing",
    "measure": "Trying drafts for",
    "place": "Trying devices for",
    "load": "Loading",
    "prompt": "Reading the prompt",
}
_SHORT_PROMPT = 64  # The prefill of so few tokens is too quick to need a bar.


class ProgressDisplay(Closing):
    """An `on_progress` callback. Leaving its `with` block removes an unfinished bar."""

    def __init__(self) -> None:
        self._console = Console(stderr=True)
        self._step: tuple[str, str] | None = None
        self._bar: bars.Progress | None = None

    def __call__(self, progress: Progress) -> None:
        if (step := (progress.stage, progress.name)) != self._step:
            self.close()
            self._step = step
            self._begin(progress)
        if progress.done >= progress.total:
            self.close()
        elif self._bar is not None:
            self._bar.update(self._bar.task_ids[0], completed=progress.done, total=progress.total)

    def close(self) -> None:
        self._step = None
        if self._bar is not None:
            self._bar.stop()
            self._bar = None

    def _begin(self, progress: Progress) -> None:
        title = printable(f"{_VERBS[progress.stage]} {progress.name}".strip())
        left = progress.total - progress.done
        if left <= (_SHORT_PROMPT if progress.stage == "prompt" else 0):
            return
        if not self._console.is_interactive:
            if progress.stage not in ("load", "prompt"):
                click.echo(title, err=True)
            return
        self._bar = bars.Progress(
            bars.TextColumn(
                "{task.description}", markup=False, table_column=Column(ratio=1, no_wrap=True)
            ),
            bars.BarColumn(20),
            bars.DownloadColumn() if progress.stage == "download" else bars.TaskProgressColumn(),
            bars.TimeRemainingColumn(compact=True),
            console=self._console,
            transient=True,
            expand=True,
            refresh_per_second=2,  # Drawing takes a core from the model.
            redirect_stdout=False,
        )
        self._bar.add_task(title, total=progress.total, completed=progress.done)
        self._bar.start()
