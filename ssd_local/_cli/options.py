"""From the values of flags to checked options."""

from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import Any

import click

from .._errors import Error
from .._models import ModelName, locate
from .._options import Sampling
from .._progress import OnProgress
from .._text.files import read_text

INTERRUPTED = 130


@contextmanager
def as_usage_error() -> Iterator[None]:
    try:
        yield
    except Error:  # PromptTooLongError is a ValueError too, but is not a usage error.
        raise
    except ValueError as error:
        raise click.UsageError(str(error)) from error


def read_sampling(defaults: Sampling, options: Mapping[str, Any]) -> Sampling:
    files = {
        name: path for name in Sampling.declared if isinstance(path := options.get(name), Path)
    }
    texts = {name: read_text(path) for name, path in files.items()}
    with as_usage_error():
        sampling = defaults.updated({**options, **texts})
    try:
        _check_constraint(sampling)
    except ValueError as error:
        raise click.ClickException(
            f"{files.get('json_schema') or files['grammar']}: {error}"
        ) from error
    return sampling


def _check_constraint(sampling: Sampling) -> None:
    if not sampling.constrains:
        return
    from .._text.grammar.gbnf import add_gbnf
    from .._text.grammar.lark import Lark
    from .._text.grammar.schema import Schema

    if sampling.grammar is not None:
        add_gbnf(Lark({}), sampling.grammar)
    elif sampling.json_schema is not None:
        Schema(sampling.json_schema)


def show_progress() -> AbstractContextManager[OnProgress]:
    from .._terminal.progress import ProgressDisplay  # Importing rich is slow.

    return ProgressDisplay()


def fetch(name: ModelName) -> Path:
    with show_progress() as on_progress:
        return locate(name, on_progress)
