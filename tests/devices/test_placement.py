"""Automatic placement, on described machines."""

from dataclasses import replace

import pytest

from ssd_local import ModelError
from ssd_local._cores import Cores
from ssd_local._devices.machine import Device, Machine, free_ram
from ssd_local._devices.placement import Footprint, LayerSplit, candidates
from ssd_local._devices.threads import thread_layouts
from ssd_local._options import Loading

GB = 10**9


def model(name, gigabytes, layers):
    return Footprint(
        name, int(gigabytes * GB), (int(1.1 * gigabytes * GB / layers),) * layers, GB // 5
    )


def card(name, gigabytes, **details):
    return Device(name, "", int(gigabytes * GB), int(gigabytes * GB), **details)


HALF_B, ONE_B = model("0.5B", 0.35, 25), model("1B", 0.77, 17)
EIGHT_B, THIRTY_TWO_B, SEVENTY_B = model("8B", 4.9, 33), model("32B", 19, 65), model("70B", 42, 81)

LAPTOP = Machine(Cores(16, 8), 28 * GB, (card("CUDA0", 7.4),))
BIG_CARD = Machine(Cores(16, 8), 60 * GB, (card("CUDA0", 24),))
TWO_CARDS = Machine(Cores(16, 8), 60 * GB, (card("CUDA0", 12), card("CUDA1", 24)))
TWINS = Machine(Cores(16, 8), 60 * GB, (card("CUDA0", 25), card("CUDA1", 25)))
APPLE = Machine(Cores(12, 12), 36 * GB, (card("MTL0", 27, shares_ram=True),))
TWO_CORES, MANY_CORES = Machine(Cores(2, 2), 8 * GB), Machine(Cores(64, 32), 256 * GB)
CONTAINER = Machine(Cores(2, 2), 16 * GB, (card("CUDA0", 24),))  # a quota of 2 of its host's cores
WITH_WORKER = Machine(
    Cores(8, 8), 16 * GB, (card("RPC0", 24, worker="a:1"), card("RPC1", 24, worker="a:1"))
)
INTEGRATED_TOO = Machine(
    Cores(8, 8), 30 * GB, (card("Vulkan0", 16, automatic=False), card("Vulkan1", 7.4))
)


MIXTURE = replace(model("30B-A3B", 18, 49), experts=(380 * 10**6,) * 48)


def placed(machine, target, draft, **options):
    return candidates(machine, target, draft, Loading(**options))


@pytest.mark.parametrize(
    ("machine", "target", "draft", "options", "expected"),
    [
        (LAPTOP, EIGHT_B, None, {}, ("CUDA0", "None")),
        (LAPTOP, EIGHT_B, HALF_B, {}, ("CUDA0", "CUDA0 CPU")),
        (LAPTOP, model("9B", 5.8, 43), ONE_B, {}, ("CUDA0", "CPU")),
        (LAPTOP, THIRTY_TWO_B, HALF_B, {}, ("CPU + CUDA0 (47 + 18 layers)", "CUDA0 CPU")),
        (LAPTOP, THIRTY_TWO_B, model("9B", 5.8, 43), {}, ("CPU", "CUDA0 CPU")),
        (LAPTOP, THIRTY_TWO_B, ONE_B, {"device": "cpu"}, ("CPU", "CUDA0 CPU")),
        (LAPTOP, EIGHT_B, ONE_B, {"gpu_layers": 0, "draft_device": "cpu"}, ("CPU", "CPU")),
        (LAPTOP, EIGHT_B, ONE_B, {"gpu_layers": 9}, ("CPU + CUDA0 (24 + 9 layers)", "CUDA0 CPU")),
        (LAPTOP, EIGHT_B, ONE_B, {"gpu_layers": 99, "draft_gpu_layers": -1}, ("CUDA0", "CUDA0")),
        (BIG_CARD, THIRTY_TWO_B, HALF_B, {}, ("CUDA0", "CUDA0 CPU")),
        (TWO_CARDS, THIRTY_TWO_B, HALF_B, {}, ("CUDA1", "CUDA0 CUDA1 CPU")),
        (TWO_CARDS, EIGHT_B, ONE_B, {"draft_device": "CUDA1"}, ("CUDA0", "CUDA1")),
        (TWO_CARDS, EIGHT_B, ONE_B, {"device": "cuda0"}, ("CUDA0", "CUDA1 CUDA0 CPU")),
        (TWO_CARDS, EIGHT_B, ONE_B, {"draft_gpu_layers": -1}, ("CUDA1", "CUDA0")),
        (
            TWO_CARDS,
            EIGHT_B,
            None,
            {"device": "CUDA0,CUDA1"},
            ("CUDA0 + CUDA1 (11 + 22 layers)", "None"),
        ),
        (TWINS, SEVENTY_B, HALF_B, {}, ("CUDA1 + CUDA0 (40 + 41 layers)", "CUDA1 CPU")),
        (APPLE, THIRTY_TWO_B, HALF_B, {}, ("MTL0", "MTL0 CPU")),
        (TWO_CORES, EIGHT_B, ONE_B, {}, ("CPU", "CPU")),
        (MANY_CORES, SEVENTY_B, ONE_B, {}, ("CPU", "CPU")),
        (WITH_WORKER, EIGHT_B, ONE_B, {}, ("RPC0", "CPU RPC1")),
        (INTEGRATED_TOO, EIGHT_B, HALF_B, {}, ("Vulkan1", "Vulkan1 CPU")),
        (INTEGRATED_TOO, EIGHT_B, HALF_B, {"draft_device": "Vulkan0"}, ("Vulkan1", "Vulkan0")),
        (BIG_CARD, MIXTURE, None, {}, ("CUDA0", "None")),
        # 19.8 GB, less 35 times 0.38, is the first to fit beside the reserve and the scratch.
        (LAPTOP, MIXTURE, None, {}, ("CUDA0 but for the experts of 35 layers", "None")),
        (LAPTOP, MIXTURE, HALF_B, {}, ("CUDA0 but for the experts of 37 layers", "CUDA0 CPU")),
        (LAPTOP, MIXTURE, None, {"cpu_experts": 0}, ("CPU + CUDA0 (33 + 16 layers)", "None")),
        (
            BIG_CARD,
            MIXTURE,
            None,
            {"cpu_experts": "all"},
            ("CUDA0 but for the experts of 48 layers", "None"),
        ),
        (MANY_CORES, MIXTURE, None, {"cpu_experts": "all"}, ("CPU", "None")),
        (LAPTOP, EIGHT_B, None, {"cpu_experts": 5}, ("CUDA0", "None")),
        (TWO_CORES, SEVENTY_B, HALF_B, {"from_disk": True}, ("CPU", "CPU")),
    ],
)
def test_where_the_target_goes_and_the_draft_is_tried(machine, target, draft, options, expected):
    found = placed(machine, target, draft, **options)
    assert (str(found[0].target), " ".join(str(each.draft) for each in found)) == expected


@pytest.mark.parametrize(
    ("machine", "target", "draft_device", "mode", "expected"),
    [
        (BIG_CARD, THIRTY_TWO_B, "cpu", "ssd", [(1, 7, True)]),
        (
            BIG_CARD,
            THIRTY_TWO_B,
            "cpu",
            "auto",
            [(1, 7, True), (1, 3, True), (1, 8, False), (1, 4, False)],
        ),
        (BIG_CARD, EIGHT_B, "CUDA0", "auto", [(1, 1, True), (1, 1, False)]),
        (WITH_WORKER, EIGHT_B, "RPC1", "auto", [(1, 1, False)]),
        (TWO_CARDS, EIGHT_B, "CUDA0", "auto", [(1, 1, True), (1, 1, False)]),
        (LAPTOP, THIRTY_TWO_B, "CUDA0", "ssd", [(7, 1, True)]),
        (LAPTOP, MIXTURE, "CUDA0", "ssd", [(7, 1, True)]),
        (CONTAINER, EIGHT_B, "cpu", "ssd", [(1, 1, True)]),
        (TWO_CORES, EIGHT_B, "cpu", "sd", [(2, 2, False)]),
        (MANY_CORES, SEVENTY_B, "cpu", "ssd", [(24, 8, True)]),
    ],
)
def test_the_threads_follow_the_placement(machine, target, draft_device, mode, expected):
    (placement,) = placed(machine, target, HALF_B, draft_device=draft_device)
    found = thread_layouts(mode, True, None, None, machine.cores, placement.offloaded)
    assert list(found.layouts) == expected


@pytest.mark.parametrize(
    ("machine", "target", "options", "message"),
    [
        (
            TWO_CORES,
            THIRTY_TWO_B,
            {},
            "32B does not fit: on CPU it needs 21.1 GB of RAM, and 8.0 GB",
        ),
        (LAPTOP, SEVENTY_B, {}, r"on CPU \+ CUDA0 \(70 \+ 11 layers\) it needs 40.1 GB of RAM"),
        (replace(LAPTOP, free_ram=12 * GB), MIXTURE, {}, "35 layers it needs 13.5 GB of RAM"),
        (APPLE, SEVENTY_B, {}, "needs 46.6 GB of RAM, and 36.0 GB is left. Lower ctx_size"),
        (
            LAPTOP,
            THIRTY_TWO_B,
            {"gpu_layers": -1},
            "65 layers would need 21.1 GB, and CUDA0 has 7.4 GB free. Offload no more than 20",
        ),
        (
            Machine(Cores(2, 2), 60 * GB, (card("CUDA0", 0.3),)),
            EIGHT_B,
            {"device": "CUDA0"},
            "CUDA0 has 300 MB free",
        ),
    ],
)
def test_what_does_not_fit_gets_the_numbers(machine, target, options, message):
    with pytest.raises(ModelError, match=message):
        placed(machine, target, None, **options)


def test_another_draft_takes_the_same_shares():
    first, second = TWINS.devices
    assert LayerSplit(10, ((first, 5), (second, 5))).resized(7) == LayerSplit(
        7, ((first, 3), (second, 4))
    )
    assert LayerSplit(10, ((first, 5),)).resized(20) == LayerSplit(20, ((first, 10),))


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({}, 9999),
        ({"proc/meminfo": "MemTotal: 9 kB\nMemAvailable:   3 kB\nSwapFree: 1 kB"}, 4096),
        ({"sys/fs/cgroup/memory.max": "max"}, 9999),
        (
            {
                "proc/self/cgroup": "0::/a/b",
                "sys/fs/cgroup/a/memory.max": "5000",
                "sys/fs/cgroup/a/memory.stat": "inactive_anon 7\nanon 1000\nfile 3000",
            },
            4000,
        ),
        ({"sys/fs/cgroup/memory/memory.limit_in_bytes": "2000"}, 2000),
        (
            {
                "proc/self/cgroup": "5:cpu,cpuacct:/x\n4:memory:/a/b",
                "sys/fs/cgroup/memory/a/memory.limit_in_bytes": "3000",
                "sys/fs/cgroup/memory/x/memory.limit_in_bytes": "1",
            },
            3000,
        ),
    ],
)
def test_ram_is_counted_within_a_containers_limit(tmp_path, files, expected):
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    assert free_ram(9999, tmp_path) == expected
