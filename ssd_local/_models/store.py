"""Where converted models are kept."""

import os
import shutil
from collections.abc import Callable
from pathlib import Path

from .._directories import data_directory

FORMAT_VERSION = 1
DEFAULT = "IQ4_XS"
ENCODERS_DEFAULT = "Q8_0"  # They are small, and four bits would move their vectors noticeably.
_PROJECTOR = "mmproj-"


def converted_path(repository: str, quantization: str) -> Path:
    owner, name = repository.split("/")
    return _folder() / owner / f"{name}-{quantization}.gguf"


def projector_path(repository: str) -> Path:
    """Every quantization of the model shares it."""
    path = converted_path(repository, "F16")
    return path.with_name(_PROJECTOR + path.name)


def converted_names() -> list[str]:
    """As `owner/repo:QUANT`."""
    files = sorted(_folder().glob("*/[!.]*-*.gguf"))
    models = (file for file in files if not file.name.startswith(_PROJECTOR))
    return [f"{file.parent.name}/{':'.join(file.stem.rsplit('-', 1))}" for file in models]


def _folder() -> Path:
    return data_directory() / "models" / f"v{FORMAT_VERSION}"


def create_once(path: Path, make: Callable[[Path], Path]) -> None:
    """`make` is given a scratch folder and returns a file in it, which then becomes `path` whole.

    If another process is making the same file, this waits for that one.
    """
    from filelock import FileLock  # `--help` imports this module

    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = path.with_name(f".{path.stem}.partial")
    with FileLock(path.with_name(f".{path.stem}.lock")):
        if path.exists():
            return
        shutil.rmtree(scratch, ignore_errors=True)  # left by a process that was killed
        scratch.mkdir()
        try:
            made = make(scratch)
            with made.open("r+b") as file:  # Windows flushes only a file that may be written
                os.fsync(file.fileno())
            made.replace(path)
        finally:
            shutil.rmtree(scratch, ignore_errors=True)
