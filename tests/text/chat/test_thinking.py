import json
import re

import pytest

from ssd_local import Engine

from support import command, tiny
from support.chat_formats import dialect_of
from support.script import Actor

ASKED = [{"role": "user", "content": "Where?"}]
LINES = ["\nHmm.\n", "\n\nParis", '"Paris"']
THOUGHT = ["<think>", "\nHmm.\n", "</think>", "\n\nParis"]
QWEN, R1, HARMONY = (
    "Qwen-Qwen3-0.6B",
    "deepseek-ai-DeepSeek-R1-Distill-Llama-8B",
    "openai-gpt-oss-120b",
)


@pytest.fixture
def act(templates, tmp_path):
    def act(name, lines=LINES, **options):
        actor = Actor(tmp_path / "actor.gguf", templates[name], lines, **options)
        engines.append(actor.engine())
        return actor, engines[-1]

    engines = []
    yield act
    for engine in engines:
        engine.close()


@pytest.mark.parametrize("as_controls", [True, False])
def test_it_is_apart_from_the_text_unless_it_is_asked_for_inline(act, as_controls):
    actor, engine = act(QWEN, as_controls=as_controls)
    inline = engine.generate(ASKED, reasoning="inline", **actor.saying(*THOUGHT))
    assert (inline.text, inline.reasoning) == ("<think>\nHmm.\n</think>\n\nParis", "")
    for asking in ({}, {"think": True}, {"reasoning_effort": "low"}):
        stream = engine.stream(ASKED, **actor.saying(*THOUGHT), **asking)
        chunks = list(stream)
        assert "".join(chunk.reasoning for chunk in chunks) == "Hmm."
        assert "".join(chunk.text for chunk in chunks) == "Paris"
        assert stream.result.tokens == inline.tokens
        message = {"role": "assistant", "content": "Paris", "reasoning_content": "Hmm."}
        assert stream.result.message == message


def test_only_llama_cpp_pythons_methods_keep_it_inline(act):
    actor, engine = act(QWEN)
    options, whole = actor.saying(*THOUGHT), "".join(THOUGHT)
    assert engine.generate("Where?", **options).reasoning == "Hmm."
    assert engine.create_completion("Where?", **options)["choices"][0]["text"] == whole
    with pytest.raises(ValueError, match="no field for thinking"):
        engine.create_completion("Where?", reasoning="separate")
    for asking, content in (({}, whole), ({"think": True}, "Paris")):
        reply = engine.create_chat_completion(ASKED, **options, **asking)
        assert reply["choices"][0]["message"]["content"] == content


def test_a_template_that_opens_it_itself(act):
    actor, engine = act(R1)
    options = actor.saying(*THOUGHT[1:])
    inline = engine.generate(ASKED, reasoning="inline", **options)
    assert inline.text == "<think>\n\nHmm.\n</think>\n\nParis"
    result = engine.generate(ASKED, **options)
    assert (result.reasoning, result.text) == ("Hmm.", "Paris")
    cut = engine.generate(ASKED, think=True, max_tokens=1, **options)
    assert (cut.reasoning, cut.text, cut.finish_reason) == ("Hmm.", "", "length")
    assert actor.spelt(engine.encode(ASKED, think=False)).rstrip().endswith("⟦</think>⟧")


@pytest.mark.parametrize(
    ("name", "off"),
    [
        (QWEN, {"enable_thinking": False}),
        ("Kimi-K3", {"thinking": False}),
        ("Cohere2MoE", {"reasoning": False}),
        ("muse-spark", {"disable_reasoning": True}),
        ("MiniMax-M3", {"thinking_mode": "disabled"}),
        ("ByteDance-Seed-OSS", {"thinking_budget": 0}),
        ("tencent-Hy3", {"reasoning_effort": "no_think"}),
        (HARMONY, {"reasoning_effort": "low"}),
        ("google-gemma-2-2b-it", {}),
    ],
)
def test_each_template_has_its_own_switch(templates, name, off):
    assert dialect_of(templates[name]).switched(False) == off


def test_nothing_happens_for_a_model_that_cannot_think(engine):
    options = {"seed": 1, "max_tokens": 20}
    usual = engine.generate(ASKED, **options)
    for think in (True, False):
        result = engine.generate(ASKED, think=think, **options)
        assert (result.text, result.reasoning) == (usual.text, "")


@pytest.mark.parametrize("as_controls", [True, False])
def test_a_schema_binds_only_the_answer(act, as_controls):
    actor, engine = act(QWEN, as_controls=as_controls)
    options = actor.saying(*THOUGHT[:3], '"Paris"') | {"json_schema": {"type": "string"}}
    result = engine.generate(ASKED, **options)
    assert (result.reasoning, result.text) == ("Hmm.", '"Paris"')
    for at_once in ({"think": False}, {"reasoning": "inline"}):
        assert engine.generate(ASKED, **options, **at_once).raw == '"Paris"'


@pytest.mark.parametrize("name", [HARMONY, "IFM-K2-Horizon", QWEN, R1])
@pytest.mark.parametrize("reasoning", ["inline", "separate"])
def test_a_second_turn_has_the_answer_and_not_the_markers_as_text(act, name, reasoning):
    harmony = ["<|channel|>analysis<|message|>Hmm.", "<|end|><|start|>assistant"]
    harmony.append("<|channel|>final<|message|>Paris")
    lines = {HARMONY: harmony, QWEN: THOUGHT, R1: THOUGHT[1:]}
    lines = lines.get(name, ["\nHmm.\n", "</ifm|think>", "\n\nParis"])
    actor, engine = act(name, lines)
    first = engine.generate(ASKED, reasoning=reasoning, **actor.saying(*lines))
    assert "Hmm." in (first.text if reasoning == "inline" else first.reasoning)
    prompt = actor.spelt(engine.encode([*ASKED, first.message, *ASKED]))
    assert "Paris" in prompt
    assert ("Hmm." in prompt) == (name == "IFM-K2-Horizon")
    assert "<" not in re.sub("⟦.*?⟧", "", prompt)


def test_contradictions_are_refused(act):
    _, engine = act(QWEN)
    for options in ({"reasoning_effort": "high"}, {"template_options": {"enable_thinking": True}}):
        with pytest.raises(ValueError, match="think contradicts"):
            engine.stream(ASKED, think=False, **options)
    with pytest.raises(ValueError, match="think needs messages"):
        engine.stream("Where?", think=False)


def test_a_final_message_can_be_continued(act):
    actor, engine = act(QWEN)

    def ending(**last):
        messages = [*ASKED, {"role": "assistant", **last}]
        spelt = actor.spelt(engine.encode(messages, continue_final_message=True))
        return spelt.rpartition("assistant\n")[2]

    assert ending(content="It is ") == "⟦<think>⟧\n\n⟦</think>⟧\n\nIt is "
    assert ending(content="<think>\nLet me ") == "⟦<think>⟧\nLet me "
    assert ending(content="", reasoning_content="So") == "⟦<think>⟧\nSo"
    begun = [*ASKED, {"role": "assistant", "content": "<think>\nSo"}]
    options = actor.saying(*THOUGHT[2:]) | {"continue_final_message": True}
    assert engine.generate(begun, think=True, **options).text == "Paris"
    assert actor.spelt(engine.encode(begun)).endswith("⟦<|im_start|>⟧assistant\n")
    with pytest.raises(ValueError, match="last message by the assistant"):
        engine.encode(ASKED, continue_final_message=True)


def test_a_stop_string_may_spell_a_control_token(act):
    actor, engine = act(QWEN)
    options = actor.saying("\n\nParis", "<|im_start|>", "\nHmm.\n")
    assert engine.generate(ASKED, **options).text == "\n\nParis\nHmm.\n"
    assert engine.generate(ASKED, stop="<|im_start|>", **options).text == "\n\nParis"


def test_run_keeps_the_thinking_out_of_a_pipe(templates, tmp_path):
    actor = Actor(tmp_path / "m.gguf", templates[R1], LINES)
    flags = ["run", "Hi", "-m", actor.path, "-n", 9, "--seed", 1]
    thought = json.loads(command.succeed(*flags, "--think", "--json"))
    assert (bool(thought["reasoning"]), thought["text"]) == (True, "")
    assert command.succeed(*flags, "--think") == "\n"
    assert command.succeed(*flags, "--no-think").strip()


def test_a_files_sampling_defaults_yield_to_the_callers(tiny_target, tmp_path):
    header = {"general.sampling.temp": 0.1, "general.sampling.top_k": 3}
    path = tiny.write_model(tmp_path / "m.gguf", header=header | {"general.sampling.top_p": 7.0})
    options = {"seed": 1, "max_tokens": 40}
    with Engine(path) as own, Engine(tiny_target) as plain:
        recommended = plain.generate("Hi", temperature=0.1, top_k=3, **options).tokens
        usual = plain.generate("Hi", **options).tokens
        assert own.generate("Hi", **options).tokens == recommended != usual
        assert own.generate("Hi", temperature=0.8, top_k=40, **options).tokens == usual
