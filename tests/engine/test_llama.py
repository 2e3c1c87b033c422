"""The same programs, on our `Llama` and on llama-cpp-python's."""

from functools import partial
from pathlib import Path

import llama_cpp
import pytest

from ssd_local import Engine, Llama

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


def test_what_is_not_supported_raises_by_name(tiny_target):
    load = partial(Llama, tiny_target, verbose=False)
    for name, value in {"embedding": True, "chat_format": "chatml", "type_k": 2}.items():
        with pytest.raises(ValueError, match=name):
            load(**{name: value})
    with pytest.raises(TypeError, match="n_thread"):
        load(n_thread=2)
    llm = load(embedding=False, chat_format=None)
    with pytest.raises(NotImplementedError, match="save_state"):
        llm.save_state()
    assert not hasattr(llm, "embed")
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
