"""Builds the C++ tests and runs each of their cases, under SSD_TEST_SANITIZERS if that is set."""

import os
import re
import shutil
import subprocess
import sys
import sysconfig
from functools import cache
from pathlib import Path

import pytest
from filelock import FileLock

from support import heads

HERE = Path(__file__).parent
ROOT = HERE.parents[1]
SANITIZERS = os.environ.get("SSD_TEST_SANITIZERS", "")
BUILD = ROOT / "build" / "-".join(["tests", *filter(None, SANITIZERS.split(","))])
WINDOWS_BUILD = os.environ.get("SSD_TEST_WINDOWS_BUILD")  # made by .ci/cross, and run under Wine
# Statistical tests that differ in little but their numbers from one that runs every day.
REPEATS = re.compile("rejection does with fallback (?!ngram)")
PATIENCE = 900 if SANITIZERS else 240  # After this many seconds, a case has hung.
SLOW = [pytest.mark.slow]
CASES = [
    pytest.param(
        layer, name, id=f"{layer}-{name.replace(' ', '_')}", marks=SLOW * bool(REPEATS.match(name))
    )
    for source in sorted(HERE.rglob("test_*.cpp"))
    for layer in source.relative_to(HERE).parts[:1]
    for name in re.findall(r'^TEST_CASE\(\s*"(.*?)"', source.read_text(), re.MULTILINE)
]


def cmake(*arguments):
    path = os.pathsep.join([sysconfig.get_path("scripts"), os.environ["PATH"]])
    with FileLock(f"{BUILD}.lock"):  # Several of pytest's workers may want the same build.
        return subprocess.run(
            ["cmake", *arguments], env=os.environ | {"PATH": path}, capture_output=True, text=True
        )


@pytest.fixture(scope="module")
def program():
    """Gives the command that runs a layer's tests."""
    if WINDOWS_BUILD:
        return lambda layer: ["wine", ROOT / WINDOWS_BUILD / "tests" / "cpp" / f"test_{layer}.exe"]
    settings = {
        "CMAKE_BUILD_TYPE": "None" if SANITIZERS else "Release",
        "CMAKE_UNITY_BUILD": "ON",
        "SSD_SANITIZERS": SANITIZERS,
        "Python_EXECUTABLE": sys.executable,
        "SSD_EXTENSION": "OFF",
        "SSD_TESTS": "ON",
    }
    defines = [f"-D{name}={value}" for name, value in settings.items()]
    configured = cmake("-G", "Ninja", "-S", ROOT, "-B", BUILD, *defines)
    if "Finddoctest" in configured.stderr and not os.environ.get("SSD_TEST_NEEDS_DOCTEST"):
        pytest.skip("the C++ tests need doctest: apt install doctest-dev, or brew install doctest")
    assert configured.returncode == 0, configured.stderr

    @cache
    def built(layer):
        return cmake("--build", BUILD, "--target", f"test_{layer}")

    def command_for(layer):
        assert built(layer).returncode == 0, built(layer).stdout
        return [BUILD / "tests" / "cpp" / f"test_{layer}"]

    return command_for


@pytest.fixture(scope="module")
def tiny_heads(tmp_path_factory):
    folder = tmp_path_factory.mktemp("heads")
    heads.write_random_pairs(folder)
    shutil.copy(HERE.parent / "data" / "heads.txt", folder)
    return folder


@pytest.mark.parametrize(("layer", "name"), CASES)
def test_case(request, program, layer, name):
    env = dict(os.environ)
    if layer == "llama":
        env["SSD_TEST_MODEL"] = str(request.getfixturevalue("real_draft"))
        env["SSD_TEST_HEADS"] = str(request.getfixturevalue("tiny_heads"))

    def run(*flags):
        command = [*program(layer), f"--test-case={name}", *flags]
        done = subprocess.run(command, env=env, capture_output=True, text=True, timeout=PATIENCE)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    assert "filters: 1\n" in run("--count", "--no-skip")
    if re.search(r"test cases:\s+0 ", run()):
        pytest.skip("this machine cannot run it")
