"""On this machine's GPUs, which the other tests hide."""

import json

import pytest
from gguf import GGMLQuantizationType as Type

from ssd_local import Engine
from ssd_local._devices.hardware import local_gpus

from support import command, tiny
from support.families import FAMILIES
from support.reference import GREEDY, shortfall

PROMPT = "Long enough for the GPU to read for a model that is partly on the CPU. "
ROUNDING = 0.25  # of activations to eight bits, which a GPU does in its own way


@pytest.fixture(autouse=True)
def gpu(monkeypatch):
    monkeypatch.delenv("SSD_LOCAL_NO_GPU")
    if not local_gpus():
        pytest.skip("llama.cpp finds no GPU; `ssd-local doctor` says why")
    return local_gpus()[0].name


@pytest.mark.parametrize("gpu_layers", [-1, 2])
@pytest.mark.parametrize("family", FAMILIES)
def test_each_family_gives_the_cpus_tokens(tmp_path, monkeypatch, gpu, family, gpu_layers):
    monkeypatch.setenv("SSD_LOCAL_STEADY_SHAPES", "1")
    target = tiny.write_model(tmp_path / "t.gguf", family=family, kind=Type.Q8_0, embedding_gain=30)
    draft = tiny.write_model(tmp_path / "d.gguf", kind=Type.Q8_0, embedding_gain=90)
    with Engine(target, draft, device=gpu, draft_device=gpu, gpu_layers=gpu_layers) as engine:
        for mode in ("ar", "sd", "ssd"):
            tokens = engine.generate(PROMPT, max_tokens=40, mode=mode, **GREEDY).tokens
            assert shortfall(target, [*PROMPT.encode()], tokens) <= ROUNDING


def test_the_doctor_uses_the_gpu(gpu, tiny_target):
    said = command.succeed("doctor", "-m", tiny_target)
    assert f"\n{gpu} " in said
    assert "CPU thread" not in said.partition("Placement")[2]


def test_the_default_pair_is_exact_in_each_placement(real_target, real_draft):
    flags = ["-m", real_target, "-d", real_draft, "-n", 32, "--json"]
    shown = json.loads(command.succeed("placements", *flags))
    assert shown["exact"]
    assert sum(bool(trial["runs"]) for trial in shown["placements"]) >= 5
