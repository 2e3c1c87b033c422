"""From the values of flags to checked options."""

from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import Any

import click

from .._errors import Error
from .._models import ModelName, Pair, choose_pair, locate
from .._options import Loading, Sampling, Speculation
from .._progress import OnProgress
from .._text.files import read_text

INTERRUPTED = 130


@contextmanager
def as_usage_error() -> Iterator[None]:
    try:
        yield
    except Error:  # PromptTooLongError is a ValueError too, but not a usage error
        raise
    except ValueError as error:
        raise click.UsageError(str(error)) from error


def pair_here(model: str | None, draft: str | None) -> Pair:
    """With the model's own head as its draft, if that applies."""
    pair = choose_pair(model, draft)
    if pair.takes_own_head:
        from .._models.heads import with_own_head  # which loads llama.cpp

        return with_own_head(pair)
    return pair


def engine_options(
    model: str | None, draft: str | None, options: Mapping[str, Any]
) -> tuple[Pair, Loading, Speculation]:
    """Checked as `Engine` would, before anything is fetched."""
    with as_usage_error():
        pair = pair_here(model, draft)
        loading = Loading().updated(options)
        loading.device_requests(pair.draft is not None)
        speculation = Speculation().updated(options)
        speculation.check_draft(pair.draft is not None)
    return pair, loading, speculation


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
    from .._terminal.progress import ProgressDisplay  # rich is slow to import

    return ProgressDisplay()


def fetch(name: ModelName) -> Path:
    with show_progress() as on_progress:
        return locate(name, on_progress)
