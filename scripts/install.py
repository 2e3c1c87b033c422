"""Installs ssd-local into .venv, and meanwhile fetches and converts the default models.

CMAKE_ARGS chooses llama.cpp's backend, such as -DGGML_CUDA=ON.
"""

import argparse
import os
import subprocess
import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from pathlib import Path

if sys.version_info < (3, 11):  # noqa: UP036 - this runs before pip can say so
    raise SystemExit("ssd-local needs Python 3.11 or newer. Run this with one.")

import tomllib

from building import (
    BUILD_TOOLS,
    DEPENDENCIES,
    ROOT,
    SERVER,
    Environment,
    Progress,
    require_a_compiler,
    wait_for,
)

# pip would do this before the models are begun. A package may hold files that do not compile.
COMPILE_PACKAGES = (
    "import compileall, sysconfig; compileall.compile_dir(sysconfig.get_path('purelib'), quiet=2)"
)
USUAL_LIBRARIES = {"ggml-base", "ggml-cpu"}
if sys.platform == "darwin":
    USUAL_LIBRARIES |= {"ggml-metal", "ggml-blas"}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--venv", type=Path, default=ROOT / ".venv", help="the environment")
    parser.add_argument("--wheels", type=Path, help="a folder from build_wheels.py; no compiler")
    parser.add_argument("--no-models", action="store_true", help="fetch none")
    parser.add_argument(
        "--keep-build", type=Path, help="a folder to build in, with strict warnings"
    )
    options = parser.parse_args()
    wheels = sorted(options.wheels.glob("*.whl")) if options.wheels else []
    if options.wheels and not wheels:
        parser.error(f"there are no wheels in {options.wheels}; run scripts/build_wheels.py")
    if not wheels:
        require_a_compiler()

    progress = Progress()
    environment = Environment(options.venv, progress)
    pair = tomllib.loads((ROOT / "models" / "catalogue.toml").read_text("utf-8"))["smollm2"]
    models = [] if options.no_models else [pair["model"], pair["draft"]]
    packages = wheels or [*DEPENDENCIES, *BUILD_TOOLS]
    environment.pip("Installing packages", "install", "--no-compile", *packages, *SERVER)
    with fetching(models, environment, progress):
        environment.run("Compiling Python", ["-c", COMPILE_PACKAGES])
        if not wheels:
            compile_both(environment, options.keep_build)
    print(f"Installed. Try: {os.path.relpath(environment.programs / 'ssd-local')} chat")


def compile_both(environment: Environment, build: Path | None) -> None:
    """A llama-cpp-python that is already there is the user's, unless they ask for another."""
    libraries, asks = environment.llama_libraries(), os.environ.get("CMAKE_ARGS")
    backends = sorted(each for each in libraries - USUAL_LIBRARIES if each.startswith("ggml-"))
    if backends and "mtmd" not in libraries and not asks:
        raise SystemExit(
            "llama.cpp must be compiled again, with its library for pictures. So that it keeps "
            f"{', '.join(backends)}, set CMAKE_ARGS as you did before, and run this again."
        )
    if asks or "mtmd" not in libraries:
        environment.compile_llama(["install", "--force-reinstall"], [])
    action, settings = ["install", "--force-reinstall"], ["-DSSD_NATIVE=ON"]
    if build is not None:
        action.append(f"-Cbuild-dir={build.resolve()}")
        settings.append("-DSSD_WARNINGS_AS_ERRORS=ON")
    environment.compile_extension(action, settings)
    environment.pip("Installing packages", "install", "ssd-local")  # what llama-cpp-python needs


@contextmanager
def fetching(models: list[str], environment: Environment, progress: Progress) -> Iterator[None]:
    """Each waits before its last step, which needs llama.cpp, until the block has ended."""

    def follow(line: str) -> None:
        task, tab, percent = line.rpartition("\t")
        if tab and percent.strip().isdigit():
            progress.report(task, int(percent))

    with ThreadPoolExecutor() as pool, ExitStack() as stack:
        children: list[subprocess.Popen[str]] = []
        for model in models:
            children.append(environment.start([ROOT / "scripts" / "fetch_model.py", model]))
            stack.callback(children[-1].kill)
        results = [pool.submit(wait_for, "Fetching a model", each, follow) for each in children]
        yield
        for child in children:
            assert child.stdin is not None
            child.stdin.close()
        for result in results:
            result.result()


if __name__ == "__main__":
    try:
        main()
    except KeyboardInterrupt:
        sys.exit(130)
