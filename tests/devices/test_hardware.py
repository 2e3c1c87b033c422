"""This machine's own devices, and what `doctor` makes of a build."""

import re
from types import SimpleNamespace

import pytest

from ssd_local import DeviceError, Engine, ModelError
from ssd_local._devices import hardware
from ssd_local._devices.build import Build
from ssd_local._devices.hardware import Hardware
from ssd_local._options import Loading

from support import command, tiny

INSTALL = "pip install --force-reinstall --no-cache-dir"
cpu_only = pytest.mark.skipif(bool(Build.installed().gpu_backends), reason="this is a GPU build")


@cpu_only
@pytest.mark.parametrize(
    "options", [{"gpu_layers": 9}, {"draft_gpu_layers": -1}, {"device": "CUDA0"}]
)
def test_a_cpu_only_build_says_so_and_how_to_mend_it(options):
    with pytest.raises(DeviceError, match=f"(?s)built for the CPU only.*CMAKE_ARGS=.*{INSTALL}"):
        Engine("missing.gguf", "missing.gguf", **options)


def test_a_workers_device_needs_the_worker():
    assert "--rpc HOST:PORT" in command.fail(
        1, "run", "-m", "missing.gguf", "--device", "RPC0", "Hi"
    )


def test_a_model_too_large_for_the_ram_is_refused_before_it_loads(tmp_path):
    path = tiny.write_model(tmp_path / "long.gguf", layers=20, trained_context=2**30)
    with pytest.raises(
        ModelError, match=r"long.gguf does not fit: on CPU it needs [\d.]+ GB of RAM"
    ):
        Engine(path, ctx_size=2**30, device="cpu")


def test_only_gpus_that_may_be_used_are_opened(monkeypatch):
    opened = []

    def gpu(name, kind, bus_id):
        found = SimpleNamespace(description="", bus_id=bus_id, free=1, total=1)
        return SimpleNamespace(
            name=name,
            kind=SimpleNamespace(name=kind),
            properties=lambda: opened.append(name) or found,
        )

    gpus = [gpu("CUDA0", "gpu", "1"), gpu("Vulkan0", "integrated", "2"), gpu("Vulkan1", "gpu", "1")]
    monkeypatch.setattr(hardware, "local_gpus", lambda: gpus)
    Hardware(Loading(device="cpu", draft_gpu_layers=0).device_requests(True))
    Hardware(Loading(device="vulkan1", draft_device="cpu").device_requests(True))
    assert opened == ["Vulkan1"]
    devices = Hardware(Loading().device_requests(True)).machine.devices
    assert [(d.automatic, d.shares_ram) for d in devices] == [
        (True, False),
        (False, True),
        (False, False),
    ]


@pytest.mark.parametrize(
    ("build", "finds_gpu", "expected"),
    [
        (Build({"CUDA": [], "CPU": ["AVX2"]}, frozenset({"avx2"})), True, []),
        (Build({"CUDA": [], "CPU": []}), False, ["built for CUDA, but finds no GPU"]),
        (
            Build({"CPU": []}, suitable_backend="Vulkan"),
            False,
            ["(?s)this machine's GPU.*VULKAN=ON"],
        ),
        (
            Build({"MTL": [], "RPC": [], "CPU": ["NEON"]}, frozenset({"asimddp"})),
            True,
            ['(?s)without DOTPROD.*"-DGGML_NATIVE=ON -DGGML_METAL=ON -DGGML_RPC=ON" pip install'],
        ),
        (Build({"CPU": ["SSE3"]}, frozenset({"avx2"})), False, ["without AVX2", "CPU only"]),
    ],
)
def test_a_poor_build_is_noticed(monkeypatch, build, finds_gpu, expected):
    monkeypatch.delenv("SSD_LOCAL_NO_GPU")
    for fault, pattern in zip(build.faults(finds_gpu), expected, strict=True):
        assert re.search(pattern, fault)


def test_the_doctor_places_the_models_that_it_is_given(tiny_target, tiny_draft):
    flags = ["-m", tiny_target, "-d", tiny_draft, "--device", "cpu", "--draft-device", "cpu"]
    said = command.succeed("doctor", *flags, "--mode", "sd", "-t", 1, "--draft-threads", 1)
    assert "Placement  target on 1 CPU thread; draft on 1 CPU thread\n" in said
    assert re.search(r"(?s)llama-cpp-python 0\.3\.38.*Backends .*CPU.*\d cores and.*Kernels ", said)
    assert Build.installed().gpu_backends or INSTALL in said


def test_the_doctor_downloads_nothing(hub):
    said = command.succeed("doctor", env=hub.env)
    assert "not all here yet" in said
    assert "Placement  target on" in said
    assert not (hub.home / "hf").exists()
