"""What Tab offers."""

from pathlib import Path
from typing import Any

from prompt_toolkit.completion import (
    Completer,
    NestedCompleter,
    PathCompleter,
    WordCompleter,
    merge_completers,
)

from .._models.downloads import fetched_names
from .._models.names import catalogue
from .._models.store import converted_names


def commands(after: dict[str, Any]) -> Completer:
    """`after` has what may follow each command: nothing, a set of words, or a completer."""
    names = WordCompleter([*after], sentence=True)  # The nested one takes a slash for a word's end.
    return merge_completers([names, NestedCompleter.from_nested_dict(after)], deduplicate=True)


def paths() -> Completer:
    return PathCompleter(expanduser=True)


def models() -> Completer:
    """Offers the pairs, the models that were fetched or converted, and GGUF files."""

    def may_be_a_model(path: str) -> bool:
        return path.lower().endswith(".gguf") or Path(path).is_dir()

    names = WordCompleter(
        lambda: [*catalogue(), *converted_names(), *fetched_names()], sentence=True
    )
    return merge_completers([names, PathCompleter(file_filter=may_be_a_model, expanduser=True)])
