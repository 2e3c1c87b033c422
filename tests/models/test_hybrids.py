"""Models with recurrent layers on our kernels, where they have all that dense ones have."""

from random import Random

import pytest

from ssd_local import Engine

from support import tiny
from support.families import PLANNED
from support.reference import extend_as_alone, needs_our_kernels

pytestmark = needs_our_kernels
CONTEXT = 1024


def pair(folder, family):
    details = {"family": family, "trained_context": CONTEXT}
    target = tiny.write_model(folder / "target.gguf", **details)
    return target, tiny.write_model(folder / "draft.gguf", noise=0.1, **details)


@pytest.mark.parametrize("family", [*PLANNED, "gemma4"])
def test_a_seed_gives_one_text_in_any_mode_company_and_history(tmp_path, family, caplog):
    random = Random(family)
    target, draft = pair(tmp_path, family)
    texts = [[*random.randbytes(random.choice([1, 5, 40, 300]))] for _ in range(4)]
    loading = {"parallel": 3, "prefix_cache": 600, "threads": random.choice([1, 2, 3])}
    accepted = cached = 0
    with (
        Engine(target, draft, ctx_size=CONTEXT, fallback="draft", **loading) as engine,
        Engine(target, ctx_size=CONTEXT, mode="ar", threads=1) as plain,
    ):
        for seed in range(12):
            chosen = random.sample(range(len(texts)), random.randint(1, 4))
            for index in chosen:
                text = texts[random.choice([index, index, chosen[0]])][:500]
                dropped = random.choice([0, 0, 3, 30, random.randrange(len(text))])
                added = random.randbytes(random.choice([0, 1, 7, 20, 150]))
                texts[index] = [*text[: max(1, len(text) - dropped)], *added]
            options = {"seed": seed, "max_tokens": random.choice([1, 9, 40])}
            mode = random.choice(["ar", "sd", "ssd", "auto"])
            if random.random() < 0.4:
                with engine.stream(texts[chosen[0]], mode=mode) as cancelled:
                    next(cancelled, None)
            for result in extend_as_alone(engine, plain, texts, chosen, mode, **options):
                assert result.stats.reproducible
                accepted += result.stats.accepted_tokens
                cached += result.stats.cached_prompt_tokens
    assert accepted > 0
    assert cached > 0
    assert not caplog.messages


@pytest.mark.parametrize("family", ["qwen35", "lfm2", "mamba2"])
def test_a_new_turn_a_retry_and_stripped_thinking_repeat_nothing(tmp_path, family):
    target, draft = pair(tmp_path, family)
    history, opening = [*Random(0).randbytes(300)], [*b"<think>"]
    with Engine(target, draft, mode="sd") as engine:

        def reused(prompt):
            return engine.generate(prompt, max_tokens=50).stats.cached_prompt_tokens

        reused(history + opening)
        assert reused(history + opening) == len(history + opening) - 1
        assert reused([*history, *b"The answer."]) == len(history)
        first = history + opening + engine.generate(history + opening, max_tokens=50).tokens
        assert reused([*first, *b"And then? " * 3]) >= len(first) - 1
        assert reused([*first, *b"Or rather, why? " * 3]) >= len(first) - 12


def test_an_edit_of_a_long_last_turn_keeps_the_history(tmp_path):
    target, _ = pair(tmp_path, "qwen35")
    history = [*Random(0).randbytes(100)]
    with Engine(target) as engine:
        history += engine.generate(history, max_tokens=20).tokens
        engine.generate([*history, *Random(1).randbytes(850)], max_tokens=20)
        stats = engine.generate([*history, *b"Shorter."], max_tokens=1).stats
    assert stats.cached_prompt_tokens >= len(history) - 12


def test_several_conversations_stay_cached(tmp_path):
    target, _ = pair(tmp_path, "qwen35")
    chats = [[*Random(seed).randbytes(200)] for seed in range(3)]
    with Engine(target, prefix_cache="auto") as engine:
        for chat in chats:
            chat += engine.generate(chat, max_tokens=20).tokens
        for chat in chats:
            stats = engine.generate([*chat, *b"More, please."], max_tokens=5).stats
            assert stats.cached_prompt_tokens >= len(chat) - 1
