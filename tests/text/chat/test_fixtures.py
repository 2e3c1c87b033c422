"""Replies that the canitoolcall project collected from models, templates and other engines."""

import json
from importlib import resources

import pytest

from ssd_local._options import Chat
from ssd_local._text.chat.conversation import place_after
from ssd_local._text.chat.reader import Place
from ssd_local._text.chat.tools import Toolbox

from support.chat_formats import dialect_of, read

# The nearest template that llama.cpp ships, and whether the model's own prompt opens thinking.
TEMPLATES = {
    "deepseek-ai/DeepSeek-V3-0324": ("deepseek-ai-DeepSeek-R1-Distill-Qwen-32B", False),
    "deepseek-ai/DeepSeek-V3.1": ("deepseek-ai-DeepSeek-V3.1", False),
    "deepseek-ai/DeepSeek-V3.2": ("deepseek-ai-DeepSeek-V3.2", False),
    "deepseek-ai/DeepSeek-V4-Flash": ("deepseek-ai-DeepSeek-V4", False),
    "google/gemma-4": ("google-gemma-4-31B-it", False),
    "zai-org/GLM-4.5": ("GLM-4.6", False),
    "zai-org/GLM": ("GLM-4.7-Flash", True),
    "openai/gpt-oss": ("openai-gpt-oss-120b", False),
    "moonshotai/Kimi-K2-Instruct": ("Kimi-K2-Instruct", False),
    "moonshotai/Kimi-K2.6": ("Kimi-K2-Thinking", True),
    "moonshotai/Kimi-K3": ("Kimi-K3", True),
    "meta-llama/Llama-3.3": ("meta-llama-Llama-3.3-70B-Instruct", False),
    "mistralai/Mistral-7B": ("mistralai-Mistral-Nemo-Instruct-2407", False),
    "mistralai/Mistral-Small-3.2": ("Mistral-Small-3.2-24B-Instruct-2506", False),
    "mistralai/": ("mistralai-Ministral-3-14B-Reasoning-2512", False),
    "Qwen/Qwen3-Coder": ("Qwen3-Coder", False),
    "Qwen/Qwen3-": ("Qwen-Qwen3-0.6B", False),
    "Qwen/Qwen3.": ("Qwen3.5-4B", False),
}
WITHOUT_A_TEMPLATE = ("meta-llama/Llama-4", "deepseek-ai/DeepSeek-V4.1")


@pytest.fixture(scope="module")
def cases(templates):
    formats = {
        name: dialect_of(templates[name]).format_with_calls for name, _ in TEMPLATES.values()
    }
    found = []
    for family in (resources.files("canitoolcall") / "_data" / "fixtures").iterdir():
        files = family.iterdir() if family.is_dir() else ()
        lines = (line for file in files if file.name.endswith(".jsonl") for line in file.open("rb"))
        for fixture in map(json.loads, lines):
            if not (model := fixture["models"][0]).startswith(WITHOUT_A_TEMPLATE):
                name, opens = next(own for key, own in TEMPLATES.items() if model.startswith(key))
                place = Place.THINKING if opens else Place.START
                if (prompt := fixture.get("generation_prompt")) is not None:
                    place = place_after(prompt, formats[name].thinking)
                found.append((fixture, formats[name], place))
    return found


def parsed(fixture, format, place, pieces):
    toolbox = Toolbox.of(Chat(tools=fixture["tools"]))
    is_cut = "truncated" in fixture["tags"]
    return read(format, pieces, place, toolbox and toolbox.schemas, is_cut)


def passes(fixture, parts):
    """By the package's soft rule, which ignores white space around a text."""
    if (expected := fixture.get("expected")) is None:
        return not parts.calls
    calls = [{"name": call.name, "arguments": call.arguments} for call in parts.calls]
    texts = [(expected[key] or "").strip() for key in ("content", "reasoning_content")]
    return [parts.text.strip(), parts.reasoning.strip(), calls] == [*texts, expected["tool_calls"]]


def test_nearly_all_are_read_as_expected(cases):
    failed = [
        fixture["id"]
        for fixture, *where in cases
        if not passes(fixture, parsed(fixture, *where, [fixture["raw_output"]]))
    ]
    assert len(cases) == 438
    assert len(failed) <= 17, failed


@pytest.mark.slow
def test_pieces_of_any_size_read_the_same(cases):
    for fixture, *where in cases:
        raw = fixture["raw_output"]
        whole = parsed(fixture, *where, [raw])
        for size in (1, 7):
            pieces = [raw[at : at + size] for at in range(0, len(raw), size)]
            assert parsed(fixture, *where, pieces) == whole, fixture["id"]


@pytest.mark.slow
def test_a_cut_at_any_point_changes_nothing_and_gives_no_partial_call(cases):
    for fixture, format, place in cases:
        raw, toolbox = fixture["raw_output"], Toolbox.of(Chat(tools=fixture["tools"]))
        tools = toolbox and toolbox.schemas
        whole = read(format, [raw], place, tools)
        for at in range(len(raw)):
            assert read(format, [raw[:at], raw[at:]], place, tools) == whole, fixture["id"]
        for at in range(len(raw) - 1, 0, -5):
            calls = read(format, [raw[:at]], place, tools, is_cut=True).calls
            assert calls == whole.calls[: len(calls)], fixture["id"]
