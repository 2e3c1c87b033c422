"""No argument reaches one of llama.cpp's aborts, which would end the test run itself."""

import itertools
import math
import threading

import pytest

from ssd_local import Engine, Error, GenerationError, ModelError, PromptError
from ssd_local._options import Loading, Sampling, Speculation

from support import tiny

AWKWARD = [
    *(0, 1, -1, 2**31 - 1, 2**31, 2**32, 2**63, 10**400, -(10**400), True),
    *(0.5, 1e-320, 1e38, 1e300, math.nan, math.inf, -math.inf),
    *("", " ", "\0", "a\0b", "\ud800", "x" * 100_000, b"", b"\xff"),
    *([], [""], ["\0"], [None], [[]], [-1], [2**31], [math.nan], [0] * 100_000),
    *({}, {"": ""}, {-1: 1}, {2**31: 1}, {1: math.nan}, {1: math.inf}, {"\ud800": 1}, object()),
]
REFUSALS = (Error, ValueError)


def refusals_of(call, kinds=REFUSALS):
    messages = []
    for value in AWKWARD:
        try:
            call(value)
        except kinds as error:
            messages.append(str(error))
    return messages


@pytest.mark.parametrize("name", [*Sampling.declared, *Speculation.declared, "template_options"])
def test_the_options_of_a_call(engine, name):
    needs = {"saguaro_c": {"acceptance": "rejection"}, "accept_top_k": {"acceptance": "top-k"}}
    options = {"max_tokens": 5, "mode": "ssd", "seed": 1} | needs.get(name, {})
    prompt = [{"role": "user", "content": "Hi"}]
    before = engine.generate(prompt, seed=1, max_tokens=9).tokens
    messages = refusals_of(lambda value: engine.generate(prompt, **options | {name: value}))
    assert max(map(len, messages)) < 1000
    assert engine.generate(prompt, seed=1, max_tokens=9).tokens == before


@pytest.mark.parametrize("name", ["model", "draft", *Loading.declared])
def test_the_options_of_an_engine(tiny_target, tiny_draft, name):
    def use(value):
        with Engine(**{"model": tiny_target, "draft": tiny_draft, name: value}) as engine:
            engine.generate([{"role": "user", "content": "Hi"}], max_tokens=5, mode="ssd")

    assert refusals_of(use)


@pytest.mark.parametrize("key", [None, "role", "content", "name"])
def test_prompts(engine, key):
    def use(value):
        message = {"role": "user", "content": "Hi", key: value}
        engine.generate([message] if key else value, max_tokens=2)

    assert bool(refusals_of(use, (*REFUSALS, TypeError))) == (key != "name")


def test_a_nul_is_a_character_like_any_other(engine):
    assert engine.encode("a\0b") == [97, 0, 98]


@pytest.mark.parametrize("family", ["llama", "gemma3", "mamba"])
def test_the_most_sequences_and_outputs_in_the_least_context(tmp_path, family):
    """llama.cpp aborts on too many outputs, and on a sequence's id out of range."""
    target = tiny.write_model(tmp_path / "target.gguf", family=family)
    draft = tiny.write_model(tmp_path / "draft.gguf", family=family.replace("mamba", "llama"))
    widest = {"lookahead": 32, "tree_width": 32, "branches": 32, "mode": "ssd"}
    for size in (2, 3, 33, 512):
        with Engine(target, draft, ctx_size=size, prefix_cache=size, **widest) as engine:
            for length in (1, size - 1):
                assert len(engine.generate("a" * length).tokens) == size - length


@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("llama.block_count", 0),
        ("llama.block_count", 600),
        ("llama.expert_count", 3),
        ("llama.rope.scaling.type", "new"),
        ("llama.attention.layer_norm_rms_epsilon", math.nan),
        ("general.alignment", 1),
        ("qwen3moe.expert_used_count", [1, 0]),
        ("qwen35.full_attention_interval", 0),
        ("qwen35.rope.dimension_sections", -1),
    ],
)
def test_headers_on_which_llama_cpp_alone_crashes(tmp_path, key, value):
    family = key.partition(".")[0].replace("general", "llama")
    with pytest.raises(ModelError, match="Fetch the file again"):
        Engine(tiny.write_model(tmp_path / "odd.gguf", family=family, header={key: value}))


@pytest.mark.parametrize("splitter", ["default", "gpt-4o", "tekken", "deepseek-v3"])
def test_a_long_word_does_not_overflow_a_small_stack(tmp_path, splitter):
    path = tiny.write_model(tmp_path / "m.gguf", header={"tokenizer.ggml.pre": splitter})
    texts = [char * count for char, count in itertools.product("x !", (64, 60_000))]
    lengths = []
    with Engine(path) as engine:
        usual = threading.stack_size(512 << 10)  # as on macOS
        thread = threading.Thread(
            target=lambda: lengths.extend(len(engine.encode(t)) for t in texts)
        )
        thread.start()
        threading.stack_size(usual)
        thread.join()
    assert lengths == [len(text) for text in texts]


@pytest.mark.parametrize("mode", ["ar", "ssd"])
def test_a_grammar_with_ever_more_ways_to_match(engine, mode):
    options = {"mode": mode, "seed": 1, "logit_bias": {tiny.EOS: -50}}
    fourfold = 'root ::= s\ns ::= c s "1" | c s "2" | c s "3" | c s "4" | c\nc ::= [a-zA-Z ]'
    letters = options | {"logit_bias": dict.fromkeys([*b"1234", tiny.EOS], -50), "max_tokens": 40}
    assert engine.generate("Hi", grammar=fourfold, **letters).finish_reason == "length"
    with pytest.raises(GenerationError, match="in too many ways"):
        engine.generate("Hi", grammar="root ::= s\ns ::= s s | s s s | [a-z]", **options)
    assert engine.generate("Hi", grammar='root ::= "x"', mode=mode).text == "x"


@pytest.mark.parametrize(
    "escape",
    [
        "cycler.__init__.__globals__.os.mkdir(PATH)",
        "raise_exception.__globals__['__builtins__']['open'](PATH, 'w')",
        "strftime_now.__self__.__class__.__mro__[-1].__subclasses__()",
        "messages.__class__.__base__",
    ],
)
def test_a_models_template_runs_in_a_sandbox(tmp_path, escape):
    trap = tmp_path / "trap"
    template = "{{ " + escape.replace("PATH", repr(str(trap))) + " }}"
    path = tiny.write_model(tmp_path / "m.gguf", template=template)
    with Engine(path) as engine, pytest.raises(PromptError, match="template failed"):
        engine.generate([{"role": "user", "content": "Hi"}])
    assert not trap.exists()
