"""The extension, imported only after the llama.cpp that it was built for."""

import ctypes
import logging
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import metadata
from importlib.util import find_spec
from pathlib import Path

import numpy as np

from ._errors import Error

__all__ = ["core", "forwarding_log", "llama_cpp"]

_PIN = "llama-cpp-python=="
_NEEDED = metadata.requires("ssd-local") or ()
(LLAMA_CPP_VERSION,) = (each.removeprefix(_PIN) for each in _NEEDED if each.startswith(_PIN))
_MEND_LLAMA = f"Run: pip install --force-reinstall llama-cpp-python=={LLAMA_CPP_VERSION}"


def _needs_avx2() -> bool:
    """A portable wheel says so in a file; see scripts/llama_cpp.cmake."""
    package = find_spec("llama_cpp")
    return bool(
        package and Path(package.origin or "").with_name("lib").joinpath("needs-avx2").exists()
    )


def _has_avx2() -> bool:
    extensions = np.show_config(mode="dicts")["SIMD Extensions"]
    return not {"AVX2", "X86_V3"}.isdisjoint(
        [*extensions["baseline"], *extensions.get("found", ())]
    )


if _needs_avx2() and not _has_avx2():
    raise Error(
        "This llama-cpp-python was built for processors with AVX2, which this one lacks. Compile "
        "it here: pip install --force-reinstall --no-cache-dir --no-binary llama-cpp-python "
        f"llama-cpp-python=={LLAMA_CPP_VERSION}"
    )

try:
    # These load libllama and libmtmd, and the extension then binds to those copies.
    import llama_cpp

    if llama_cpp.__version__ == LLAMA_CPP_VERSION:
        import llama_cpp.mtmd_cpp
except (ImportError, OSError, RuntimeError, AttributeError) as error:
    raise Error(f"llama-cpp-python does not load ({error}). {_MEND_LLAMA}") from error

if llama_cpp.__version__ != LLAMA_CPP_VERSION:
    raise Error(
        f"ssd-local needs llama-cpp-python {LLAMA_CPP_VERSION}, "
        f"but {llama_cpp.__version__} is installed. {_MEND_LLAMA}"
    )

try:
    from . import _core as core
except ImportError as error:
    raise Error(
        f"ssd-local's compiled extension does not load ({error}). Install ssd-local again; "
        "to run it from inside a checkout, use: pip install -e ."
    ) from error

_PARAMS = (
    llama_cpp.llama_model_params,
    llama_cpp.llama_context_params,
    llama_cpp.llama_model_quantize_params,
)
if tuple(map(ctypes.sizeof, _PARAMS)) != core.PARAMS_SIZES:
    raise Error(f"ssd-local was built for another llama.cpp than the installed one. {_MEND_LLAMA}")


@contextmanager
def forwarding_log() -> Iterator[None]:
    """Hands what llama.cpp logs meanwhile to `logging`."""
    try:
        yield
    finally:
        for line in core.take_log():
            logging.getLogger("ssd_local.llama").info("%s", line)
