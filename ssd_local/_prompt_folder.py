"""The folder of read prompts. The extension writes its files, in a subfolder for each model."""

import os
import shutil
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from ._directories import expand_home

FORMAT_VERSION = 1


class Shelf(NamedTuple):
    """What is stored for one model, under one set of the settings that change its cache."""

    model: str
    bytes: int
    last_used: float


class PromptFolder:
    def __init__(self, cache_dir: str | os.PathLike[str]) -> None:
        self.path = expand_home(cache_dir).absolute() / "prompts" / f"v{FORMAT_VERSION}"

    def create(self) -> None:
        """Raises `OSError` if it cannot be made, or belongs to somebody else."""
        self.path.mkdir(0o700, parents=True, exist_ok=True)
        self.path.chmod(0o700)

    def shelf(self, model: str, digest: str) -> Path:
        return self.path / f"{model[:50]}-{digest}"

    def shelves(self) -> list[Shelf]:
        """The last to be used comes first."""
        found = []
        for folder in self.path.glob("*/"):
            files = []
            for file in folder.glob("*"):
                with suppress(FileNotFoundError):  # Another process has just evicted it.
                    files.append(file.stat())
            if files:
                size, used = sum(f.st_size for f in files), max(f.st_mtime for f in files)
                found.append(Shelf(folder.name.rpartition("-")[0], size, used))
        return sorted(found, key=lambda shelf: -shelf.last_used)

    def clear(self) -> None:
        shutil.rmtree(self.path, ignore_errors=True)
