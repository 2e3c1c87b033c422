import json
import logging

import pytest

from ssd_local import Engine, _kernel_choice
from ssd_local._native import core

from support.reference import load_on_our_kernels


@pytest.fixture
def untimed(tmp_path, monkeypatch, tiny_target):
    """A processor that we never timed. Returns the folder of saved measurements."""
    load_on_our_kernels(tiny_target)
    monkeypatch.delenv("SSD_LOCAL_KERNELS")
    monkeypatch.setenv("SSD_LOCAL_HOME", str(tmp_path))
    monkeypatch.setattr(_kernel_choice, "processor_kind", lambda: "Acme 1")
    return tmp_path / "measurements" / "v1"


def uses_ours(model):
    with Engine(model) as engine:
        return engine.generate("Hi", max_tokens=2).stats.reproducible


def test_one_measurement_is_saved_and_shown(untimed, tiny_target, monkeypatch, caplog):
    first = uses_ours(tiny_target)
    (saved,) = untimed.iterdir()
    record = json.loads(saved.read_text())
    assert (record["version"], record["of"].endswith("on Acme 1")) == (1, True)
    assert 0 < record["speedup"] < float("inf")

    monkeypatch.delattr(core, "time_kernels")
    with caplog.at_level(logging.INFO, "ssd_local"):
        assert uses_ours(tiny_target) == first
    assert f"{record['speedup']:.2f} times as fast" in caplog.text


@pytest.mark.parametrize(("seconds", "expected"), [((1, 2), True), ((2, 1), False)])
def test_the_faster_kernels_are_used(untimed, tiny_target, monkeypatch, seconds, expected):
    monkeypatch.setattr(core, "time_kernels", lambda threads: seconds)
    assert uses_ours(tiny_target) == expected

    next(untimed.iterdir()).write_text('{"vers')  # cut off, so measured again
    monkeypatch.setattr(core, "time_kernels", lambda threads: seconds[::-1])
    assert uses_ours(tiny_target) != expected

    monkeypatch.setenv("SSD_LOCAL_KERNELS", "ours")
    assert uses_ours(tiny_target)
