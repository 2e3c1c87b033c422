import os
from pathlib import Path

import platformdirs


def data_directory() -> Path:
    """Holds converted models and saved measurements."""
    home = os.environ.get("SSD_LOCAL_HOME")
    return (
        Path(home).expanduser() if home else platformdirs.user_data_path("ssd-local")
    ).absolute()
