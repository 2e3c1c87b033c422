"""Pictures in messages, through the public classes."""

import shutil

import llama_cpp
import pytest
from PIL import Image, ImageDraw, ImageFont

from ssd_local import Engine, Llama, ModelError, PromptError
from ssd_local._models import locate
from ssd_local._models.sidecars import projector_beside

from support import command, tiny
from support.pictures import (
    MARKER,
    SMOLVLM,
    asking,
    logits_after_pictures,
    noise,
    parts,
    saved,
    url,
    write_projector,
    write_seeing_model,
)
from support.reference import GREEDY
from support.script import CLOCK

SHORT = {**GREEDY, "max_tokens": 12}
QUESTION = asking(noise(0), "What is this?")


@pytest.fixture
def engine(seeing_target, tiny_draft):
    """Its draft has another vocabulary."""
    with Engine(seeing_target, tiny_draft) as engine:
        yield engine


def test_a_picture_stays_cached_and_another_is_never_taken_for_it(engine):
    first = engine.generate(QUESTION, **SHORT, mode="ssd", logits=True)
    assert first.stats.prompt_tokens == len(engine.encode(QUESTION))
    assert first.stats.drafted_tokens > 0
    later = engine.generate([*QUESTION, first.message, *asking("And?")], **SHORT)
    assert later.stats.cached_prompt_tokens >= first.stats.prompt_tokens

    (other := noise(0)).putpixel((20, 12), (0, 0, 0))
    changed = engine.generate(asking(other, "What is this?"), **SHORT, logits=True)
    first_row = next(at for at, token in enumerate(engine.encode(QUESTION)) if token < 0)
    assert changed.stats.cached_prompt_tokens == first_row
    assert (changed.logits[0] != first.logits[0]).any()
    assert engine.encode(asking(saved(noise(0), "BMP"), "What is this?")) == engine.encode(QUESTION)


def test_it_stays_on_disk_for_that_projector_alone(seeing_target, tmp_path):
    def ask(**options):
        with Engine(seeing_target, cache_dir=tmp_path / "cache", **options) as engine:
            return engine.generate(QUESTION, **SHORT)

    first, again = ask(), ask()
    assert again.tokens == first.tokens
    assert again.stats.cached_prompt_tokens == first.stats.prompt_tokens - 1
    other = ask(mmproj=write_projector(tmp_path / "other.gguf", salt="other"))
    assert other.stats.cached_prompt_tokens < 64


def test_samplers_and_callbacks_see_only_text(seeing_target):
    seen = []
    with Llama(seeing_target, n_ctx=1024, verbose=False) as model:
        spy = [lambda tokens, scores: seen.append(tokens.tolist()) or scores]
        model.create_chat_completion(QUESTION, max_tokens=2, logits_processor=spy)
        assert seen[0] == model.engine.encode(asking("What is this?"))
        model.load_state(model.save_state())


def test_a_tools_result_may_be_a_picture(engine):
    call = {"id": "1", "function": {"name": "clock", "arguments": "{}"}}
    messages = [
        *asking("Look"),
        {"role": "assistant", "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "1", "content": parts("Before", noise(0), "after")},
    ]
    tokens = engine.encode(messages, tools=[CLOCK])
    rows = [at for at, token in enumerate(tokens) if token < 0]
    assert [tokens[at] for at in rows] == [each for each in engine.encode(QUESTION) if each < 0]
    assert "Before<fake" in engine.decode(tokens[: rows[0]])
    assert "image>after" in engine.decode(tokens[rows[-1] + 1 :])


def test_text_can_never_become_a_picture(engine):
    text = f"{MARKER} \U00020000 \U00020001"
    tokens = engine.encode(asking(noise(0), text))
    assert sum(token < 0 for token in tokens) == sum(t < 0 for t in engine.encode(QUESTION))
    assert text in engine.decode(token for token in tokens if token >= 0)


def test_a_template_that_takes_only_parts_gets_them(seeing_target, engine):
    loop = "{% for part in message.content if part.type == 'text' %}{{ part.text }}{% endfor %}"
    template = tiny.TEMPLATE.replace("{{ message.content }}", loop + "\n")
    with Engine(seeing_target, chat_template=template) as other:
        assert other.encode(QUESTION) == engine.encode(QUESTION)


@pytest.mark.parametrize(
    ("template", "words"),
    [("Hello", "leaves out a picture"), ("{{ messages[0].content }}", "ends with a picture")],
)
def test_a_template_that_has_no_place_for_it_is_refused(seeing_target, template, words):
    with (
        Engine(seeing_target, chat_template=template) as engine,
        pytest.raises(PromptError, match=words),
    ):
        engine.generate(asking(noise(0)))


def given_as(address):
    return [{"role": "user", "content": [{"type": "image_url", "image_url": {"url": address}}]}]


@pytest.mark.parametrize(
    ("messages", "kind", "words"),
    [
        (given_as(__file__), ValueError, "no address or path is read"),
        (given_as(None), ValueError, "send its data"),
        (given_as("data:image/png;base64,é"), PromptError, "Picture 1 is not valid base64"),
        (asking(noise(0), b"Hello"), PromptError, "Picture 2 is not a picture"),
        ([{"role": "system", "content": parts(noise(0))}], ValueError, "only a user or a tool"),
        ([{"role": "user", "content": [{"type": "input_audio"}]}], ValueError, "'input_audio'"),
        (asking(*[b"unread"] * 101), PromptError, "limit is 100"),
        (asking(*[noise(0)] * 30), PromptError, "the context holds 2048"),
    ],
)
def test_bad_pictures_are_refused_and_the_engine_goes_on(engine, messages, kind, words):
    with pytest.raises(kind, match=words):
        engine.generate(messages)
    assert engine.generate(QUESTION, **SHORT).tokens


def test_a_reply_ends_where_the_pictures_leave_no_room(seeing_target):
    with Engine(seeing_target, ctx_size=300) as engine:
        stats = engine.generate(QUESTION, **GREEDY).stats
    assert stats.prompt_tokens + stats.generated_tokens == 300


def test_a_missing_or_wrong_projector_is_named(seeing_target, tiny_target, tmp_path):
    projector = projector_beside(seeing_target)
    with Engine(seeing_target, mmproj="none") as engine, pytest.raises(PromptError, match="mmproj"):
        engine.generate(QUESTION)
    with pytest.raises(ModelError, match="is no projector"):
        Engine(seeing_target, mmproj=tiny_target)
    with pytest.raises(ModelError, match="vocabulary lacks the marks"):
        Engine(tiny_target, mmproj=projector)

    model = shutil.copy(seeing_target, tmp_path)
    (tmp_path / projector.name).write_bytes(projector.read_bytes()[:3000])
    with Engine(model) as engine:  # One that was only found harms no text.
        assert engine.generate("Hello", **SHORT).tokens
        with pytest.raises(ModelError, match=projector.name):
            engine.generate(QUESTION)


def test_llama_takes_the_projector_from_its_handler(seeing_target, engine, tmp_path):
    model = shutil.copy(seeing_target, tmp_path)
    formats, projector = llama_cpp.llama_chat_format, str(projector_beside(seeing_target))
    with Llama(model, chat_handler=formats.MTMDChatHandler(projector), verbose=False) as llama:
        reply = llama.create_chat_completion(QUESTION, max_tokens=2)
        assert reply["usage"]["prompt_tokens"] == len(engine.encode(QUESTION))
    with pytest.raises(ValueError, match="clip_model_path as mmproj"):
        Llama(model, chat_handler=formats.Llava15ChatHandler(projector))
    with (
        Llama(seeing_target, chat_format="chatml", verbose=False) as llama,
        pytest.raises(ValueError, match="takes no pictures"),
    ):
        llama.create_chat_completion(QUESTION)


def test_a_program_may_exit_while_a_picture_is_read(tmp_path):
    program = """if True:
        import sys, ssd_local
        engine = ssd_local.Engine(sys.argv[1])
        part = {"type": "image_url", "image_url": {"url": sys.argv[2]}}
        engine.generate([{"role": "user", "content": [part]}], max_tokens=1)
        stream = engine.stream([{"role": "user", "content": [part] * 4}])
    """
    done = command.python(
        program, write_seeing_model(tmp_path, "whole"), url(Image.new("L", (99, 99)))
    )
    assert (done.returncode, done.stderr) == (0, "")


@pytest.mark.slow
def test_smolvlm_reads_a_sign_as_llama_cpp_does(real_draft):
    sign = Image.new("RGB", (1024, 200), "white")
    ImageDraw.Draw(sign).text((60, 40), "Bakery open", "black", ImageFont.load_default(120))
    path, question = locate(f"{SMOLVLM}:Q8_0"), "What does the sign say?"
    options = {"temperature": 0, "max_tokens": 24}
    with Engine(path, kernels="stock", mode="ar") as engine:
        stock = engine.generate(asking(sign, question), **options)
    text = f"<|im_start|>User: {MARKER}{question}<end_of_utterance>\nAssistant:"
    theirs = logits_after_pictures(path, projector_beside(path), text, [sign], stock.tokens)
    assert theirs.argmax(axis=1).tolist() == list(stock.tokens)
    with Engine(path, real_draft, mode="ssd") as engine:
        ours = engine.generate(asking(sign, question), **options)
    assert "bakery open" in stock.text.lower()
    assert "bakery open" in ours.text.lower()
    assert ours.stats.drafted_tokens > 0
