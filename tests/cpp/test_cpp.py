"""Builds the C++ tests and runs each of their cases, under SSD_TEST_SANITIZERS if that is set."""

import os
import re
import subprocess
import sys
import sysconfig
from functools import cache
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
SKIPPED = 77
SANITIZERS = os.environ.get("SSD_TEST_SANITIZERS", "")
CASES = [
    (source.relative_to(ROOT).parts[2], name)
    for source in sorted((ROOT / "tests" / "cpp").rglob("test_*.cpp"))
    for name in re.findall(r"^TEST\((\w+)\)", source.read_text(), re.MULTILINE)
]


@cache
def program(layer):
    build = ROOT / "build" / "-".join(["tests", *filter(None, SANITIZERS.split(","))])
    env = {
        **os.environ,
        "PATH": os.pathsep.join([sysconfig.get_path("scripts"), os.environ["PATH"]]),
    }
    settings = {
        "CMAKE_BUILD_TYPE": "None" if SANITIZERS else "Release",
        "SSD_SANITIZERS": SANITIZERS,
        "Python_EXECUTABLE": sys.executable,
        "SSD_EXTENSION": "OFF",
        "SSD_TESTS": "ON",
    }
    defines = [f"-D{name}={value}" for name, value in settings.items()]
    subprocess.run(["cmake", "-G", "Ninja", "-S", ROOT, "-B", build, *defines], env=env, check=True)
    subprocess.run(["cmake", "--build", build, "--target", f"test_{layer}"], env=env, check=True)
    return build / "tests" / "cpp" / f"test_{layer}"


@pytest.mark.parametrize(("layer", "name"), CASES)
def test_case(request, layer, name):
    env = dict(os.environ)
    if layer == "llama":
        env["SSD_TEST_MODEL"] = str(request.getfixturevalue("real_draft"))
    done = subprocess.run(
        [program(layer), name], env=env, capture_output=True, text=True, timeout=240
    )
    if done.returncode == SKIPPED:
        pytest.skip(done.stderr.strip())
    assert done.returncode == 0, done.stderr
