"""The draft's device is measured. Workers stand for the devices."""

import logging

import pytest
from gguf import GGMLQuantizationType as Type

from ssd_local import Engine, ModelError
from ssd_local._trials import placement_choice

from support import command, tiny
from support.workers import cable, listener, running_worker


@pytest.fixture(scope="module")
def workers():
    with running_worker() as first, running_worker() as second:
        yield first, second


@pytest.fixture
def pair(tmp_path, monkeypatch, caplog):
    monkeypatch.setenv("SSD_LOCAL_HOME", str(tmp_path / "home"))
    caplog.set_level(logging.INFO, "ssd_local")
    return [tiny.write_model(tmp_path / f"{n}.gguf", kind=Type.F32, noise=n) for n in (0, 0.1)]


@pytest.fixture
def known_speeds(monkeypatch):
    """By the draft's device; whatever is left out does not load. It lists those that were tried."""
    speeds, tried = {}, []

    def scripted(loader):
        tried.append(device := str(loader.placement.draft))
        if device not in speeds:
            raise ModelError("It has no memory left.")
        return speeds[device]

    monkeypatch.setattr(placement_choice, "_speeds", scripted)
    return speeds, tried


def test_the_fastest_is_kept_for_each_mode_and_explained(workers, pair, known_speeds, caplog):
    speeds, tried = known_speeds
    speeds["CPU"] = {"sd": 60, "ssd": 130}
    speeds["RPC0"] = {"sd": 110, "ssd": 90}
    speeds["RPC1"] = {"sd": 100, "ssd": 120}
    options = {"rpc": [worker.address for worker in workers], "device": "RPC0"}
    for mode, best in {"auto": "CPU", "sd": "RPC0", "ssd": "CPU"}.items():
        caplog.clear()
        Engine(*pair, mode=mode, **options).close()
        assert f"The draft goes on {best}, " in caplog.text
        assert "RPC1 100.0 in sd and 120.0 in ssd" in caplog.text
        assert ("; draft on RPC0." in caplog.text) == (best == "RPC0")
    assert tried == ["RPC1", "CPU", "RPC0"]

    flags = ["--rpc", ",".join(options["rpc"]), "--device", "RPC0"]
    said = command.succeed("doctor", "-m", pair[0], "-d", pair[1], *flags)
    assert "CPU 60.0 in sd and 130.0 in ssd" in said

    Engine(*pair, draft_device="RPC1", **options).close()
    assert len(tried) == 3
    tiny.write_model(pair[1], kind=Type.F32, noise=0.2)
    Engine(*pair, **options).close()
    assert len(tried) == 6


def test_a_placement_that_fails_is_passed_over_and_tried_again(workers, pair, known_speeds, caplog):
    speeds, tried = known_speeds
    speeds["RPC0"] = {"sd": 1, "ssd": 1}
    for _ in range(2):
        Engine(*pair, rpc=workers[0].address, device="RPC0").close()
    assert "not measured on CPU. It has no memory left." in caplog.text
    assert "The draft goes on RPC0" in caplog.text
    assert tried == ["CPU", "RPC0", "CPU"]


@pytest.mark.parametrize("saved", [b"", b"[]", b'{"speeds": {"a": 3}}', b"\xff"])
def test_a_damaged_record_is_measured_again(workers, pair, known_speeds, tmp_path, saved):
    speeds, tried = known_speeds
    speeds |= dict.fromkeys(["CPU", "RPC0"], dict.fromkeys(["sd", "ssd"], 1))
    Engine(*pair, rpc=workers[0].address, device="RPC0").close()
    (record,) = (tmp_path / "home").rglob("placement-*.json")
    record.write_bytes(saved)
    Engine(*pair, rpc=workers[0].address, device="RPC0").close()
    assert len(tried) == 4


@pytest.mark.slow
def test_a_distant_device_loses_to_the_cpu(workers, pair, caplog):
    """It is the first guess, and each of its steps takes as long as a whole reply on the CPU."""
    stages = set()
    with listener(cable(workers[0], 2**40, [], delay=0.01)) as distant:
        options = {"rpc": distant, "device": "cpu", "mode": "sd"}
        Engine(*pair, on_progress=lambda step: stages.add(step.stage), **options).close()
    assert "The draft goes on CPU" in caplog.text
    assert "not measured" not in caplog.text
    assert "place" in stages
