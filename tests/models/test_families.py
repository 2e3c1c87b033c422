"""Each kind of architecture, on tiny random models, against llama-cpp-python."""

from functools import cache
from itertools import product
from random import Random

import pytest
from gguf import GGMLQuantizationType as Type

from ssd_local import Engine

from support import tiny
from support.families import FAMILIES, FORKING, PLANNED, RECURRENT
from support.reference import GREEDY, HAS_OUR_KERNELS, ROUNDING, shortfall, together

PROMPT = "Count: 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, "


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    @cache
    def write(family, kind=Type.F32, **details):
        path = tmp_path_factory.mktemp(family) / f"{family}.gguf"
        return tiny.write_model(path, family=family, kind=kind, **details)

    return write


def their_states(family):
    """Returns the options under which llama.cpp holds the recurrent states, as it does on a GPU."""
    return {"kernels": "stock"} if family in PLANNED else {}


def pair(model, family, **details):
    """A draft that is often right and often wrong. A recurrent target gets a dense one."""
    if family in FORKING:
        return model(family, **details), model(family, noise=0.15, **details)
    return model(family, embedding_gain=30, **details), model("llama", embedding_gain=90, **details)


def check(target, prompt, result):
    assert shortfall(target, [*prompt.encode()], result.tokens) <= ROUNDING


@pytest.mark.parametrize("mode", ["ar", "sd", "ssd", "auto"])
@pytest.mark.parametrize("family", FAMILIES)
def test_no_token_is_dropped_or_changed(model, family, mode):
    target, draft = pair(model, family)
    with Engine(target, draft, fallback="draft") as engine:
        result = engine.generate(PROMPT, **GREEDY, max_tokens=200, mode=mode)
    assert len(result.tokens) == 200
    check(target, PROMPT, result)
    if mode in ("sd", "ssd"):
        assert 5 < result.stats.accepted_tokens < result.stats.drafted_tokens - 5
        assert result.stats.target_evaluations <= 2 * 200 + result.stats.drafted_tokens


@pytest.mark.parametrize("kind", [Type.F32, Type.Q8_0])
@pytest.mark.parametrize("mode", ["sd", "ssd"])
def test_a_sliding_window_survives_rejections_and_an_early_edit(model, mode, kind, caplog):
    target, draft = pair(model, "gemma3", kind=kind)
    turns = [PROMPT * 3, PROMPT * 3 + "and on", PROMPT + "Stop!", PROMPT * 2]
    options = {**GREEDY, "max_tokens": 200}
    with Engine(target, draft, fallback="draft") as engine, Engine(target, mode="ar") as plain:
        for prompt, cached in zip(turns, [0, 3, 1, 1], strict=True):
            result = engine.generate(prompt, mode=mode, **options)
            assert result.stats.cached_prompt_tokens == cached * len(PROMPT)
            assert result.stats.drafted_tokens - result.stats.accepted_tokens > 16
            assert result.stats.reproducible == HAS_OUR_KERNELS
            if HAS_OUR_KERNELS:
                plain.reset()
                assert result.tokens == plain.generate(prompt, **options).tokens
            if kind == Type.F32:
                check(target, prompt, result)
    assert "failed" not in caplog.text


@pytest.mark.parametrize("family", RECURRENT)
def test_a_recurrent_target_goes_back_for_a_stop_a_retry_and_an_edit(model, family):
    target, draft = pair(model, family, trained_context=1024)
    long = PROMPT * 13
    with Engine(target, draft, mode="sd", **their_states(family)) as engine:
        for prompt, cached in [(long, 0), (long, 512), (long[:-9] + "!", 512), (PROMPT, 0)]:
            result = engine.generate(prompt, **GREEDY, max_tokens=40, stop=[*"aeiou"])
            assert result.stats.cached_prompt_tokens == cached
            check(target, prompt, result)


@pytest.mark.parametrize("in_one_prompt", [False, True])
@pytest.mark.parametrize("family", ["lfm2", "jamba"])
def test_an_edit_in_a_long_chat_is_read_from_a_checkpoint_before_it(model, family, in_one_prompt):
    target = model(family, embedding_gain=30, trained_context=4096)
    messages = [f"{number:02} {PROMPT * 3}" for number in range(20)]
    with Engine(target) as engine:
        for count in [20] if in_one_prompt else range(1, 21):
            engine.generate("".join(messages[:count]), max_tokens=3)
        for kept in (18, 12):
            start = "".join(messages[:kept])
            result = engine.generate(start + "Edited.", **GREEDY, max_tokens=9)
            read_again = len(start) - result.stats.cached_prompt_tokens
            assert 0 <= read_again < (20 - kept) * len(messages[0])
            check(target, start + "Edited.", result)


@pytest.mark.parametrize("family", RECURRENT)
def test_a_recurrent_target_reads_only_the_new_turn(model, family):
    target, draft = pair(model, family)
    with Engine(target, draft, mode="sd", **their_states(family)) as engine:
        engine.generate(PROMPT, max_tokens=1)
        result = engine.generate(PROMPT + "13", **GREEDY, max_tokens=20)
    assert result.stats.cached_prompt_tokens == len(PROMPT)
    check(target, PROMPT + "13", result)


@pytest.mark.parametrize("family", RECURRENT)
def test_a_cancelled_pass_leaves_no_trace_in_a_recurrent_state(model, family):
    target, draft = pair(model, family)
    with Engine(target, draft, threads=1, **their_states(family)) as engine:
        for turn in range(30):
            text = [*PROMPT.encode()]
            with engine.stream(text, **GREEDY, mode=["ar", "sd"][turn % 2]) as stream:
                next(stream)
            text += stream.result.tokens[:400]
            tokens = engine.generate(text, **GREEDY, max_tokens=9).tokens
            assert shortfall(target, text, tokens) <= ROUNDING


@pytest.mark.parametrize("seed", range(3))
def test_a_sliding_window_survives_any_history(model, seed, caplog):
    target, draft = pair(model, "gemma3")
    random = Random(seed)
    text = [*PROMPT.encode()]
    with Engine(target, draft) as engine:
        for _ in range(30):
            text = [*text[: random.randrange(min(400, len(text)) + 1)], *random.randbytes(20)]
            mode = random.choice(["ar", "sd", "ssd"])
            tokens = engine.generate(text, **GREEDY, max_tokens=90, mode=mode).tokens
            assert shortfall(target, text, tokens) <= ROUNDING
            text += tokens
    assert "failed" not in caplog.text


@pytest.mark.parametrize("mode", ["sd", "ssd"])
@pytest.mark.parametrize(
    ("family", "kernels"), [*product(RECURRENT, ["auto"]), ("qwen35", "stock")]
)
def test_a_recurrent_draft_forks_its_state(model, family, kernels, mode, caplog):
    """A model that drafts for itself is always right, unless a fork has the wrong state."""
    target = model(family)
    options = {**GREEDY, "max_tokens": 150, "mode": mode, "lookup": False, "tree_width": 1}
    with Engine(target, target, fallback="draft", kernels=kernels) as engine:
        for prompt in (PROMPT, PROMPT * 2, PROMPT[:-9] + "!"):
            result = engine.generate(prompt, **options)
            check(target, prompt, result)
            assert result.stats.drafted_tokens > 60
            assert result.stats.accepted_tokens >= 0.97 * result.stats.drafted_tokens
    assert "failed" not in caplog.text


@pytest.mark.parametrize("controls", [tiny.CONTROLS, ["<a>", "<b>", "<c>"]], ids=["same", "other"])
@pytest.mark.parametrize("family", RECURRENT)
def test_a_recurrent_draft_that_errs_changes_no_token(model, tmp_path, family, controls, caplog):
    target = model(family)
    draft = tiny.write_model(
        tmp_path / "draft.gguf", family=family, kind=Type.F32, noise=0.1, controls=controls
    )
    with Engine(target, draft, fallback="draft") as engine:
        for mode in ("sd", "ssd"):
            result = engine.generate(PROMPT, **GREEDY, max_tokens=150, mode=mode, lookup=False)
            check(target, PROMPT, result)
            assert 5 < result.stats.accepted_tokens < result.stats.drafted_tokens - 5
    assert "failed" not in caplog.text


@pytest.mark.parametrize("family", FAMILIES)
def test_replies_share_passes_or_take_turns(model, family, caplog):
    target, draft = pair(model, family)
    shares = family in FORKING or (family in PLANNED and HAS_OUR_KERNELS)
    prompts = [PROMPT, PROMPT * 2, "Other", PROMPT + "more"]
    with Engine(target, draft, parallel=3, ctx_size=256) as engine:
        assert engine.parallel == (3 if shares else 1)
        results = together(engine, prompts, **GREEDY, max_tokens=100, mode="sd")
    for prompt, result in zip(prompts, results, strict=True):
        assert len(result.tokens) == 100
        check(target, prompt, result)
    assert ["take turns" in line for line in caplog.messages] == [True] * (not shares)
