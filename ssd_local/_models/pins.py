"""Which file a name was found to mean, so that it means the same without the network."""

import hashlib
import json
from collections.abc import Iterator
from dataclasses import astuple
from pathlib import Path

from .._directories import data_directory, read_record, write_record
from .names import Repository

FORMAT_VERSION = 1


def pin(name: Repository, commit: str, file: str) -> None:
    """Without a record the file works as well, but finding it may take the network."""
    fields = {"version": FORMAT_VERSION, "revision": name.revision, "commit": commit, "file": file}
    write_record(_record_of(name), fields)


def pinned(name: Repository) -> Repository | None:
    """The same model, named by its commit and its file."""
    match read_record(_record_of(name)):
        case {"commit": str(commit), "file": str(file)}:
            return Repository(name.name, None, file, commit)
    return None


def commits_of_other_revisions(repository: str) -> Iterator[str]:
    """Those that were fetched by the name of a revision, and so need not be the main branch's."""
    for record in _folder(repository).glob("*.json"):
        match read_record(record):
            case {"revision": str(), "commit": str(commit)}:
                yield commit


def _folder(repository: str) -> Path:
    return data_directory() / "names" / f"v{FORMAT_VERSION}" / repository


def _record_of(name: Repository) -> Path:
    digest = hashlib.sha256(json.dumps(astuple(name)).encode()).hexdigest()[:16]
    return _folder(name.name) / f"{digest}.json"
