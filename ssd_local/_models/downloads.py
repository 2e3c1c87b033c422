"""Which files in the Hugging Face cache we fetched. Other programs put theirs there too."""

import hashlib
import json
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from .._directories import data_directory, write_record

FORMAT_VERSION = 1


def record(repository: str, path: Path) -> None:
    """Without a record the file works as well, and is only never removed."""
    with suppress(OSError):
        write_record(_record_of(path), _fields(repository, path))


def fetched() -> Iterator[tuple[str, Path]]:
    """Each one's repository and path, if it is still the very file that was fetched."""
    for file in sorted(_folder().glob("*.json")):
        with suppress(OSError, ValueError, KeyError, TypeError):
            fields = json.loads(file.read_bytes())
            repository, path = fields["repository"], Path(fields["path"])
            if fields == _fields(repository, path):
                yield repository, path


def fetched_names() -> list[str]:
    """Returns the repositories from which GGUF files were fetched."""
    return sorted({repository for repository, path in fetched() if path.suffix.lower() == ".gguf"})


def forget(path: Path) -> None:
    _record_of(path).unlink(missing_ok=True)


def _fields(repository: str, path: Path) -> dict[str, object]:
    status = path.stat()
    return {
        "version": FORMAT_VERSION,
        "repository": repository,
        "path": str(in_its_real_folder(path)),
        "bytes": status.st_size,
        "modified": status.st_mtime_ns,
    }


def in_its_real_folder(path: Path) -> Path:
    """The file itself is left as it is, because in the cache it is a link."""
    return Path(os.path.realpath(path.parent), path.name)


def _folder() -> Path:
    return data_directory() / "downloads" / f"v{FORMAT_VERSION}"


def _record_of(path: Path) -> Path:
    name = hashlib.sha256(os.fsencode(in_its_real_folder(path))).hexdigest()[:16]
    return _folder() / f"{name}.json"
