"""Builds a folder of portable wheels: ssd-local's, and the llama-cpp-python that it matches.

They run on any x86-64 processor with AVX2. CMAKE_ARGS adds a backend, such as -DGGML_CUDA=ON.
"""

import argparse
import platform
import shutil
import sys
import tempfile
from pathlib import Path

from building import BUILD_TOOLS, ROOT, Environment, Progress, require_a_compiler

# Without OpenMP, because a machine with no compiler may lack its library.
PORTABLE = ["-DGGML_NATIVE=OFF", "-DGGML_OPENMP=OFF", "-DGGML_RPC=ON"]
if platform.machine().lower() in ("x86_64", "amd64"):
    PORTABLE += [f"-DGGML_{name}=ON" for name in ("SSE42", "AVX", "AVX2", "FMA", "F16C", "BMI2")]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, nargs="?", default=ROOT / "dist")
    parser.add_argument("--only-llama", action="store_true", help="for cibuildwheel")
    options = parser.parse_args()
    require_a_compiler()
    options.folder.mkdir(parents=True, exist_ok=True)

    with tempfile.TemporaryDirectory() as scratch:
        built = Path(scratch, "wheels")
        environment = Environment(Path(scratch, "venv"), Progress())
        auditing = ["auditwheel", "patchelf"] * (sys.platform == "linux")
        environment.pip("Installing packages", "install", *BUILD_TOOLS, *auditing)
        environment.compile_llama(["wheel", "--wheel-dir", built], PORTABLE)
        if not options.only_llama:
            environment.pip("Installing packages", "install", "--no-deps", *built.iterdir())
            environment.compile_extension(["wheel", "--wheel-dir", built], [])
        for wheel in built.iterdir():
            if auditing:  # it names the oldest glibc that will do, and must copy no library
                others = [f"--exclude=lib{name}*" for name in ("llama", "ggml", "mtmd", "cu")]
                repair = ["-m", "auditwheel", "repair", *others, "-w", options.folder, wheel]
                environment.run("Checking the wheels", repair)
            else:
                shutil.copy(wheel, options.folder)
    print(*sorted(options.folder.glob("*.whl")), sep="\n")


if __name__ == "__main__":
    main()
