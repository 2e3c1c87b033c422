"""Where measurements of this machine are kept. Losing one costs only the time to repeat it."""

import hashlib
import os
import platform
import re
from contextlib import suppress
from importlib import metadata
from pathlib import Path
from typing import Generic, TypeVar

import msgspec

from .._directories import data_directory, write_record
from .._system import read_setting

FORMAT_VERSION = 1
_CPUINFO_KEYS = "vendor_id|cpu family|model|CPU implementer|CPU part"

Record = TypeVar("Record")


class MeasurementFile(Generic[Record]):
    def __init__(self, kind: str, subject: str, shape: type[Record]) -> None:
        self._shape = shape
        # A new release may be faster or slower, so it measures again.
        self._key = f"ssd-local {metadata.version('ssd-local')}, {subject} on {processor_kind()}"
        name = f"{kind}-{hashlib.sha256(self._key.encode()).hexdigest()[:12]}.json"
        self.path = data_directory() / "measurements" / f"v{FORMAT_VERSION}" / name

    def read(self) -> Record | None:
        """Returns `None` if the file is missing or is not understood."""
        with suppress(OSError, ValueError, RecursionError):
            return msgspec.json.decode(self.path.read_bytes(), type=self._shape)
        return None

    def write(self, record: Record) -> None:
        fields = msgspec.to_builtins(record)
        write_record(self.path, {"version": FORMAT_VERSION, "of": self._key, **fields})


def identity(path: Path) -> str:
    status = path.stat()
    return f"{os.path.realpath(path)!a} ({status.st_size} bytes, {status.st_mtime_ns})"


def processor_kind() -> str:
    found = re.findall(rf"^(?:{_CPUINFO_KEYS})\s*: (.*)", read_setting(Path("/proc/cpuinfo")), re.M)
    if found:
        return " ".join(dict.fromkeys(found))
    return f"{platform.system()} {platform.machine()} {platform.processor()}".strip()
