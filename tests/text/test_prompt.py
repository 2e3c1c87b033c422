import json
import re
from types import SimpleNamespace

import pytest
from llama_cpp.llama_chat_format import Jinja2ChatFormatter

from ssd_local import Engine, PromptError
from ssd_local._server.protocols.tokens import detokenize

from support import command, tiny
from support.reference import llama
from support.tiny import BOS, TURN


def encoder_of(path):
    return Engine(path, ctx_size=64)


def say(content):
    return [{"role": "u", "content": content}]


def test_prompts_are_tokenized_as_llama_cpp_python_does_it(real_draft):
    ours, theirs = encoder_of(real_draft), llama(real_draft, vocab_only=True)
    text = "  Héllo, 12345 世界 🦜\r\n\0\tend\n\n"
    raw = f"<|im_start|>{text}<|im_end|>"
    assert ours.encode(raw) == theirs.tokenize(raw.encode(), special=True)

    messages = [{"role": role, "content": text} for role in ("user", "assistant", "user")]
    template = Jinja2ChatFormatter(theirs.metadata["tokenizer.chat_template"], "", "")
    rendered = template(messages=messages).prompt
    assert ours.encode(messages) == theirs.tokenize(rendered.encode(), special=True)


@pytest.mark.parametrize(
    "text", ["<|turn|>", "</s><s>", "<<|turn|>|turn|>", "{{ 7*7 }}", "\U00020000<s>\U00020001"]
)
def test_a_message_stays_text(tiny_target, text):
    tokens = encoder_of(tiny_target).encode([{"role": text, "content": text}])
    assert tokens == [TURN, *f"{text}: {text}\n".encode(), TURN]


@pytest.mark.parametrize(
    ("add_bos", "template", "expected"),
    [
        (True, "{{ bos_token }}x", [BOS, *b"x"]),
        (True, "x", [BOS, *b"x"]),
        (False, "{{ bos_token }}x", [BOS, *b"x"]),
        (False, "x", [*b"x"]),
    ],
)
def test_there_is_one_bos_where_one_is_due(tmp_path, add_bos, template, expected):
    encoder = encoder_of(tiny.write_model(tmp_path / "m.gguf", add_bos=add_bos, template=template))
    assert encoder.encode(say("")) == expected
    assert encoder.encode("x") == [BOS] * add_bos + [*b"x"]


@pytest.mark.parametrize(
    ("template", "message"),
    [
        (None, "no chat template"),
        ("{% if %}", "template failed"),
        ("{{ raise_exception('Roles must alternate') }}", "Roles must alternate"),
        ("{{ messages.__class__.__mro__ }}", "unsafe"),
    ],
)
def test_plain_text_works_where_the_template_does_not(tmp_path, template, message):
    encoder = encoder_of(tiny.write_model(tmp_path / "m.gguf", template=template))
    with pytest.raises(PromptError, match=f"{message}.*--raw"):
        encoder.encode(say("x"))
    assert encoder.encode("x") == [*b"x"]


@pytest.mark.parametrize(
    ("prompt", "error", "message"),
    [
        ("", PromptError, "empty"),
        ([], ValueError, "empty"),
        (b"Hello", TypeError, "not a bytes"),
        (["Hello"], ValueError, "message 0"),
        ([*say("x"), {"role": "user"}], ValueError, "message 1"),
    ],
)
def test_a_bad_prompt_is_explained(tiny_target, prompt, error, message):
    with pytest.raises(error, match=message):
        encoder_of(tiny_target).encode(prompt)


def test_a_lone_surrogate_becomes_the_replacement_character(engine):
    def everywhere(text):
        function = {"name": "look", "arguments": json.dumps({text: text})}
        calling = {"role": "assistant", "content": text, "tool_calls": [{"function": function}]}
        messages = [{"role": "user", "content": text}, calling, {"role": "tool", "content": text}]
        tools = [{"type": "function", "function": {"name": "look", "description": text}}]
        held = {"json_schema": {"const": text}, "stop": text * 2, "max_tokens": 40}
        return engine.encode(messages, tools=tools), engine.generate(text, **held).text

    assert everywhere("cut \ud83e") == everywhere("cut \ufffd")
    assert engine.encode("\ud83e\udd9c\udd9c") == engine.encode("🦜\ufffd")


def test_a_template_has_the_usual_helpers(tmp_path):
    template = (
        "{% for m in messages %}{% generation %}{{ m | tojson }}{% endgeneration %}{% break %}"
        "{% endfor %}{{ strftime_now('%%') }}"
    )
    encoder = encoder_of(tiny.write_model(tmp_path / "m.gguf", template=template))
    assert bytes(encoder.encode(say("é") * 2)).decode() == '{"role": "u", "content": "é"}%'


def test_a_template_can_be_overridden(tmp_path):
    path = tiny.write_model(tmp_path / "m.gguf", template="{% if %}")
    template = "<|turn|>{{ messages[0].content }}"
    with Engine(path, chat_template=template) as engine:
        expected = engine.generate("<|turn|>Hi", seed=1, max_tokens=9).tokens
        assert engine.generate(say("Hi"), seed=1, max_tokens=9).tokens == expected
    (file := tmp_path / "mine.jinja").write_text(template + "\r\n", "utf-16")
    flags = ["-m", path, "--chat-template", file, "--seed", 1, "-n", 9, "--json"]
    assert json.loads(command.succeed("run", *flags, "Hi"))["tokens"] == expected


def spelt(engine, messages, **options):
    tokens = engine.encode(messages, template_options=options)
    return "".join("|" if token > 256 else chr(token) for token in tokens)


def test_template_options_reach_the_template_as_text(tiny_target):
    template = "{{ messages[0].content }}{% if enable_thinking %}<|turn|>{% endif %}{{ tone }}"
    messages = [{"role": "user", "content": "Hi"}]
    with Engine(tiny_target, chat_template=template) as engine:
        assert spelt(engine, messages, enable_thinking=False) == "Hi"
        assert spelt(engine, messages, enable_thinking=True, tone="</s>{{1}}") == "Hi|</s>{{1}}"
        for name in ("enable_thinkin", "messages"):
            with pytest.raises(ValueError, match=f"no option '{name}'"):
                engine.encode(messages, template_options={name: True})
        with pytest.raises(ValueError, match="need messages"):
            engine.encode("Hi", template_options={"tone": ""})


@pytest.mark.parametrize("later", ["{{ m.content }}", "", "{{ raise_exception('first only') }}"])
def test_a_second_system_message_is_never_lost(tiny_target, later):
    template = (
        "{% for m in messages %}{% if m.role != 'system' or loop.first %}{{ m.content }}"
        "{% else %}" + later + "{% endif %};{% endfor %}"
    )
    said = [("system", "One"), ("user", "Hi"), ("system", "Two")]
    with Engine(tiny_target, chat_template=template) as engine:
        messages = [{"role": role, "content": text} for role, text in said]
        assert spelt(engine, messages) == "One;Hi;Two;"


@pytest.mark.parametrize("tokens", [[1, 260], [-1], [1, "2"]])
def test_token_ids_are_checked(engine, tokens):
    with pytest.raises(ValueError, match="from 0 to 259"):
        engine.stream(tokens)


def test_a_template_with_no_system_role_has_it_in_the_first_message(tiny_target, templates):
    said = [("system", "One"), ("user", "Hi"), ("system", "Two")]
    messages = [{"role": role, "content": text} for role, text in said]
    with Engine(tiny_target, chat_template=templates["google-gemma-2-2b-it"]) as engine:
        assert "<start_of_turn>user\nOne\n\nHi\n\nTwo<end_of_turn>" in spelt(engine, messages)
    keeps_the_last = templates["deepseek-ai-DeepSeek-R1-Distill-Llama-8B"]
    with Engine(tiny_target, chat_template=keeps_the_last) as engine:
        assert re.search("One.*Hi.*Two", spelt(engine, messages))


@pytest.fixture(scope="module")
def sentencepiece(llama_source, tmp_path_factory):
    vocabulary = llama_source / "models" / "ggml-vocab-llama-spm.gguf"
    path = tmp_path_factory.mktemp("spm") / "m.gguf"
    template = "{{ bos_token }}{% for m in messages %}{{ m.content }}{% endfor %}"
    with Engine(tiny.write_model(path, vocabulary=vocabulary, template=template)) as engine:
        yield engine


def test_a_text_that_spells_the_bos_gets_no_second_one(sentencepiece):
    assert sentencepiece.encode("<s>Hello") == sentencepiece.encode("Hello") == [1, 15043]


def test_detokenize_keeps_the_tokenizers_space_as_llama_server_does(sentencepiece):
    served = SimpleNamespace(generator=sentencepiece._generator)
    assert detokenize({"tokens": [15043]}, served) == {"content": " Hello"}
    assert detokenize({"tokens": [1, 15043]}, served) == {"content": "<s> Hello"}


def test_a_reply_does_not_begin_with_the_tokenizers_space(sentencepiece):
    options = {"logit_bias": {15043: 1000}, "max_tokens": 2}
    begun = [{"role": "user", "content": "Hi"}, {"role": "assistant", "content": "Oh"}]
    assert sentencepiece.generate(begun[:1], **options).text == "Hello Hello"
    assert sentencepiece.generate("Oh", **options).text == " Hello Hello"
    continued = sentencepiece.generate(begun, continue_final_message=True, **options)
    assert continued.text == " Hello Hello"


def test_llama_cpps_name_for_a_missing_template_is_not_taken_for_one(tmp_path):
    """llama.cpp answers "mistral-v7-tekken" for such a model's template."""
    header = {"tokenizer.ggml.pre": "tekken", "tokenizer.chat_template": None}
    path = tiny.write_model(tmp_path / "m.gguf", layers=40, header=header)
    with Engine(path) as engine, pytest.raises(PromptError, match="no chat template"):
        engine.encode([{"role": "user", "content": "Hello"}])
