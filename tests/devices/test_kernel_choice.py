import json
import logging

import pytest

from ssd_local import Engine
from ssd_local._devices import kernel_choice
from ssd_local._native import core

from support.reference import load_on_our_kernels


@pytest.fixture
def untimed(tmp_path, monkeypatch, tiny_target):
    """A processor that we never timed. Returns the folder of saved measurements."""
    load_on_our_kernels(tiny_target)
    monkeypatch.delenv("SSD_LOCAL_KERNELS")
    monkeypatch.setenv("SSD_LOCAL_HOME", str(tmp_path))
    monkeypatch.setattr("ssd_local._devices.measurements.processor_kind", lambda: "Acme 1")
    return tmp_path / "measurements" / "v1"


def uses_ours(model):
    with Engine(model) as engine:
        return engine.generate("Hi", max_tokens=2).stats.reproducible


def measure(monkeypatch, *speedups):
    """Scripts the trials, and returns the list of those that are left."""
    left = list(speedups)
    monkeypatch.setattr(core, "time_kernels", lambda: (1, left.pop(0)))
    return left


def test_three_loads_measure_and_later_ones_show_the_result(untimed, tiny_target, caplog):
    uses_ours(tiny_target)
    (saved,) = untimed.iterdir()
    record = json.loads(saved.read_text())
    assert (record["version"], record["of"].endswith("on Acme 1")) == (1, True)
    assert 0 < record["trials"][0] < float("inf")

    saved.unlink()
    with pytest.MonkeyPatch.context() as patch, caplog.at_level(logging.DEBUG, "ssd_local"):
        left = measure(patch, 2, 1.5, 1.2, 0.1)
        assert [uses_ours(tiny_target) for _ in range(5)] == [True] * 5
    assert left == [0.1]
    shown = {each.levelname for each in caplog.records if "1.50 times as fast" in each.message}
    assert shown == {"DEBUG"}


@pytest.mark.parametrize(
    ("speedups", "verdicts"),
    [
        ([0.24, 2, 2], [True, True, True]),  # a noisy first trial
        ([2, 0.24, 2], [True, True, True, True]),
        ([0.2, 0.3, 2, 2], [False, True, True]),  # a whole noisy load
        ([2, *[0.5] * 5], [True, True, False, False]),  # a lucky first trial
        ([0.5] * 6, [False, False, False]),
    ],
)
def test_no_one_moment_decides_for_good(untimed, monkeypatch, speedups, verdicts):
    left = measure(monkeypatch, *speedups)
    assert [kernel_choice.prefer_our_kernels() for _ in verdicts] == verdicts
    assert left == []


def test_a_file_that_is_not_understood_is_measured_again(untimed, tiny_target, monkeypatch):
    measure(monkeypatch, 2, 1.8, 1.9)
    uses_ours(tiny_target)
    (saved,) = untimed.iterdir()
    key = json.loads(saved.read_text())["of"]
    saved.write_text(json.dumps({"version": 1, "of": key, "speedup": 0.24}))
    assert [uses_ours(tiny_target), uses_ours(tiny_target)] == [True, True]
    assert json.loads(saved.read_text())["trials"] == [1.8, 1.9]


@pytest.mark.parametrize("damage", ['{"vers', "[]", '{"speedup": 1, "trials": 7}'])
def test_slower_kernels_are_used_only_on_request(untimed, tiny_target, monkeypatch, damage):
    measure(monkeypatch, 2, 0.5, 0.5)
    assert uses_ours(tiny_target)
    next(untimed.iterdir()).write_text(damage)
    assert not uses_ours(tiny_target)

    monkeypatch.setenv("SSD_LOCAL_KERNELS", "ours")
    assert uses_ours(tiny_target)
