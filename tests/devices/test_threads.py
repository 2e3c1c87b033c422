import os

import pytest

from ssd_local._cores import Cores, available_cores
from ssd_local._devices.threads import thread_layouts


@pytest.mark.parametrize(
    ("mode", "threads", "draft_threads", "cores", "expected"),
    [
        ("sd", 1, 1, Cores(2, 2), (1, [(1, 1, False)], True)),
        ("sd", 64, 64, Cores(4, 2), (4, [(4, 4, False)], False)),
        ("ssd", None, None, Cores(2, 2), (2, [(1, 1, True)], False)),
        ("ssd", None, None, Cores(8, 8), (8, [(6, 2, True)], False)),
        ("ssd", 64, None, Cores(4, 4), (4, [(3, 1, True)], False)),
        ("ssd", None, 64, Cores(4, 4), (4, [(1, 3, True)], False)),
        ("ssd", None, None, Cores(1, 1), (1, [(1, 1, True)], False)),
        ("auto", None, None, Cores(1, 1), (1, [(1, 1, False)], False)),
        ("auto", None, None, Cores(2, 2), (2, [(2, 2, False), (1, 1, True), (1, 1, False)], False)),
        ("auto", 2, 2, Cores(2, 2), (2, [(2, 2, False)], False)),
        ("auto", 1, 1, Cores(2, 2), (1, [(1, 1, True), (1, 1, False)], True)),
        (
            "auto",
            6,
            None,
            Cores(16, 8),
            (6, [(6, 2, True), (6, 1, True), (6, 8, False), (6, 4, False)], True),
        ),
    ],
)
def test_both_models_share_one_budget(mode, threads, draft_threads, cores, expected):
    found = thread_layouts(mode, True, threads, draft_threads, cores)
    assert (found.target_alone, list(found.layouts), found.draft_reads_early) == expected


def test_auto_without_a_draft_varies_only_the_targets_threads():
    found = thread_layouts("auto", False, None, None, Cores(8, 8))
    assert found.layouts == ((8, 1, False), (4, 1, False))


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({}, Cores(8, 8)),
        ({"sys/fs/cgroup/cpu.max": "max 100000"}, Cores(8, 8)),
        ({"sys/fs/cgroup/cpu.max": "50000 100000"}, Cores(1, 1)),
        ({"proc/self/cgroup": "0::/a/b", "sys/fs/cgroup/a/cpu.max": "350000 100000"}, Cores(3, 3)),
        (
            {
                "sys/fs/cgroup/cpu/cpu.cfs_quota_us": "200000",
                "sys/fs/cgroup/cpu/cpu.cfs_period_us": "100000",
            },
            Cores(2, 2),
        ),
        (
            {
                f"sys/devices/system/cpu/cpu{cpu}/topology/thread_siblings_list": siblings
                for cpu, siblings in enumerate(["0,4", "1,5", "2,6", "3,7"] * 2)
            },
            Cores(8, 4),
        ),
        (
            {
                "proc/self/cgroup": "4:memory:/x\n3:cpu,cpuacct:/docker/a:b",
                "sys/fs/cgroup/cpu/cpu.cfs_quota_us": "-1",
                "sys/fs/cgroup/cpu/docker/a:b/cpu.cfs_quota_us": "300000",
                "sys/fs/cgroup/cpu/docker/a:b/cpu.cfs_period_us": "100000",
            },
            Cores(3, 3),
        ),
        ({"sys/devices/cpu_core/cpus": "0-2,5"}, Cores(8, 4)),
        ({"sys/devices/cpu_core/cpus": "8-9"}, Cores(8, 8)),
        (
            {
                f"sys/devices/system/cpu/cpu{cpu}/cpu_capacity": str(capacity)
                for cpu, capacity in enumerate([400] * 3 + [860] * 4 + [1024])
            },
            Cores(8, 5),
        ),
    ],
)
def test_cores_are_counted_within_quota(tmp_path, monkeypatch, files, expected):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(range(8)), raising=False)
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    assert available_cores(tmp_path) == expected


def test_efficiency_cores_are_used_only_for_threads_that_were_asked_for():
    cores = Cores(6, 2, ((0, 1), (2, 3)), ((4,), (5,)))
    assert cores.to_pin(0) == cores.to_pin(2) == ((0, 1), (2, 3))
    assert cores.to_pin(3) == ((0, 1), (2, 3), (4,), (5,))
