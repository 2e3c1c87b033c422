"""Beside llama.cpp's BLAS backend, which macOS has by default."""

import os
import subprocess
import sysconfig
from pathlib import Path

import pytest

from support import command
from support.reference import needs_our_kernels

ROOT = Path(__file__).parents[2]
PROGRAM = """
import ctypes, sys, ssd_local
from ssd_local._native import core
blas, ggml, *models = sys.argv[1:]

def replies():
    with ssd_local.Engine(*models) as engine:
        return [engine.generate("Hi! " * 70, seed=1, max_tokens=80, mode=m) for m in ("ar", "ssd")]

before = replies()
ctypes.CDLL(ggml).ggml_backend_load(blas.encode())
after = replies()
print("BLAS" in core.backends(), [r.stats.reproducible for r in after])
print([r.tokens for r in after] == [r.tokens for r in before])
"""


@pytest.mark.slow
@needs_our_kernels
def test_our_kernels_keep_the_whole_model(tmp_path, tiny_target, tiny_draft):
    if not os.environ.get("SSD_TEST_NEEDS_BLAS"):
        pytest.skip("it fetches llama.cpp's source and needs libblas-dev; set SSD_TEST_NEEDS_BLAS")
    source = Path(subprocess.check_output([ROOT / ".ci/llama-source"], text=True).strip(), "ggml")
    libraries = Path(sysconfig.get_path("platlib"), "llama_cpp", "lib")
    blas = tmp_path / "libggml-blas.so"
    compiler = ["c++", "-shared", "-fPIC", "-DGGML_BACKEND_DL", "-o", blas]
    compiler += [source / "src/ggml-blas/ggml-blas.cpp", f"-I{source}/include", f"-I{source}/src"]
    subprocess.run([*compiler, f"-L{libraries}", "-lggml-base", "-lblas"], check=True)

    done = command.python(PROGRAM, blas, libraries / "libggml.so.1", tiny_target, tiny_draft)
    assert done.stdout == "True [True, True]\nTrue\n", done.stderr
