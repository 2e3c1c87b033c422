import os
from pathlib import Path

import platformdirs


def data_directory() -> Path:
    """Holds converted models and saved measurements."""
    home = os.environ.get("SSD_LOCAL_HOME")
    return (expand_home(home) if home else platformdirs.user_data_path("ssd-local")).absolute()


def expand_home(name: str | os.PathLike[str]) -> Path:
    try:
        return Path(name).expanduser()
    except (RuntimeError, ValueError):  # there is no such user
        return Path(name)
