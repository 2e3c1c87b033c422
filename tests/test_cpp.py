"""Builds the C++ tests and runs each of their cases."""

import os
import re
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
SKIPPED = 77
CASES = [
    (source.parent.name, name)
    for source in sorted((ROOT / "tests" / "cpp").glob("*/*.cpp"))
    for name in re.findall(r"^TEST\((\w+)\)", source.read_text(), re.MULTILINE)
]


@pytest.fixture(scope="session")
def programs():
    build = ROOT / "build" / "tests"
    env = {
        **os.environ,
        "PATH": os.pathsep.join([sysconfig.get_path("scripts"), os.environ["PATH"]]),
    }
    settings = {
        "CMAKE_BUILD_TYPE": "Release",
        "Python_EXECUTABLE": sys.executable,
        "SSD_EXTENSION": "OFF",
        "SSD_TESTS": "ON",
    }
    defines = [f"-D{name}={value}" for name, value in settings.items()]
    for arguments in (["-G", "Ninja", "-S", ROOT, "-B", build, *defines], ["--build", build]):
        subprocess.run(["cmake", *arguments], env=env, check=True)
    return build / "tests" / "cpp"


@pytest.mark.parametrize(("layer", "name"), CASES)
def test_case(programs, request, layer, name):
    env = dict(os.environ)
    if layer == "llama":
        env["SSD_TEST_MODEL"] = str(request.getfixturevalue("real_draft"))
    done = subprocess.run(
        [programs / f"test_{layer}", name], env=env, capture_output=True, text=True, timeout=240
    )
    if done.returncode == SKIPPED:
        pytest.skip(done.stderr.strip())
    assert done.returncode == 0, done.stderr
