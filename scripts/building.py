"""What install.py and build_wheels.py share. It needs nothing but the standard library."""

import os
import re
import shutil
import subprocess
import sys
import tomllib
import venv
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
_PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))
_NEEDED: list[str] = _PROJECT["project"]["dependencies"]
(LLAMA,) = [each for each in _NEEDED if each.startswith("llama-cpp")]
DEPENDENCIES = [each for each in _NEEDED if each != LLAMA]
SERVER: list[str] = _PROJECT["project"]["optional-dependencies"]["server"]
BUILD_TOOLS = [*_PROJECT["build-system"]["requires"], "cmake", "ninja"]

_NINJA_STEP = re.compile(r"\s*\[(\d+)/(\d+)\]")
_SHOWN_LINES = 40


class Progress:
    """Of tasks that run at once: one line that changes on a terminal, and elsewhere a few."""

    def __init__(self) -> None:
        self._percents: dict[str, int] = {}
        self._printed: set[tuple[str, int]] = set()

    def report(self, task: str, percent: int) -> None:
        self._percents = {
            name: done for name, done in (self._percents | {task: percent}).items() if done < 100
        }
        if sys.stderr.isatty():
            line = "; ".join(f"{name} {done}%" for name, done in self._percents.items())
            width = shutil.get_terminal_size().columns - 1
            sys.stderr.write(f"\r{line[:width]:{width}}\r")
        elif percent < 100 and (quarter := (task, percent // 25)) not in self._printed:
            self._printed.add(quarter)
            sys.stderr.write(f"{task}: {percent}%\n")


class Environment:
    """A virtual environment, which is made if it is missing."""

    def __init__(self, folder: Path, progress: Progress) -> None:
        self.programs = folder.resolve() / ("Scripts" if os.name == "nt" else "bin")
        self.python = self.programs / ("python.exe" if os.name == "nt" else "python")
        self._progress = progress
        if not self.python.exists():
            progress.report("Making the environment", 0)
            venv.create(folder, with_pip=True, symlinks=os.name != "nt")
            progress.report("Making the environment", 100)

    def llama_libraries(self) -> set[str]:
        """Returns names such as `ggml-cuda`, and none unless the right version is installed."""
        program = (
            "import importlib.metadata as m; d = m.distribution('llama-cpp-python');"
            "print(d.version, *(f.name for f in d.files if f.parent.match('llama_cpp/lib')))"
        )
        found = subprocess.run([self.python, "-Ic", program], capture_output=True, text=True)
        version, *files = found.stdout.split() or [""]
        names = {file.removeprefix("lib").partition(".")[0] for file in files}
        return names if LLAMA.endswith(f"=={version}") else set()

    def run(
        self, task: str, arguments: Sequence[object], variables: Mapping[str, str] | None = None
    ) -> None:
        """Runs Python with those arguments. Its output is shown only if it fails."""

        def follow(line: str) -> None:
            if step := _NINJA_STEP.match(line):
                self._progress.report(task, 99 * int(step[1]) // int(step[2]))

        self._progress.report(task, 0)
        wait_for(task, self.start(arguments, variables), follow)
        self._progress.report(task, 100)

    def start(
        self, arguments: Sequence[object], variables: Mapping[str, str] | None = None
    ) -> "subprocess.Popen[str]":
        path = {"PATH": f"{self.programs}{os.pathsep}{os.environ.get('PATH', '')}"}
        return subprocess.Popen(
            [self.python, "-P", *map(str, arguments)],
            env={**os.environ, **path, "PIP_DISABLE_PIP_VERSION_CHECK": "1", **(variables or {})},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            errors="replace",
        )

    def pip(self, task: str, *arguments: object) -> None:
        self.run(task, ["-m", "pip", *arguments])

    def compile_llama(self, action: Sequence[object], cmake_args: Sequence[str]) -> None:
        """`action` is pip's. The user's CMAKE_ARGS come last, and so have the last word.

        pip's cache is left out, or this shortened build would turn up in other environments.
        """
        shorter = f"-DCMAKE_PROJECT_llama.cpp_INCLUDE={ROOT.as_posix()}/scripts/llama_cpp.cmake"
        self.run(
            "Compiling llama.cpp",
            [*_compiling(action), "--no-cache-dir", "--no-binary=llama-cpp-python", LLAMA],
            {"SKBUILD_CMAKE_ARGS": ";".join([shorter, *cmake_args])},
        )

    def compile_extension(self, action: Sequence[object], cmake_args: Sequence[str]) -> None:
        settings = ";".join(["-DCMAKE_UNITY_BUILD=ON", *cmake_args])
        variables = {"SKBUILD_CMAKE_ARGS": settings, "CMAKE_ARGS": ""}
        self.run("Compiling ssd-local", [*_compiling(action), ROOT], variables)


def wait_for(task: str, process: "subprocess.Popen[str]", follow: Callable[[str], None]) -> None:
    assert process.stdout is not None
    lines = []
    for line in process.stdout:
        lines.append(line)
        follow(line)
    if process.wait() != 0:
        raise SystemExit(f"\n{''.join(lines[-_SHOWN_LINES:])}\n{task} failed; see above.")


def require_a_compiler() -> None:
    if not (os.environ.get("CXX") or any(map(shutil.which, ("c++", "g++", "clang++")))):
        raise SystemExit(
            "There is no C++ compiler on the path. Install GCC or Clang, "
            "or give install.py a folder of wheels with --wheels."
        )


def _compiling(action: Sequence[object]) -> list[object]:
    return ["-m", "pip", *action, "--verbose", "--no-deps", "--no-build-isolation"]
