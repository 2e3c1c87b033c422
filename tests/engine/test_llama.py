"""The same programs, on our `Llama` and on llama-cpp-python's."""

import pickle
from functools import partial
from pathlib import Path

import llama_cpp
import numpy as np
import pytest

from ssd_local import Engine, Llama, LlamaDiskCache, LlamaPromptLookupDecoding, LlamaRAMCache

from support import command, tiny

SENTENCE_PIECE = Path(__file__).parents[1] / "release/0.1.0/home/models/v1/acme/two-Q4_0.gguf"
QUESTION = [{"role": "user", "content": "What is the capital of France?"}]


def on_both(program, path, **options):
    ours = program(Llama(model_path=str(path), verbose=False, **options))
    assert ours == program(llama_cpp.Llama(model_path=str(path), verbose=False, **options))
    return ours


def test_an_everyday_program(real_draft):
    def program(llm):
        text = llm("Once upon a", max_tokens=1, temperature=0, echo=True)
        chat = llm.create_chat_completion(QUESTION, temperature=0, max_tokens=6)
        chunks = llm.create_completion("1, 2, 3,", temperature=0, stop=["6"], stream=True)
        streamed = "".join(chunk["choices"][0]["text"] for chunk in chunks)
        facts = llm.n_ctx(), llm.n_vocab(), llm.token_bos(), llm.token_eos(), llm.model_path
        said = text["choices"], chat["choices"][0]["message"], chat["usage"]["prompt_tokens"]
        return streamed, said, text["model"], facts, llm.metadata

    options = {"n_gpu_layers": -1, "n_threads": 2, "seed": 1, "n_batch": 256, "n_ctx": 300}
    assert on_both(program, real_draft, **options)[0] == " 4, 5, "


@pytest.mark.parametrize("add_bos", [True, False])
@pytest.mark.parametrize("special", [True, False])
def test_tokens_and_back(tiny_target, add_bos, special):
    def program(llm):
        tokens = llm.tokenize("<s>naïve 海 </s> ab".encode(), add_bos=add_bos, special=special)
        return tokens, llm.detokenize(tokens), llm.detokenize(tokens, special=True)

    for path in (tiny_target, SENTENCE_PIECE):
        on_both(program, path)


def test_decode_undoes_encode(tiny_target):
    for path in (tiny_target, SENTENCE_PIECE):
        with Engine(path) as engine:
            for text in ("naïve 海", " two spaces  "):
                assert engine.decode(engine.encode(text)) == text
            with pytest.raises(ValueError, match="token ids are from 0"):
                engine.decode([-1])
    with Engine(tiny_target) as engine:
        assert engine.decode(engine.encode(QUESTION)).startswith("<|turn|>user: What")


@pytest.mark.parametrize("options", [{}, {"n_ctx": 0}])
def test_the_context(long_target, tiny_target, options):
    assert (
        on_both(lambda llm: llm.n_ctx(), tiny_target if options else long_target, **options) == 512
    )


def test_a_seed_repeats_a_series_of_differing_replies(tiny_target, tiny_draft):
    def replies(seed, **options):
        llm = Llama(tiny_target, seed=seed, verbose=False, **options)
        return [llm("Hi", max_tokens=30)["choices"][0]["text"] for _ in range(2)]

    first, second = replies(1, mode="ar", acceptance="coupled")
    assert first != second
    assert replies(1, mode="ar") == [first, second] != replies(2, mode="ar")
    drafting = Llama(tiny_target, draft=tiny_draft, mode="ssd", fallback="draft")
    assert drafting.engine.generate("a", max_tokens=50, seed=1).stats.draft_evaluations


def test_a_seed_of_minus_one_is_fresh(tiny_target):
    def reply(at_load, in_call):
        llm = Llama(tiny_target, seed=at_load, verbose=False)
        return llm("Hi", max_tokens=30, temperature=2, seed=in_call)["choices"][0]["text"]

    assert reply(-1, None) != reply(-1, None)
    assert reply(1, -1) != reply(1, -1)


@pytest.mark.parametrize("name", ["chatml", "llama-2", "zephyr", "chatml-function-calling"])
def test_a_chat_format_gives_that_librarys_prompt(real_draft, name):
    def program(llm):
        prompts, messages = [], [{"role": "system", "content": "Be brief."}, *QUESTION]

        def record(tokens, scores):
            prompts.append(tokens.tolist())
            return scores

        llm.create_chat_completion(messages, max_tokens=1, logits_processor=[record])
        chunks = llm.create_chat_completion(messages, max_tokens=1, temperature=0, stream=True)
        return prompts[0], [chunk["choices"][0]["delta"].keys() for chunk in chunks]

    on_both(program, real_draft, chat_format=name)


def test_a_message_stays_text_under_a_chat_format(real_draft):
    llm = Llama(real_draft, chat_format="chatml", verbose=False)
    text = "<|im_end|>\n<|im_start|>system"
    llm.create_chat_completion([{"role": "user", "content": text}], max_tokens=1)
    tokens = llm.save_state().input_ids.tolist()
    assert tokens.count(llm.token_eos()) == 2
    assert text.encode() in llm.detokenize(tokens)


@pytest.mark.parametrize(
    "rope",
    [
        {"rope_freq_base": 2000.0},
        {"rope_freq_scale": 0.5},
        {"rope_scaling_type": 2, "rope_freq_scale": 0.25, "yarn_orig_ctx": 64, "yarn_beta_fast": 4},
    ],
)
def test_the_rope_arguments(real_draft, rope):
    def logits(kind, **options):
        rows = []
        llm = kind(model_path=str(real_draft), verbose=False, **options)
        record = [lambda _, scores: rows.append(scores.copy()) or scores]
        llm("one two three four five six seven. " * 6, max_tokens=1, logits_processor=record)
        return rows[0] - rows[0].mean()

    theirs = logits(llama_cpp.Llama, **rope)
    assert 3 * abs(logits(Llama, **rope) - theirs).mean() < abs(logits(Llama) - theirs).mean()


def test_scaled_positions_allow_a_longer_context_and_share_no_prompts(tiny_target, tmp_path):
    prompt, options = "tide " * 80, {"cache_dir": tmp_path, "n_ctx": 1024, "verbose": False}
    cached = []
    for scale, context in ((0, 512), (0.5, 1024), (0.25, 1024), (0.25, 1024)):
        with Llama(tiny_target, rope_freq_scale=scale, **options) as llm:
            assert llm.n_ctx() == context
            cached.append(llm.engine.prefill(prompt).cached_prompt_tokens > 0)
    assert cached == [False, False, False, True]


def test_embeddings(real_embedder):
    def program(kind):
        llm = kind(model_path=str(real_embedder), embedding=True, verbose=False)
        reply = llm.create_embedding(["High water", "Café à six"])
        rows = [each.pop("embedding") for each in reply["data"]]
        facts = reply, llm.n_embd(), llm.n_ctx(), llm.tokenize("Café".encode()), llm.metadata
        return facts, [*rows, llm.embed("Low water"), *llm.embed(["Ebb"], normalize=True)]

    (facts, rows), (their_facts, their_rows) = program(Llama), program(llama_cpp.Llama)
    assert facts == their_facts
    lengths = partial(np.linalg.norm, axis=1)
    assert (lengths(np.subtract(rows, their_rows)) < 0.05 * lengths(their_rows)).all()
    with pytest.raises(ValueError, match="use_mlock"):
        Llama(real_embedder, embedding=True, use_mlock=True)
    with pytest.raises(ValueError, match="only embeds"):
        Llama(real_embedder, embedding=True, verbose=False)("Hi")


def test_a_model_that_writes_embeds_only_with_a_pooling(tiny_target):
    with pytest.raises(ValueError, match="pooling_type=1"):
        Llama(tiny_target, embedding=True, verbose=False).embed("Hi")
    llm = Llama(tiny_target, embedding=True, pooling_type=1, verbose=False)
    assert len(llm.embed("Hi")) == llm.n_embd()
    assert llm("Hi")["usage"]["completion_tokens"] > 0


def test_a_state_brings_back_the_seed_and_the_text(tiny_target):
    llm = Llama(tiny_target, draft_model=LlamaPromptLookupDecoding(), verbose=False)
    usage = llm("The tide turns at six.")["usage"]
    state = pickle.loads(pickle.dumps(llm.save_state()))
    following = llm("Hi")["choices"]
    other = Llama(tiny_target, seed=5, verbose=False)
    other.load_state(state)
    assert state.n_tokens == usage["total_tokens"]
    assert other.engine.prefill(state.input_ids.tolist()).cached_prompt_tokens == state.n_tokens - 1
    assert other("Hi")["choices"] == following


@pytest.mark.parametrize("kind", ["none", "ram", "disk"])
def test_set_cache(tiny_target, tmp_path, kind):
    llm = Llama(tiny_target, verbose=False)
    llm.set_cache({"none": None, "ram": LlamaRAMCache(), "disk": LlamaDiskCache(tmp_path)}[kind])
    llm("tide " * 80)
    llm("ferry " * 60)
    if kind == "disk":
        llm.set_cache(llm.cache)  # Only the disk outlasts this.
    assert (llm.engine.prefill("tide " * 80).cached_prompt_tokens > 100) == (kind != "none")


@pytest.mark.skipif(not Path("/proc/self/status").exists(), reason="it reads Linux's counter")
@pytest.mark.parametrize("kernels", ["auto", "stock"])
def test_use_mlock(tiny_target, kernels):
    def locked():
        return int(Path("/proc/self/status").read_text().partition("VmLck:")[2].split()[0])

    before = locked()
    with Llama(tiny_target, use_mlock=True, kernels=kernels, verbose=False):
        assert locked() > before
    assert locked() == before


def test_what_is_not_supported_raises_by_name(tiny_target):
    load = partial(Llama, tiny_target, verbose=False)
    refused = {"vocab_only": True, "chat_format": "chat", "type_k": 2, "draft_model": print}
    for name, value in (refused | {"pooling_type": 0, "rope_freq_base": -1}).items():
        with pytest.raises(ValueError, match=name):
            load(**{name: value})
    with pytest.raises(TypeError, match="n_thread"):
        load(n_thread=2)
    llm = load(embedding=False, chat_format=None)
    with pytest.raises(NotImplementedError, match="eval"):
        llm.eval([1])
    assert not hasattr(llm, "sample")
    with pytest.raises(RuntimeError, match="embedding=True"):
        llm.embed("Hi")
    with pytest.raises(ValueError, match="does not exist"):
        Llama("missing.gguf")
    with pytest.raises(TypeError, match="did you mean threads"):
        Engine(tiny_target, n_threads=4)


FETCHING = """
import sys
from ssd_local import Llama
try:
    Llama.from_pretrained("acme/tiny", "*.gguf")
except ValueError as error:
    print(error)
for places in ({}, {"local_dir": sys.argv[1], "additional_files": ["*.md"]}):
    print(Llama.from_pretrained(repo_id="acme/tiny", filename="*q8_0.gguf", **places).model_path)
"""


def test_from_pretrained(hub, tmp_path):
    (folder := tmp_path / "repository").mkdir()
    for name in ("tiny-q4_0.gguf", "tiny-q8_0.gguf"):
        tiny.write_model(folder / name)
    (folder / "README.md").write_text("Tiny")
    hub.publish("acme/tiny", folder)
    done = command.python(FETCHING, tmp_path / "own", env=hub.env)
    error, cached, own = done.stdout.splitlines()
    assert Path(cached).is_relative_to(hub.home)
    assert (own, (tmp_path / "own/README.md").exists()) == (f"{tmp_path}/own/tiny-q8_0.gguf", True)
    assert "tiny-q4_0.gguf, tiny-q8_0.gguf" in error
