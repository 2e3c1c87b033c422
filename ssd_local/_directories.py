"""The folder in which we store things, and the small records there."""

import json
import os
from contextlib import suppress
from pathlib import Path

import platformdirs


def data_directory() -> Path:
    """Holds converted models and saved measurements."""
    home = os.environ.get("SSD_LOCAL_HOME")
    return (expand_home(home) if home else platformdirs.user_data_path("ssd-local")).absolute()


def cache_directory() -> Path:
    """Holds the prompts that the commands have read."""
    if named := os.environ.get("SSD_LOCAL_CACHE"):
        return expand_home(named).absolute()
    if os.environ.get("SSD_LOCAL_HOME"):
        return data_directory() / "cache"
    return platformdirs.user_cache_path("ssd-local").absolute()


def expand_home(name: str | os.PathLike[str]) -> Path:
    try:
        return Path(name).expanduser()
    except (RuntimeError, ValueError):  # There is no such user.
        return Path(name)


def read_record(path: Path) -> object:
    """Returns what a JSON file holds, or `None` if it is missing or damaged."""
    with suppress(OSError, ValueError):
        return json.loads(path.read_bytes())
    return None


def write_record(path: Path, fields: object) -> None:
    """A record only saves work or notes a fact, so a failure to write it is ignored."""
    with suppress(OSError):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(fields))
