"""Each way in which a model reads a picture, against llama.cpp's own helper."""

from random import Random

import numpy as np
import pytest
from PIL import Image

from ssd_local import Engine, ModelError
from ssd_local._devices.workers import connect
from ssd_local._loading import loader
from ssd_local._loading.projector import load_projector
from ssd_local._models.sidecars import projector_beside

from support import heads, tiny
from support.pictures import (
    MARKER,
    MARKS,
    asking,
    logits_after_pictures,
    noise,
    write_projector,
    write_seeing_model,
)
from support.reference import GREEDY, ROUNDING, needs_our_kernels, together
from support.workers import cable, listener, running_worker

WINDOWED = {"gemma3.attention.sliding_window": 300}
KINDS = {
    "tiles": {"projector": "tiled"},
    "tiles_in_a_hybrid": {"projector": "tiled", "family": "lfm2"},
    "sections": {"projector": "rotated", "family": "qwen3vl"},
    "sections_with_time_last": {
        "projector": "rotated",
        "family": "qwen3vl",
        "header": {"qwen3vl.rope.section_order": "zyxt"},
    },
    "sections_in_a_hybrid": {"projector": "rotated", "family": "qwen35"},
    "rows_that_see_each_other": {"projector": "whole", "family": "gemma4"},
    "those_in_windows": {
        "projector": "whole",
        "family": "gemma3",
        "header": WINDOWED,
        "trained_context": 16384,
    },
}
# The first has more rows than a pass holds, and more than Gemma 4's are allowed here.
IMAGES = [noise(0, (136, 96)), noise(1, (24, 56))]
MESSAGES = asking("Is", IMAGES[0], "like", IMAGES[1], "?")
TEXT = f"<|turn|>user: Is{MARKER}like{MARKER}?\n<|turn|>"


def distance_from_llama_cpp(folder, kind, **options):
    details = {"kind": tiny.Type.F32, "embedding_gain": 1, **KINDS[kind]}
    path = write_seeing_model(folder, **details)
    with Engine(path, mode="sd", **options) as engine:
        result = engine.generate(MESSAGES, **GREEDY, max_tokens=24, logits=True)
    most_rows = 512 if details["projector"] == "whole" else -1
    projector = folder / "mmproj-target-F16.gguf"
    theirs = logits_after_pictures(path, projector, TEXT, IMAGES, result.tokens, most_rows)
    return np.abs(result.logits - theirs).max()


@pytest.mark.parametrize("kernels", ["auto", "stock"])
@pytest.mark.parametrize("kind", KINDS)
def test_the_logits_after_pictures_are_llama_cpps(tmp_path, kind, kernels):
    assert distance_from_llama_cpp(tmp_path, kind, kernels=kernels) < ROUNDING


@pytest.mark.parametrize("layers", [1, -1])
@pytest.mark.parametrize("kind", ["sections", "sections_in_a_hybrid", "those_in_windows"])
def test_they_are_on_a_device_too(tmp_path, kind, layers):
    with running_worker() as worker:
        placed = {"rpc": worker.address, "device": "RPC0", "gpu_layers": 2 if layers > 0 else -1}
        assert distance_from_llama_cpp(tmp_path, kind, **placed) < ROUNDING


def test_a_projector_goes_on_a_device_that_has_room(seeing_target, monkeypatch):
    with Engine(seeing_target) as engine:
        here = engine.generate(MESSAGES, **GREEDY, max_tokens=8, logits=True)
    carried = []
    with running_worker() as worker, listener(cable(worker, 2**40, carried)) as address:
        remote = connect(address)
        monkeypatch.setattr(
            loader,
            "load_projector",
            lambda path, target, _, *threads: load_projector(
                path, target, remote.devices(), *threads
            ),
        )
        with Engine(seeing_target) as engine:
            there = engine.generate(MESSAGES, **GREEDY, max_tokens=8, logits=True)
        remote.disconnect()
    assert np.abs(here.logits - there.logits).max() < ROUNDING
    assert sum(carried) > projector_beside(seeing_target).stat().st_size


@needs_our_kernels
@pytest.mark.parametrize("kind", [kind for kind in KINDS if "time_last" not in kind])
def test_a_seed_gives_one_text_in_any_mode_company_and_history(tmp_path, kind):
    random, details = Random(kind), KINDS[kind]
    target = write_seeing_model(tmp_path, **details)
    draft = tiny.write_model(tmp_path / "draft.gguf", noise=0.1, trained_context=2048, **MARKS)
    pieces = [noise(0), noise(1), noise(2, (90, 70)), "so", "and then " * 9]
    prompts = [random.choices(pieces, k=3) for _ in range(3)]
    drafted = cached = 0
    with (
        Engine(target, draft, parallel=3, prefix_cache=600, fallback="draft") as engine,
        Engine(target, mode="ar", threads=1) as plain,
    ):
        for seed in range(8):
            prompts = [
                [*random.choice(prompts)[: random.randint(0, 3)], *random.choices(pieces, k=2)]
                for _ in prompts
            ]
            asked = [asking(*each) for each in prompts]
            options = {"seed": seed, "max_tokens": 20, "repeat_penalty": 1.2}
            mode = random.choice(["sd", "ssd", "auto"])
            with engine.stream(asked[-1], mode=mode):
                pass
            results = together(engine, asked, mode=mode, **options)
            for messages, result in zip(asked, results, strict=True):
                plain.reset()
                assert result.tokens == plain.generate(messages, **options).tokens
                drafted += result.stats.drafted_tokens
                cached += result.stats.cached_prompt_tokens
    assert drafted > 0
    assert cached > 0


@pytest.mark.parametrize(
    ("head", "projector"), [("qwen35", "rotated"), ("eagle", "whole"), ("assistant", "whole")]
)
def test_a_head_goes_on_drafting_after_a_picture(tmp_path, head, projector):
    target, draft = heads.write_agreeing_pair(tmp_path, head)
    mmproj = write_projector(tmp_path / "projector.gguf", projector)
    messages, options = asking("Now", noise(0), "what is that?"), {**GREEDY, "max_tokens": 60}
    with Engine(target, draft, mmproj=mmproj, lookup=False) as engine:
        drafted = engine.generate(messages, mode="sd", **options)
        assert drafted.tokens == engine.generate(messages, mode="ar", **options).tokens
    assert drafted.stats.accepted_tokens > 5


def test_rows_that_see_each_other_are_refused_for_recurrent_layers(tmp_path):
    with Engine(write_seeing_model(tmp_path, "whole", family="lfm2")) as engine:
        with pytest.raises(ModelError, match="recurrent layers"):
            engine.generate(asking(noise(0), "?"))
        assert engine.generate("Text works", max_tokens=2).tokens


@pytest.mark.parametrize("size", [(1, 1), (1, 5000), (9_000_000, 1), (3, 700)])
@pytest.mark.parametrize("projector", ["tiled", "rotated", "whole"])
def test_a_picture_of_any_shape_is_read(tmp_path, projector, size):
    family = "qwen35" if projector == "rotated" else "llama"
    mmproj = write_projector(tmp_path / "large.gguf", projector, tile=128)
    with Engine(
        write_seeing_model(tmp_path, family=family, trained_context=8192), mmproj=mmproj
    ) as engine:
        assert len(engine.generate(asking(Image.new("L", size), "?"), max_tokens=2).tokens) == 2
