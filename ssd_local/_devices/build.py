"""How llama.cpp was compiled, and how to compile it better."""

import os
import platform
import re
import shutil
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path
from typing import Self

from .._native import LLAMA_CPP_VERSION, core
from .._platform import with_variable
from .._system import read_setting

# These map llama.cpp's names of backends to its CMake options.
_CMAKE_OPTIONS = {
    "CUDA": "CUDA",
    "MTL": "METAL",
    "Vulkan": "VULKAN",
    "ROCm": "HIP",
    "SYCL": "SYCL",
    "MUSA": "MUSA",
    "RPC": "RPC",
}
_GPU_VENDORS = {"0x10de": "CUDA", "0x1002": "Vulkan", "0x8086": "Vulkan"}  # NVIDIA, AMD, Intel
_VECTOR_FEATURES = {"avx2": "AVX2", "asimddp": "DOTPROD"}  # Linux's names map to llama.cpp's.


@dataclass(frozen=True)
class Build:
    backends: Mapping[str, Sequence[str]]
    """Each backend maps to the features that it was compiled for."""
    processor_features: frozenset[str] = frozenset()
    suitable_backend: str | None = None
    """This backend suits a GPU that the system shows, whether or not llama.cpp sees it."""

    @classmethod
    def installed(cls) -> Self:
        flags = re.findall(
            r"^(?:flags|Features)\s*:(.*)", read_setting(Path("/proc/cpuinfo")), re.M
        )
        return cls(core.backends(), frozenset(" ".join(flags[:1]).split()), _suitable_backend())

    @property
    def gpu_backends(self) -> list[str]:
        return [name for name in self.backends if name not in ("CPU", "BLAS", "RPC")]

    def command(self, *more: str) -> str:
        """Compiles it for this processor, keeping the backends that it has."""
        names = [name for name in (*self.backends, *more) if name in _CMAKE_OPTIONS]
        options = ["NATIVE", *dict.fromkeys(_CMAKE_OPTIONS[name] for name in names)]
        return with_variable(
            "CMAKE_ARGS",
            " ".join(f"-DGGML_{option}=ON" for option in options),
            "pip install --force-reinstall --no-cache-dir --no-deps --no-binary llama-cpp-python "
            f"llama-cpp-python=={LLAMA_CPP_VERSION}",
        )

    def why_no_gpu(self) -> str:
        if self.gpu_backends and gpus_are_hidden():
            return "SSD_LOCAL_NO_GPU hides this machine's GPUs. Unset it to use them."
        if self.gpu_backends:
            return (
                f"llama.cpp was built for {' and '.join(self.gpu_backends)}, but finds no GPU. "
                "Check its driver, and that this process may use it."
            )
        which = (
            "To use this machine's GPU"
            if self.suitable_backend
            else "For an NVIDIA GPU (for another, put VULKAN or METAL in place of CUDA)"
        )
        return (
            f"llama.cpp was built for the CPU only. {which}, run:\n"
            f"  {self.command(self.suitable_backend or 'CUDA')}"
        )

    def faults(self, finds_gpu: bool) -> Iterator[str]:
        for feature, name in _VECTOR_FEATURES.items():
            if feature in self.processor_features and name not in self.backends.get("CPU", ()):
                yield (
                    f"llama.cpp was built without {name}, which this processor has, so it runs "
                    f"several times too slowly. Run:\n  {self.command()}"
                )
        if not finds_gpu:
            yield self.why_no_gpu()


def describe_versions() -> str:
    return (
        f"ssd-local {metadata.version('ssd-local')}, llama-cpp-python {LLAMA_CPP_VERSION}, "
        f"Python {platform.python_version()}, {platform.system()} {platform.machine()}"
    )


def gpus_are_hidden() -> bool:
    return os.environ.get("SSD_LOCAL_NO_GPU", "") not in ("", "0")


def _suitable_backend() -> str | None:
    if (platform.system(), platform.machine()) == ("Darwin", "arm64"):
        return "MTL"
    if shutil.which("nvidia-smi"):
        return "CUDA"
    vendors = {read_setting(path) for path in Path("/sys/class/drm").glob("card*/device/vendor")}
    return next((backend for vendor, backend in _GPU_VENDORS.items() if vendor in vendors), None)
