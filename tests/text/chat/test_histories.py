"""Any history goes through any template, with no text lost and what came before still cached."""

import itertools
import json
import random
import re

import pytest
from llama_cpp.llama_chat_format import Jinja2ChatFormatter

from ssd_local import Engine

from support.chat_formats import NOT_FOR_CHAT, model_for
from support.histories import TOOLS, history

STRICT = [
    *("mistralai-Mistral-Nemo-Instruct-2407", "mistralai-Ministral-3-14B-Reasoning-2512"),
    *("google-gemma-2-2b-it", "Qwen3.5-4B", "openai-gpt-oss-120b"),
    *("meta-llama-Llama-3.2-3B-Instruct", "deepseek-ai-DeepSeek-R1-Distill-Llama-8B"),
]
# These write the system message or the tools beside the user's last message, wherever that is.
MOVE_THEIR_OPENING = {"mistralai-Mistral-Nemo-Instruct-2407", "Mistral-Small-3.2-24B-Instruct-2506"}
ASKED = {"role": "user", "content": "Which?"}


def prompt_of(engine, messages, tools=None):
    return engine.decode(engine.encode(messages, tools=tools))


def without_times(prompt):
    return re.sub(r"\d\d:\d\d(:\d\d)?", "", prompt)


def check(engine, name, seed):
    rng = random.Random(f"{name} {seed}")
    messages, texts = history(rng, rng.randint(1, 12))
    tools = TOOLS if rng.random() < 0.75 else None
    prompt = prompt_of(engine, messages, tools)
    assert [text for own in texts for text in own if text not in prompt] == []
    if name in MOVE_THEIR_OPENING or messages[-1]["role"] not in ("user", "tool"):
        return

    def up_to_the_last_text(prompt):
        return without_times(prompt[: max(prompt.find(text) for own in texts for text in own)])

    reminded = prompt_of(engine, [*messages, {"role": "system", "content": "Hurry."}], tools)
    assert without_times(reminded).startswith(up_to_the_last_text(prompt))
    assert "Hurry." in reminded

    # Templates rewrite the assistant's turn once it is over, so this one begins a new turn.
    answer = {"role": "assistant", "content": "This."}
    messages = [each | {"reasoning_content": None} for each in [*messages, answer, ASKED]]
    before = without_times(prompt_of(engine, messages, tools)).partition("Which?")[0]
    more = [answer, *history(rng, 4)[0]]
    assert without_times(prompt_of(engine, messages + more, tools)).startswith(before)


def check_all(templates, names, model, seeds):
    for name in names:
        with Engine(model, chat_template=templates[name], ctx_size=64) as engine:
            for seed in seeds:
                try:
                    check(engine, name, seed)
                except Exception as error:
                    error.add_note(f"The template is {name}, and the seed {seed}.")
                    raise


def test_random_histories_go_through_strict_templates(templates, tiny_target):
    check_all(templates, STRICT, tiny_target, range(16))


@pytest.mark.slow
def test_random_histories_go_through_every_template(templates, tiny_target):
    check_all(templates, sorted(templates.keys() - NOT_FOR_CHAT), tiny_target, range(100, 106))


@pytest.mark.parametrize("name", ["Qwen3.5-4B", "HuggingFaceTB-SmolLM3-3B", "GLM-4.6"])
def test_what_a_template_renders_well_is_left_as_it_is(templates, tiny_target, name):
    theirs = Jinja2ChatFormatter(templates[name], "</s>", "<s>")
    orders = itertools.product(["user", "assistant"], repeat=3)
    with Engine(tiny_target, chat_template=templates[name]) as engine:
        for roles in (["system", *order, "user"] for order in orders):
            messages = [{"role": role, "content": f"Text {at}"} for at, role in enumerate(roles)]
            assert prompt_of(engine, messages) == theirs(messages=messages).prompt


def calling(arguments, id="call00001"):
    call = {"id": id, "type": "function", "function": {"name": "look", "arguments": arguments}}
    result = {"role": "tool", "tool_call_id": id, "content": "Seen"}
    return [{"role": "assistant", "content": "", "tool_calls": [call]}, result]


def test_turns_are_made_to_alternate(templates, tiny_target):
    greeting, again = {"role": "assistant", "content": "Hi"}, {"role": "user", "content": "Well?"}
    source = templates["mistralai-Mistral-Nemo-Instruct-2407"]
    with Engine(tiny_target, chat_template=source) as engine:
        assert prompt_of(engine, [greeting, ASKED, again, *calling("{}"), again]) == (
            "<s>[INST]...[/INST]Hi</s>[INST]Which?\n\nWell?[/INST]"
            '[TOOL_CALLS][{"name": "look", "arguments": {}, "id": "call00001"}]</s>'
            '[TOOL_RESULTS]{"content": Seen, "call_id": "call00001"}[/TOOL_RESULTS]'
            "OK.</s>[INST]Well?[/INST]"
        )


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("Qwen-Qwen3-0.6B", '"arguments": {"key": "Ber}'),
        ("Qwen3.5-4B", '<parameter=invalid_json>\n{"key": "Ber\n</parameter>'),
    ],
)
def test_arguments_that_were_cut_off_are_kept(templates, tiny_target, name, expected):
    with Engine(tiny_target, chat_template=templates[name]) as engine:
        assert expected in prompt_of(engine, [ASKED, *calling('{"key": "Ber')], TOOLS)


@pytest.mark.parametrize("name", ["Qwen-Qwen3-0.6B", "deepseek-ai-DeepSeek-R1-Distill-Llama-8B"])
@pytest.mark.parametrize("thinking", ["", "<think>\nHm.\n</think>\n\n"])
def test_an_answer_that_mentions_thinking_keeps_its_tokens(templates, tmp_path, name, thinking):
    answer = "Use </think> to end what <think> began."
    with Engine(model_for(tmp_path / "m.gguf", templates[name], as_controls=False)) as engine:
        tokens = engine.encode([ASKED, {"role": "assistant", "content": thinking + answer}, ASKED])
        assert json.dumps(engine.encode(answer)).strip("[]") in json.dumps(tokens)
        assert "Hm." not in engine.decode(tokens)


def test_a_repeated_id_does_not_confuse_a_template_that_looks_calls_up(templates, tiny_target):
    with Engine(tiny_target, chat_template=templates["upstage-Solar-Open-100B"]) as engine:
        prompt = prompt_of(engine, [ASKED, *calling("{}"), *calling("{}")], TOOLS)
    assert prompt.count("<|tool_response:name|>look<") == 2
