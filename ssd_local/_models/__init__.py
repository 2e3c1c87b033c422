"""From a model's name to a GGUF file on this machine."""

from pathlib import Path

from .._progress import OnProgress, ignore_progress
from .gguf_file import check_gguf, first_shard
from .names import ModelName, Pair, Repository, choose_pair, is_automatic, parse_name

__all__ = ["ModelName", "Pair", "choose_pair", "is_automatic", "locate", "locate_here"]


def locate(name: ModelName, on_progress: OnProgress = ignore_progress) -> Path:
    """Fetches and converts as needed. What is already here is found without the network."""
    source = parse_name(name)
    if isinstance(source, Repository):
        from .repository import obtain  # slow to import, and local files need none of it

        source = obtain(source, on_progress)
    check_gguf(source := first_shard(source))
    return source


def locate_here(name: ModelName) -> Path | None:
    """None for a repository that has not been fetched."""
    path: Path | Repository | None = parse_name(name)
    if isinstance(path, Repository):
        from .repository import find_here

        path = find_here(path)
    if path is not None:
        check_gguf(path := first_shard(path))
    return path
