"""Tells PyInstaller what a program that uses ssd_local needs beside its imports.

pyinstaller --additional-hooks-dir examples/pyinstaller program.py
"""

import importlib.util
from importlib import resources
from pathlib import Path

from PyInstaller.utils.hooks import copy_metadata


def _origin(module: str) -> Path:
    spec = importlib.util.find_spec(module)
    if spec is None or spec.origin is None:
        raise SystemExit(f"{module} is not installed. Install ssd-local again.")
    return Path(spec.origin)


# llama-cpp-python opens its libraries by their paths. The extension then finds them already loaded.
_libraries = (_origin("llama_cpp").parent / "lib").iterdir()
binaries = [(str(path), "llama_cpp/lib") for path in _libraries if path.suffix != ".lib"]
binaries += [(str(_origin("ssd_local._core")), "ssd_local")]

datas = [(str(resources.files("ssd_local") / "catalogue.toml"), "ssd_local")]
datas += copy_metadata("ssd-local") + copy_metadata("llguidance")
