"""A portable llama-cpp-python on a processor that is too old for it."""

import platform
import shutil
import subprocess
import sys

import pytest

PROGRAM = """
import sys, ssd_local
sys.path.insert(0, sys.argv[1])
try:
    ssd_local.Engine
except ssd_local.Error as error:
    print(error)
"""


@pytest.mark.slow
@pytest.mark.skipif(
    platform.machine() != "x86_64" or not shutil.which("qemu-x86_64"), reason="it needs qemu-user"
)
@pytest.mark.parametrize(("processor", "words"), [("IvyBridge", "AVX2"), ("Haswell", "was loaded")])
def test_the_processor_is_checked_before_the_libraries_load(tmp_path, processor, words):
    (package := tmp_path / "llama_cpp").joinpath("lib").mkdir(parents=True)
    (package / "lib" / "needs-avx2").touch()
    (package / "__init__.py").write_text("raise ImportError('it was loaded')")
    command = ["qemu-x86_64", "-cpu", processor, sys.executable, "-c", PROGRAM, tmp_path]
    assert words in subprocess.run(command, capture_output=True, text=True, check=True).stdout
