"""On this machine's GPUs, which the other tests hide."""

import json

import pytest
from gguf import GGMLQuantizationType as Type

from ssd_local import Engine
from ssd_local._devices.hardware import local_gpus

from support import command, heads, kit, tiny
from support.families import FAMILIES, FORKING, VARIANTS
from support.reference import GREEDY, shortfall, together

PROMPT = "Long enough for the GPU to read for a model that is partly on the CPU. "
ROUNDING = 0.25  # of activations to eight bits, which a GPU does in its own way


@pytest.fixture(autouse=True)
def gpu(monkeypatch, caplog):
    """A draft that fails leaves the tokens right, so its warning must fail the test."""
    monkeypatch.delenv("SSD_LOCAL_NO_GPU")
    if not local_gpus():
        pytest.skip("llama.cpp finds no GPU; `ssd-local doctor` says why")
    monkeypatch.setenv("SSD_LOCAL_STEADY_SHAPES", "1")
    monkeypatch.setenv("SSD_LOCAL_REDUCED_LOGITS", "1")
    yield local_gpus()[0].name
    assert [record.message for record in caplog.get_records("call")] == []


def write_pair(folder, family="llama"):
    return (
        tiny.write_model(folder / "t.gguf", family=family, kind=Type.Q8_0, embedding_gain=30),
        tiny.write_model(folder / "d.gguf", kind=Type.Q8_0, embedding_gain=90),
    )


def check_each_mode(target, draft, **placement):
    with Engine(target, draft, **placement) as engine:
        for mode in ("ar", "sd", "ssd", "auto"):
            result = engine.generate(PROMPT, max_tokens=40, mode=mode, **GREEDY)
            assert shortfall(target, [*PROMPT.encode()], result.tokens) <= ROUNDING


@pytest.mark.parametrize("gpu_layers", [-1, 2])
@pytest.mark.parametrize("family", FAMILIES | VARIANTS)
def test_each_family_gives_the_cpus_tokens(tmp_path, gpu, family, gpu_layers):
    pair = write_pair(tmp_path, family)
    check_each_mode(*pair, device=gpu, draft_device=gpu, gpu_layers=gpu_layers)


@pytest.mark.parametrize(
    "options",
    [{"draft_device": "cpu"}, {"device": "cpu"}, {"cache_type": "q8_0"}, {"cpu_experts": "all"}],
    ids=str,
)
def test_each_way_to_save_the_gpus_memory(tmp_path, gpu, options):
    pair = write_pair(tmp_path, "qwen3moe")
    check_each_mode(*pair, **{"device": gpu, "draft_device": gpu, **options})


@pytest.mark.parametrize("kind", [*heads.MTP_FAMILIES, "eagle", "assistant", "dspark"])
def test_a_head_is_accepted_and_changes_nothing(tmp_path, gpu, kind):
    target, head = heads.write_agreeing_pair(tmp_path, kind)
    check_each_mode(target, head, device=gpu, lookup=False)
    with Engine(target, head, device=gpu, lookup=False, mode="sd") as engine:
        assert engine.generate("Hi", seed=1, max_tokens=100).stats.accepted_tokens > 25


@pytest.mark.parametrize("mode", ["sd", "ssd"])
@pytest.mark.parametrize("family", FORKING)
def test_replies_share_passes_beside_cached_and_cancelled_ones(tmp_path, gpu, family, mode):
    target, draft = write_pair(tmp_path, family)
    prompts = [PROMPT, "Another", PROMPT + "and more"]
    serving = {"parallel": 4, "prefix_cache": "auto", "mode": mode}
    with Engine(target, draft, device=gpu, draft_device=gpu, **serving) as engine:
        with engine.stream("This one is cancelled.") as stream:
            next(stream)
        results = together(engine, prompts, max_tokens=60, **GREEDY)
    for prompt, result in zip(prompts, results, strict=True):
        assert shortfall(target, [*prompt.encode()], result.tokens) <= ROUNDING


@pytest.mark.parametrize("cache_type", ["f16", "q8_0"])
@pytest.mark.parametrize("model", kit.PLACEMENTS)
def test_the_kits_models_are_exact(monkeypatch, tmp_path, model, cache_type):
    kit.check(monkeypatch, tmp_path, model, "--cache-type", cache_type)


def test_the_doctor_uses_the_gpu(gpu, tiny_target):
    said = command.succeed("doctor", "-m", tiny_target)
    assert f"\n{gpu} " in said
    assert "CPU thread" not in said.partition("Placement")[2]


def test_the_default_pair_is_exact_in_each_placement(real_target, real_draft):
    flags = ["-m", real_target, "-d", real_draft, "-n", 32, "--json"]
    shown = json.loads(command.succeed("placements", *flags))
    assert shown["exact"]
    assert sum(bool(trial["runs"]) for trial in shown["placements"]) >= 5
