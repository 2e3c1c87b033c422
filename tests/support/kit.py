"""The random models of the GPU kit, made small."""

import json

from click.testing import CliRunner

from ssd_local._cli.placements import placements
from ssd_local._models.random_shapes import SHAPES, HybridShape, Shape

PLACEMENTS = {"8b": ["one-gpu"], "hybrid": ["one-gpu"], "mixture": ["experts", "expert-cache"]}
_SMALL = {
    "8b": (Shape("big", 4, 384, 512, 6, 2, 4000), Shape("small", 2, 256, 256, 4, 4, 4000)),
    "hybrid": (HybridShape("hybrid", 4, 256, 256, 2, 1, 4000, 2),),
    "mixture": (HybridShape("mixture", 4, 256, 64, 2, 1, 4000, 2, 128),),
}


def shrink(monkeypatch):
    for name, shapes in _SMALL.items():
        monkeypatch.setitem(SHAPES, name, shapes)


def check(monkeypatch, home, model, *flags):
    """Requires plain decoding's tokens, and a draft that is both accepted and rejected."""
    shrink(monkeypatch)
    monkeypatch.setenv("SSD_LOCAL_HOME", str(home))
    only = [f"--only={name}" for name in PLACEMENTS[model]]
    arguments = [f"--random-weights={model}", "-n", "16", "-c", "1024", "--json", *only, *flags]
    done = CliRunner().invoke(placements, arguments)
    assert done.exit_code == 0, (done.output, done.exception)
    for trial in json.loads(done.stdout)["placements"]:
        assert not trial["skipped"]
        _, sd, _ = trial["runs"]
        assert 0.1 < sd["figures"]["acceptance"] < 1
