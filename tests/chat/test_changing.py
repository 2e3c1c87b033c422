"""`/model`, `/edit`, and what Tab offers."""

import json
import shlex
import sys

import pytest
from prompt_toolkit.completion import CompleteEvent
from prompt_toolkit.document import Document

from ssd_local import Engine
from ssd_local._chat.archive import archived
from ssd_local._chat.commands import Commands

from support import tiny
from support.command import in_process
from support.pictures import noise


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("SSD_LOCAL_HOME", str(tmp_path / "home"))
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("VISUAL", raising=False)
    tiny.write_model(tmp_path / "other model.gguf", noise=1, trained_context=300)
    (tmp_path / "notes.txt").write_text("Noted")
    return tmp_path


def chat(*flags, saying):
    return in_process("chat", "-n", 8, "--seed", 1, *flags, stdin="\n".join(saying))


def kept():
    return json.loads(archived()[0][0].read_text("utf-8"))


def test_another_model_goes_on_with_the_conversation(tiny_target, tiny_draft, folder):
    lines = ["One", "/mode sd", "/set fallback draft", "/model 'other model.gguf'", "Two"]
    done = chat("-m", tiny_target, "-d", tiny_draft, "--mode", "ssd", saying=lines)
    assert (done.exit_code, "other model.gguf, 300 tokens" in done.stderr) == (0, True)
    *asked, answer = kept()["messages"]
    assert [each["content"] for each in asked[::2]] == ["One", "Two"]
    with Engine("other model.gguf") as engine:
        assert engine.generate(asked, max_tokens=8, seed=1).message == answer
    assert (kept()["model"], "draft" in kept()) == (str(folder / "other model.gguf"), False)


def test_the_change_is_kept_even_if_nothing_more_is_said(tiny_target):
    chat("-m", tiny_target, saying=["One", "/model other model.gguf"])
    assert "other model.gguf, 300 tokens" in chat("--continue", saying=["/model"]).stderr


def test_a_model_that_fails_leaves_the_last_in_its_place(tiny_target, real_embedder, folder):
    tiny.write_model(folder / "hollow.gguf", left_out=["output_norm.weight"])
    names = ["missing.gguf", "notes.txt", real_embedder, "hollow.gguf", "nonsense"]
    done = chat("-m", tiny_target, saying=["One", *(f"/model {n}" for n in names), "Two", "/model"])
    assert done.stderr.count("Error: ") == len(names)
    assert done.stderr.endswith("target.gguf, 512 tokens.\n")
    assert (len(kept()["messages"]), kept()["model"]) == (4, str(tiny_target))


def test_a_model_for_text_sees_no_picture_and_the_chat_keeps_it(seeing_target):
    noise(0).save("photo.png")
    done = chat(
        "-m", seeing_target, "-a", "photo.png", saying=["One", "/model other model.gguf", "Two"]
    )
    assert (done.exit_code, done.stderr.count("sees only the text")) == (0, 1)
    assert kept()["messages"][0]["content"][0]["type"] == "image_url"


def editing(monkeypatch, expression):
    reading = "import sys, pathlib; p = pathlib.Path(sys.argv[1]); t = p.read_text('utf-8')"
    program = f"{reading}; p.write_text({expression}, 'utf-8')"
    monkeypatch.setenv("EDITOR", shlex.join([sys.executable, "-c", program]))


def test_edit_replaces_the_last_turn_and_keeps_its_attachment(tiny_target, monkeypatch):
    editing(monkeypatch, "t.upper() + '/exit\\n'")
    chat("-m", tiny_target, saying=["One", "/attach notes.txt", "Café $(x)", "/edit"])
    asked = [each["content"] for each in kept()["messages"][::2]]
    assert asked == ["One", "notes.txt:\nNoted\n\nCAFÉ $(X)\n/exit"]


@pytest.mark.parametrize(
    ("expression", "words"),
    [("t", "Nothing has changed"), ("''", "Nothing has changed"), ("exit(3)", "Set EDITOR")],
)
def test_an_edit_that_comes_to_nothing_loses_nothing(tiny_target, monkeypatch, expression, words):
    editing(monkeypatch, expression)
    done = chat("-m", tiny_target, saying=["/edit", "One", "/edit"])
    assert "Nothing has been asked yet" in done.stderr
    assert (words in done.stderr, done.stderr.count(", read ")) == (True, 1)
    assert len(kept()["messages"]) == 2


@pytest.mark.parametrize(
    ("typed", "offered"),
    [
        ("/ed", ["/edit"]),
        ("/attach no", ["notes.txt"]),
        ("/save! no", ["notes.txt"]),
        ("/model smoll", ["smollm2"]),
        ("/model other m", ["other model.gguf"]),
        ("/model no", []),
    ],
)
def test_tab_completes_paths_and_models(typed, offered):
    found = Commands(None).completer().get_completions(Document(typed), CompleteEvent())
    assert [each.display_text for each in found] == offered
