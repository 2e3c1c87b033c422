import os
import subprocess
import sys
import threading
from pathlib import Path

import pytest
from filelock import FileLock
from hypothesis import HealthCheck, settings

from ssd_local import Engine
from ssd_local._models import choose_pair, locate

from support import tiny
from support.encoders import EMBEDDER, RERANKER
from support.hub import StandInHub
from support.pictures import write_seeing_model

_UNTIMED = {"deadline": None, "database": None, "suppress_health_check": list(HealthCheck)}
settings.register_profile("quick", **_UNTIMED, derandomize=True, max_examples=20)
settings.register_profile("thorough", **_UNTIMED, derandomize=False, max_examples=500)
settings.load_profile("quick")


def pytest_configure(config):
    """With several workers, the spinning threads of OpenMP and of numpy would starve the others."""
    if config.getoption("numprocesses"):
        os.environ.setdefault("OMP_WAIT_POLICY", "passive")
        os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")


@pytest.fixture(scope="session", autouse=True)
def our_kernels(tmp_path_factory):
    """Test them even on a processor where llama.cpp's are faster, or there is a GPU."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SSD_LOCAL_KERNELS", "ours")
        patch.setenv("SSD_LOCAL_NO_GPU", "1")
        patch.setenv("SSD_LOCAL_CACHE", str(tmp_path_factory.mktemp("prompts")))
        yield


@pytest.fixture(autouse=True)
def own_prompt_cache(tmp_path_factory, request, monkeypatch):
    """No command finds another test's prompts, or leaves any in the user's folder."""
    name = f"prompts-{hash(request.node.nodeid)}"
    monkeypatch.setenv("SSD_LOCAL_CACHE", str(tmp_path_factory.getbasetemp() / name))


@pytest.fixture(scope="session")
def real_target():
    """Fetched and converted once, into the same place as for a user."""
    return locate(choose_pair(None, None).model)


@pytest.fixture(scope="session")
def real_draft():
    return locate(choose_pair(None, None).draft)


@pytest.fixture(scope="session")
def real_embedder():
    return locate(EMBEDDER)


@pytest.fixture(scope="session")
def real_reranker():
    return locate(RERANKER)


@pytest.fixture(scope="session")
def llama_source(tmp_path_factory):
    """Fetched once, for its chat templates and vocabularies."""
    script = Path(__file__).parents[1] / ".ci" / "llama-source"
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    with FileLock(tmp_path_factory.getbasetemp().parent / "llama-source.lock"):
        printed = subprocess.check_output([script], env=os.environ | {"PATH": path}, text=True)
    return Path(printed.strip())


@pytest.fixture(scope="session")
def templates(llama_source):
    files = sorted((llama_source / "models" / "templates").glob("*.jinja"))
    return {file.stem: file.read_text("utf-8") for file in files}


@pytest.fixture(scope="session")
def tiny_target(tmp_path_factory):
    return tiny.write_model(tmp_path_factory.mktemp("modèles à part") / "target.gguf")


@pytest.fixture(scope="session")
def tiny_draft(tiny_target):
    return tiny.write_model(tiny_target.with_name("draft.gguf"), noise=0.1)


@pytest.fixture(scope="session")
def long_target(tiny_target):
    """Its reply would outlast any test."""
    return tiny.write_model(tiny_target.with_name("long.gguf"), trained_context=100_000)


@pytest.fixture(scope="session")
def seeing_target(tmp_path_factory):
    return write_seeing_model(tmp_path_factory.mktemp("avec projecteur"))


@pytest.fixture
def endless(long_target, tiny_draft):
    with Engine(long_target, draft=tiny_draft, ctx_size=100_000) as engine:
        yield engine


@pytest.fixture
def engine(tiny_target, tiny_draft):
    with Engine(tiny_target, draft=tiny_draft) as engine:
        yield engine


@pytest.fixture
def hub(tmp_path):
    """Its `env` points a command at it, with empty caches."""
    with StandInHub() as hub:
        hub.home = tmp_path / "home"
        hub.env = {
            "HF_ENDPOINT": hub.url,
            "HF_HOME": str(hub.home / "hf"),
            "HF_HUB_CACHE": str(hub.home / "hf" / "hub"),
            "HF_HUB_OFFLINE": "0",
            "HF_TOKEN": "",
            "NO_PROXY": "127.0.0.1",
            "SSD_LOCAL_HOME": str(hub.home / "ssd"),
        }
        threading.Thread(target=hub.serve_forever, args=[0.01]).start()
        yield hub
        hub.resume.set()
        hub.shutdown()
