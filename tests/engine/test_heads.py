"""Heads of every kind. The C++ tests compare their guesses with llama-server's."""

import json
from functools import cache

import pytest

from ssd_local import Engine, ModelError

from support import command, heads, tiny
from support.heads import DFLASH_VARIANTS, MTP_FAMILIES
from support.reference import GREEDY, ROUNDING, needs_our_kernels, shortfall, together

PROMPT = "Count: 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, " * 4
KINDS = [*MTP_FAMILIES, "mtp_alone", "eagle", "eagle_with_ids", "eagle_borrowing"]
KINDS += ["assistant", "dspark"]


@pytest.fixture(scope="module")
def pair(tmp_path_factory):
    return cache(lambda kind: heads.write_agreeing_pair(tmp_path_factory.mktemp(kind), kind))


@pytest.mark.parametrize("kernels", ["auto", "stock"])
@pytest.mark.parametrize("kind", KINDS)
def test_a_head_is_accepted_and_changes_nothing(pair, kind, kernels, caplog):
    target, head = pair(kind)
    with Engine(target, head, kernels=kernels, lookup=False, fallback="draft") as engine:
        for mode in ("sd", "ssd", "auto"):
            result = engine.generate(PROMPT, **GREEDY, max_tokens=60, mode=mode)
            assert shortfall(target, [*PROMPT.encode()], result.tokens) <= ROUNDING
        for mode in ("sd", "ssd"):
            stats = engine.generate(mode, seed=1, max_tokens=100, mode=mode, lookahead=3).stats
            assert stats.accepted_tokens > 25
    assert not caplog.records


@needs_our_kernels
@pytest.mark.parametrize(
    "kind", ["glm4moe", "mimo2", "eagle", "eagle_borrowing", "assistant", *DFLASH_VARIANTS]
)
def test_a_seed_gives_the_tokens_that_it_gives_with_no_head(pair, kind):
    target, head = pair(kind)
    options = {"seed": 4, "max_tokens": 100, "temperature": 1.2}
    with Engine(target, "none") as plain, Engine(target, head) as engine:
        expected = plain.generate(PROMPT, mode="ar", **options)
        assert expected.stats.reproducible
        for mode in ("sd", "ssd", "auto", "ar"):
            result = engine.generate(PROMPT, mode=mode, **options)
            assert (result.tokens, result.stats.reproducible) == (expected.tokens, True)


def test_a_models_own_head_is_its_draft_unless_another_is_named(pair, tiny_draft):
    target, _ = pair("qwen35")
    arguments = ["run", "-m", target, "-n", 5, "--mode", "ssd", "Hi"]
    command.succeed(*arguments)
    command.succeed(*arguments, "-d", tiny_draft)
    assert "needs a draft" in command.in_process(*arguments, "-d", "none").stderr
    with Engine(target, "none") as engine:
        assert engine.generate("Hi", max_tokens=20, mode="sd").stats.draft_evaluations == 0


@pytest.mark.parametrize(
    ("write", "details", "reason"),
    [
        (heads.write_eagle, {"header": {"eagle3.target_hidden_size": 256}}, "hidden size is 256"),
        (heads.write_eagle, {"header": {"eagle3.target_layers": [1, 2, 9]}}, "reads layer 9"),
        (heads.write_eagle, {"padding": 4}, "number of tokens is 264"),
        (heads.write_mtp, {"alone": True}, "architecture is 'qwen35'"),
        (heads.write_assistant, {}, "architecture is 'gemma4'"),
        (heads.write_dflash, {"header": {"dflash.target_layers": [1, 4]}}, "reads layer 4"),
    ],
)
def test_a_head_for_another_target_is_refused(pair, tmp_path, write, details, reason):
    target, _ = pair("eagle")
    head = write(tmp_path / "stray.gguf", **details)
    with pytest.raises(ModelError, match=rf"stray.gguf is an? .* head for another model.*{reason}"):
        Engine(target, head)
    listed = json.loads(command.succeed("models", tmp_path, "-m", target, "--json"))
    why_not = {entry["path"]: entry["why_not"] for entry in listed["models"]}
    assert reason in why_not[str(head)]
    assert why_not[str(target.with_name("head.gguf"))] is None


@pytest.mark.parametrize(
    ("family", "details", "reason"),
    [
        ("gemma3", {}, "those layers of a gemma3 model"),
        ("llama", {"ids": [5, 9999]}, "d2t does not fit"),
        ("llama", {"ids": [5, -1]}, "d2t does not fit"),
    ],
)
def test_a_head_that_would_abort_is_dropped(tmp_path, caplog, family, details, reason):
    target = tiny.write_model(tmp_path / "target.gguf", family=family, layers=3)
    with Engine(target, heads.write_eagle(tmp_path / "head.gguf", **details)) as engine:
        assert len(engine.generate("Hi", max_tokens=9).tokens) == 9
    assert reason in caplog.text


@pytest.mark.parametrize("kernels", ["auto", "stock"])
@pytest.mark.parametrize(
    ("details", "reason"),
    [
        ({"header": {"tokenizer.ggml.mask_token_id": None}}, "names no mask token"),
        ({"kinds": {"lilicorr.slot_embedding.weight": tiny.Type.Q4_0}}, "llama.cpp rejects it"),
    ],
)
def test_a_block_head_that_cannot_run_is_dropped(pair, tmp_path, caplog, details, reason, kernels):
    head = heads.write_dflash(tmp_path / "head.gguf", "lilicorr", **details)
    with Engine(pair("eagle")[0], head, kernels=kernels) as engine:
        assert len(engine.generate("Hi", max_tokens=9).tokens) == 9
    assert reason in caplog.text


def test_a_block_head_proposes_several_tokens_from_one_step(pair):
    options = {"mode": "sd", "max_tokens": 60, "temperature": 0}
    with Engine(*pair("dspark"), lookup=False) as engine:
        stats = engine.generate("Hi", **options).stats
    assert stats.accepted_tokens > stats.rounds


@pytest.mark.parametrize("cache_type", ["f16", "q8_0"])
def test_the_assistant_reads_a_cache_that_keeps_only_windows(tmp_path, cache_type, caplog):
    target = tiny.write_model(tmp_path / "t.gguf", family="gemma4", trained_context=4096)
    head = heads.write_assistant(tmp_path / "h.gguf")
    prompt, options = [*PROMPT.encode() * 5], {"max_tokens": 700, "seed": 2}
    with Engine(target, head, cache_type=cache_type, lookup=False) as engine:
        drafted = engine.generate(prompt, mode="sd", **options)
        plain = engine.generate(prompt, mode="ar", **options)
    assert drafted.stats.drafted_tokens > 500
    assert drafted.tokens == plain.tokens or not plain.stats.reproducible
    assert not caplog.records


@pytest.mark.parametrize(
    ("model", "head", "is_found"),
    [
        ("tiny-Q4_K_M.gguf", "eagle3-tiny-Q8_0.gguf", True),
        ("Q4/Tiny-UD-Q4_K_XL.gguf", "EAGLE3-tiny.gguf", True),
        ("tiny-Q4_K_M.gguf", "eagle3-tiny-coder-Q8_0.gguf", False),
        ("tiny-Q4_K_M.gguf", "tiny-Q8_0.gguf", False),
    ],
)
def test_a_head_that_is_named_for_the_model_is_found_beside_it(tmp_path, model, head, is_found):
    (tmp_path / "Q4").mkdir()
    target = tiny.write_model(tmp_path / model, layers=3)
    heads.write_eagle(tmp_path / head)
    # Neither a head of another shape nor a damaged one may stand in the way.
    heads.write_mtp(tmp_path / "mtp-tiny-Q8_0.gguf", alone=True)
    (tmp_path / "mtp-tiny-Q4_0.gguf").write_bytes(b"GGUF")
    for draft, drafts in ((None, is_found), ("none", False)):
        with Engine(target, draft) as engine:
            stats = engine.generate("Hi", max_tokens=20, mode="sd").stats
        assert (stats.draft_evaluations > 0) == drafts


def test_the_bench_takes_a_models_own_head(pair):
    arguments = ["bench", "-m", pair("glm4moe")[0], "-n", 8, "--mode", "ssd", "--baseline", "ar"]
    assert "ssd" in command.succeed(*arguments)
    refused = command.in_process(*arguments, "--simulate-target-ms", 1)
    assert "a simulated target lacks" in refused.stderr


@pytest.mark.parametrize(("kind", "name"), [("mtp_alone", "MTP"), ("eagle", "EAGLE-3")])
def test_a_head_is_no_target(pair, kind, name):
    with pytest.raises(ModelError, match=f"is an {name} head.*Name a whole language model"):
        Engine(pair(kind)[1])


@pytest.mark.parametrize(
    ("kind", "mode"),
    [("eagle", "sd"), ("eagle", "ssd"), ("mimo2", "ssd"), ("assistant", "ssd"), ("dspark", "sd")],
)
def test_a_head_drafts_for_several_replies(pair, kind, mode, caplog):
    target, head = pair(kind)
    prompts = [PROMPT, "Other", PROMPT + "more"]
    with Engine(target, head, parallel=3, lookup=False, fallback="draft") as engine:
        results = together(engine, prompts, **GREEDY, max_tokens=200, mode=mode)
    for prompt, result in zip(prompts, results, strict=True):
        assert shortfall(target, [*prompt.encode()], result.tokens) <= ROUNDING
        assert result.stats.accepted_tokens > 25
    assert not caplog.records
