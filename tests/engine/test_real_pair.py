"""The default pair, against itself in every mode and against llama-cpp-python."""

import numpy as np
import pytest

from ssd_local import Engine

from support.reference import (
    divergence,
    llama,
    load_on_our_kernels,
    needs_our_kernels,
    reference_logits,
)

SMALL = "HuggingFaceTB/SmolLM2-135M-Instruct"
QUESTIONS = [
    "Write a Python function that counts the vowels in a string.",
    "Invent a strange legend about a mountain village.",
]
PASSAGE = (
    "The river rose in the night, and by morning the lower fields lay under a foot of water. "
    "def mean(values):\n    return sum(values) / len(values)\n"
    "Seven times eight is 56, and the capital of France is Paris."
)


def ask(text):
    return [{"role": "user", "content": text}]


@pytest.fixture(scope="module")
def pair(real_target, real_draft):
    with Engine(real_target, draft=real_draft, ctx_size=512) as engine:
        yield engine


@pytest.mark.parametrize("temperature", [pytest.param(0, marks=pytest.mark.slow), 0.8])
@needs_our_kernels
def test_every_mode_gives_the_same_tokens(pair, temperature):
    hits = misses = 0
    for question in QUESTIONS:
        options = {"temperature": temperature, "seed": 11, "max_tokens": 40}
        plain = pair.generate(ask(question), mode="ar", **options)
        assert plain.stats.reproducible
        serial = pair.generate(ask(question), mode="sd", **options)
        pair.reset()  # so that a prompt read afresh is compared with a cached one
        overlapped = pair.generate(ask(question), mode="ssd", branches=3, **options)

        assert len(plain.tokens) == 40
        assert serial.tokens == overlapped.tokens == plain.tokens
        assert serial.stats.accepted_tokens > 0
        hits += overlapped.stats.cache_hits
        misses += overlapped.stats.cache_misses
    assert hits > 0
    assert misses > 0


@pytest.mark.slow
@needs_our_kernels
def test_the_lookup_alone_speeds_through_a_copy(real_target):
    chat = ask(f"Repeat this exactly, and say nothing else:\n\n{PASSAGE}")
    with Engine(real_target, ctx_size=512) as engine:
        plain, looked_up, tuned = (
            engine.generate(chat, temperature=0, max_tokens=40, mode=mode)
            for mode in ("ar", "sd", "auto")
        )
    assert plain.stats.reproducible
    assert looked_up.tokens == tuned.tokens == plain.tokens
    # How much more is sent depends on the clock. One guess a round is sent in any case.
    assert looked_up.stats.accepted_tokens > 15
    assert looked_up.stats.draft_evaluations == tuned.stats.draft_evaluations == 0


@pytest.mark.slow
@needs_our_kernels
def test_every_mode_gives_the_same_tokens_deep_in_a_context_cached_or_not(real_draft):
    system = {"role": "system", "content": " ".join(f"{n}. {PASSAGE}" for n in range(36))}
    chat = [system, *ask(QUESTIONS[1])]
    options = {"temperature": 0.8, "seed": 5, "max_tokens": 40}
    # The small model as the target too, in another weight type, keeps this quick.
    with Engine(f"{SMALL}:Q4_K_M", draft=real_draft) as engine:
        plain = engine.generate(chat, mode="ar", **options)
        assert plain.stats.reproducible
        engine.generate([system, *ask(QUESTIONS[0])], mode="ssd", **options)
        serial = engine.generate(chat, mode="sd", **options)
        overlapped = engine.generate(chat, mode="ssd", **options)

    assert plain.stats.cached_prompt_tokens == 0
    assert 2000 < serial.stats.cached_prompt_tokens < overlapped.stats.cached_prompt_tokens
    assert 0 < serial.stats.accepted_tokens < serial.stats.drafted_tokens
    assert serial.tokens == overlapped.tokens == plain.tokens


def test_a_greedy_chat_equals_llama_cpp_pythons(pair, real_target):
    messages = [{"role": "system", "content": "Be brief."}, *ask("What is the capital of France?")]
    theirs = llama(real_target).create_chat_completion(messages, temperature=0)
    ours = pair.generate(messages, temperature=0)
    assert ours.text == theirs["choices"][0]["message"]["content"]
    assert "Paris" in ours.text
    assert ours.finish_reason == "stop"
    assert ours.stats.prompt_tokens == theirs["usage"]["prompt_tokens"]
    assert ours.stats.generated_tokens == theirs["usage"]["completion_tokens"]


def test_a_second_turn_reads_only_what_is_new(pair):
    messages = ask("Name one colour.")
    first = pair.generate(messages, temperature=0)
    messages += [{"role": "assistant", "content": first.text}, *ask("Another.")]
    second = pair.generate(messages, temperature=0, max_tokens=1)
    assert second.stats.cached_prompt_tokens == first.stats.prompt_tokens + len(first.tokens)


def test_characters_split_across_tokens_arrive_whole(pair):
    with pair.stream(
        "🦜鸚鵡🦜鸚鵡🦜鸚鵡🦜鸚鵡🦜鸚鵡", temperature=0, max_tokens=30, mode="ar"
    ) as stream:
        chunks = list(stream)
    assert any(chunk.tokens and not chunk.text for chunk in chunks)
    assert "".join(chunk.text for chunk in chunks).startswith("🦜鸚鵡🦜鸚鵡")


@pytest.mark.slow
@pytest.mark.parametrize("model", ["real_target", "real_draft"])
def test_our_logits_agree_with_llama_cpps_and_with_themselves(request, model):
    path = request.getfixturevalue(model)
    ours = load_on_our_kernels(path)
    tokens = ours.vocabulary.tokenize(PASSAGE.encode(), control_tokens=False)
    logits = ours.logits(tokens, batch=33)

    theirs = reference_logits(path, tokens)
    # Two of llama.cpp's own code paths differ by 0.003 to 0.004 on this passage.
    assert divergence(logits, theirs) < 0.012
    assert (logits.argmax(axis=1) == theirs.argmax(axis=1)).mean() > 0.9

    assert np.array_equal(ours.logits(tokens[:12], batch=1), logits[:12])
    assert np.array_equal(load_on_our_kernels(path, threads=1).logits(tokens, batch=5), logits)
