"""What `bench` does with several `-m`."""

import dataclasses
import json
from collections.abc import Mapping, Sequence
from pathlib import Path

import click

from .._bench.prompts import Task
from .._bench.settings import Setting, Sweeps, list_settings
from .._loading.setup import check_setup
from .._models import ModelName
from .._models.ids import by_id
from .._options import Loading, Sampling
from .._terminal.output import write
from .options import fetch

Contenders = Mapping[str, tuple[ModelName, Setting]]
"""Each file and its setting, by its id."""


def fetch_contenders(
    models: Sequence[str], drafts: Sequence[str], sweeps: Sweeps, loading: Loading
) -> Contenders:
    """Raises `ValueError` for wrong flags, before anything is fetched."""
    for model, setting in _one_setting_each(models, drafts, sweeps, loading).values():
        for name in filter(None, (model, setting.draft)):
            fetch(name)
    return _one_setting_each(models, drafts, sweeps, loading)  # A model may have brought a head.


def _one_setting_each(
    models: Sequence[str], drafts: Sequence[str], sweeps: Sweeps, loading: Loading
) -> Contenders:
    if len(drafts) > 1 or any(len(values) > 1 for values in sweeps.values()):
        raise ValueError("several -m are compared in one setting; give one -d, and no lists")
    if len(named := by_id(models)) < len(models):
        raise ValueError("-m names one file twice; name it once")
    contenders = {}
    for id, name in named.items():
        pair = check_setup(name, drafts[0] if drafts else None, {}).pair
        (setting,) = list_settings(loading, {"draft": [pair.draft], "mode": ["auto"], **sweeps})
        loading.device_requests(setting.draft is not None)
        contenders[id] = pair.model, setting
    return contenders


def bench_files(
    contenders: Contenders,
    tasks: Sequence[Task],
    sampling: Sampling,
    repeats: int,
    as_json: bool,
    report: Path | None,
) -> None:
    from .._bench.file_table import answer, as_text
    from .._bench.files import FileBench
    from .._devices.hardware import Hardware

    settings = [setting for _, setting in contenders.values()]
    loading, has_draft = settings[0].loading, any(setting.draft for setting in settings)
    with Hardware(loading.device_requests(has_draft), loading.workers) as hardware:
        comparison = FileBench(hardware, contenders).compare(tasks, sampling, repeats)
    figures = {"answer": answer(comparison), **dataclasses.asdict(comparison)}
    write((json.dumps(figures) if as_json else as_text(comparison)) + "\n")
    if report is not None:
        from .._bench.report import files_as_html

        save_report(report, files_as_html(comparison))


def save_report(path: Path, html: str) -> None:
    path.write_text(html, "utf-8", "replace")
    click.echo(f"The report is in {click.format_filename(path)}.", err=True)
