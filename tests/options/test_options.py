import math

import numpy as np
import pytest

from ssd_local import Engine
from ssd_local._options.speculation import MAX_BRANCHES, MAX_LOOKAHEAD


@pytest.mark.parametrize(
    ("name", "value"),
    [
        *[("temperature", value) for value in (-1, math.nan, math.inf, "hot", True)],
        *[("max_tokens", value) for value in (0, -1, 1.5, "9")],
        *[("seed", value) for value in (-1, 2**64, 0.5)],
        *[("stop", value) for value in ("", [""], [1], 7, b"end")],
        ("top_k", -1),
        ("top_p", 1.1),
        ("min_p", -0.1),
        ("repeat_penalty", 0),
        ("presence_penalty", 10**400),
        ("frequency_penalty", math.nan),
        ("mode", "fast"),
        ("lookahead", 0),
        ("lookahead", MAX_LOOKAHEAD + 1),
        ("branches", MAX_BRANCHES + 1),
        ("tree_width", 0),
        ("lookup", "off"),
        ("fan_out", "wide"),
        ("fallback", "lookup"),
        ("acceptance", "top_k"),
        *[("saguaro_c", value) for value in (-0.1, 1.5, math.nan)],
        ("accept_top_k", 0),
    ],
)
def test_a_bad_value_names_its_option(engine, name, value):
    with pytest.raises(ValueError, match=name):
        engine.generate("Hello", **{name: value})


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"ctx_size": 0}, ValueError, "ctx_size"),
        ({"threads": 0}, ValueError, "threads"),
        ({"kernels": "fast"}, ValueError, "'auto' or 'stock'"),
        *[({"device": value}, ValueError, "device") for value in ("", 0, "cpu,CUDA0", [None])],
        ({"device": [f"RPC{i}" for i in range(15)]}, ValueError, "at most 14"),
        ({"device": "cpu", "gpu_layers": 9}, ValueError, "contradicts"),
        ({"device": "CUDA0", "gpu_layers": 0}, ValueError, "contradicts"),
        ({"gpu_layers": -2}, ValueError, "gpu_layers"),
        ({"draft_gpu_layers": 9}, ValueError, "needs a draft"),
        ({"draft_device": "CUDA0"}, ValueError, "needs a draft"),
        *[({"rpc": value}, ValueError, "HOST:PORT") for value in ("a", ":1", "a:0", "a:65536")],
        ({"pin_threads": "no"}, ValueError, "True or False"),
        *[({"chat_template": value}, ValueError, "template's text") for value in (b"x", "")],
        ({"mode": "ssd"}, ValueError, "needs a draft"),
        ({"mode": "sd", "lookup": False}, ValueError, "needs a draft"),
        ({"fallback": "draft"}, ValueError, "needs a draft"),
        ({"acceptance": "top-k"}, ValueError, "needs a draft"),
        ({"saguaro_c": 0.5}, ValueError, "needs acceptance 'rejection'"),
        ({"acceptance": "rejection", "accept_top_k": 3}, ValueError, "needs acceptance 'top-k'"),
        ({"fallback": "ngram", "lookup": False}, ValueError, "needs the lookup"),
        ({"draft": ""}, ValueError, "draft"),
        ({"ctx_sise": 9}, TypeError, "did you mean ctx_size"),
        ({"temperature": 0}, TypeError, "give it to generate"),
    ],
)
def test_an_engines_options_are_checked_before_its_files(options, error, message):
    with pytest.raises(error, match=message):
        Engine("missing.gguf", **options)


def test_a_call_cannot_change_what_was_loaded(tiny_target):
    with Engine(tiny_target) as engine:
        with pytest.raises(TypeError, match="give it to Engine"):
            engine.generate("Hello", ctx_size=9)
        with pytest.raises(ValueError, match="needs a draft"):
            engine.generate("Hello", mode="ssd")


def test_a_call_overrides_the_engine_for_that_call_only(tiny_target):
    with Engine(
        tiny_target, draft=tiny_target, mode="sd", lookahead=1, lookup=False, device="cpu"
    ) as engine:
        assert engine.generate("Hello", max_tokens=9, mode="ar").stats.mode == "ar"
        stats = engine.generate("Hello", max_tokens=np.int64(9), mode=None).stats
    assert (stats.mode, stats.rounds, stats.drafted_tokens) == ("sd", 4, 4)


def test_a_calls_acceptance_leaves_the_engines_c_behind(tiny_target, tiny_draft):
    with Engine(tiny_target, draft=tiny_draft, acceptance="rejection", saguaro_c=0.5) as engine:
        assert len(engine.generate("Hello", max_tokens=5, acceptance="coupled").tokens) == 5
        with pytest.raises(ValueError, match="needs acceptance"):
            engine.generate("Hello", acceptance="coupled", saguaro_c=0.5)
