"""Drafts whose vocabulary is not the target's."""

from pathlib import Path

import pytest

from ssd_local import Engine
from ssd_local._native import core

from support import tiny
from support.reference import needs_our_kernels, together

SENTENCE_PIECE = Path(__file__).parents[1] / "release/0.1.0/home/models/v1/acme/two-Q4_0.gguf"
CHAT = [{"role": "user", "content": "Hi 🌊 <|turn|>"}]


def in_every_mode(engine, prompt, **options):
    plain, *others = (
        engine.generate(prompt, mode=mode, seed=3, **options)
        for mode in ("ar", "sd", "ssd", "auto")
    )
    for other in others:
        assert other.tokens == plain.tokens
    return others


@needs_our_kernels
@pytest.mark.parametrize("prompt", [CHAT, "naïve 海", [65, 230, 181]], ids=["chat", "text", "ids"])
def test_bytes_and_sentencepiece_and_smollm2_draft_for_one_another(
    tiny_target, real_draft, caplog, prompt
):
    for target, draft in [
        (tiny_target, SENTENCE_PIECE),
        (SENTENCE_PIECE, tiny_target),
        (tiny_target, real_draft),
        (real_draft, SENTENCE_PIECE),
    ]:
        template = tiny.TEMPLATE if target == SENTENCE_PIECE else None
        with Engine(target, draft, ctx_size=256, chat_template=template) as engine:
            serial, *_ = in_every_mode(engine, prompt, max_tokens=20, lookup=False)
        assert serial.stats.drafted_tokens > 0
    assert not caplog.records


@needs_our_kernels
@pytest.mark.parametrize(
    "options", [{"temperature": 0}, {"temperature": 1}, {"grammar": "root ::= [a-z ]{60}"}]
)
def test_a_twin_with_other_control_tokens_is_accepted(tiny_target, tmp_path, options):
    twin = tiny.write_model(tmp_path / "twin.gguf", controls=["<s>", "<eos>", "<turn>"])
    with Engine(tiny_target, twin) as engine:
        serial, *_ = in_every_mode(engine, "Hi", max_tokens=60, lookup=False, **options)
    assert serial.stats.accepted_tokens > 10


def test_the_draft_reads_a_chat_in_its_own_template(tiny_target, real_draft, monkeypatch):
    given = []

    def record(*arguments):
        given.append(arguments)
        return make(*arguments)

    make = core.DraftPrompt
    monkeypatch.setattr(core, "DraftPrompt", record)
    with Engine(real_draft, ctx_size=256) as alone:
        expected = alone.encode(CHAT)
    with Engine(tiny_target, real_draft, ctx_size=256) as engine:
        engine.generate(CHAT, max_tokens=2)
        assert given == [(expected, len(engine.encode(CHAT)))]


@pytest.mark.slow
@needs_our_kernels
@pytest.mark.parametrize("temperature", [0, 0.8])
def test_smollm2_drafts_for_granite(real_draft, temperature):
    accepted = generated = 0
    with Engine("ibm-granite/granite-4.0-350m:Q4_0", real_draft, ctx_size=512) as engine:
        for question in [
            "Write a Python function that counts the vowels in a string.",
            "Count from 1995 to 2010.",
            "Repeat three times: 海は広い 🌊 naïve café",
        ]:
            chat = [{"role": "user", "content": question}]
            options = {"temperature": temperature, "max_tokens": 48, "lookup": False}
            serial, *_ = in_every_mode(engine, chat, **options)
            accepted += serial.stats.accepted_tokens
            generated += serial.stats.generated_tokens
    assert accepted > generated / 4


@needs_our_kernels
@pytest.mark.parametrize("mode", ["sd", "ssd"])
def test_it_drafts_for_several_replies(tiny_target, mode, caplog):
    prompts, options = [CHAT, "naïve 海", "Other"], {"seed": 3, "max_tokens": 80, "lookup": False}
    with Engine(tiny_target, SENTENCE_PIECE, parallel=3, fallback="draft") as engine:
        results = together(engine, prompts, mode=mode, **options)
        for prompt, result in zip(prompts, results, strict=True):
            assert result.tokens == engine.generate(prompt, mode="ar", **options).tokens
            assert result.stats.drafted_tokens > 0
    assert not caplog.records
