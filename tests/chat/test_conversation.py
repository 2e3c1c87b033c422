"""The commands, through a pipe or in this process."""

import json
import os
import re

import pytest

from ssd_local import Engine
from ssd_local._chat import saved
from ssd_local._chat.commands import Commands
from ssd_local._chat.conversation import Conversation
from ssd_local._chat.session import Session

from support.command import fail, run
from support.server import LETTERS

HELLO = {"role": "user", "content": "Héllo"}


@pytest.fixture
def chat(engine, capsys, tmp_path, monkeypatch):
    """Takes lines, and returns the notes that they brought."""
    monkeypatch.chdir(tmp_path)
    session = Session(engine, Conversation(), {"max_tokens": 8, **LETTERS})
    commands = Commands(session)

    def chat(*lines):
        commands.run(lines)
        chat.said = [(each["role"], each["content"]) for each in session.conversation.messages]
        return capsys.readouterr().err

    chat.session = session
    return chat


def test_a_pipe_gets_only_the_replies(tiny_target, engine):
    lines = "Héllo\r\n\r\n/mode ssd\r\n//usr\r\n/exit\r\nUnread".encode("utf-16")
    done = run("chat", "-m", tiny_target, "-s", "Shh", "-n", 9, "--seed", 1, stdin=lines)
    messages, expected = [{"role": "system", "content": "Shh"}], ""
    for text in ("Héllo", "/usr"):
        messages.append({"role": "user", "content": text})
        reply = engine.generate(messages, max_tokens=9, seed=1).text
        messages.append({"role": "assistant", "content": reply})
        expected += reply + "\n"
    assert (done.returncode, done.stdout) == (1, expected)
    assert "Error: mode 'ssd' needs a draft" in done.stderr
    assert "\x1b" not in done.stderr


def test_the_tenth_turn_reads_only_its_new_tokens(real_draft, capsys):
    with Engine(real_draft) as engine:
        session = Session(engine, Conversation(), {"temperature": 0, "max_tokens": 8})
        for number in range(10):
            before = session.conversation.seen
            session.ask(f"What comes after {number}?")
        whole = len(engine.encode(session.conversation.seen[:-1]))
        opening = len(["<|im_end|>", "\\n", "<|im_start|>", "ass", "istant", "\\n"])
        known = len(engine.encode(before)) - opening
    read, total = map(int, re.findall(r"read (\d+) of (\d+)", capsys.readouterr().err)[9])
    assert total == whole
    assert read - (whole - known) in (0, 1)  # a reply that was cut ends in an unread token


def test_retry_undo_clear_and_the_system_message(chat):
    assert "Nothing has been asked" in chat("/retry")
    chat("/system Be brief.", "/set seed 1", "One", "Two")
    first = chat.said
    assert [role for role, _ in first] == ["system", "user", "assistant", "user", "assistant"]
    chat("/set seed=2", "/retry")
    assert chat.said[:-1] == first[:-1]
    assert chat.said[-1] != first[-1]
    chat("/undo")
    assert chat.said == first[:3]
    chat("/clear")
    assert chat.said == first[:1]
    chat("/system none")
    assert chat.said == []


def test_settings_are_checked_when_they_are_made(chat):
    assert "by ssd" in chat("/mode ssd", "Hello")
    before = dict(chat.session.options)
    for line in ("/set top_p 7", "/set colour 1", "/mode fast", "/template thinking off", "/nope"):
        assert chat(line).startswith("Error: ")
    assert chat.session.options == before
    assert "temperature 0.0" in chat("/set temp 0", "/set")


def test_a_full_context_forgets_old_turns_but_not_the_system_message(chat):
    notes = [chat("/system Be brief.", f"Turn {n}. " + "x" * 40) for n in range(12)]
    told = [n for n, note in enumerate(notes) if "no longer sees the first" in note]
    assert len(told) > 1
    seen = chat.session.conversation.seen
    assert [message["role"] for message in seen[:2]] == ["system", "user"]
    assert len(seen) < len(chat.said) == 25


def test_forgetting_is_not_due_again_on_the_next_turn(chat):
    told = ["no longer sees" in chat("x" * 20) for _ in range(20)]
    assert 1 < sum(told) < 5


def test_a_long_first_message_forgets_nothing(chat):
    assert "no longer sees" not in chat("/set max_tokens 100", "/system Shh", "x" * 420)
    assert len(chat.said) == 3


def test_a_message_that_cannot_fit_costs_nothing(chat):
    chat("Hello")
    before = chat.session.conversation
    assert "the context holds 512" in chat("x" * 600)
    chat("/undo")
    assert chat.session.conversation == before


def test_saving_and_loading(chat, tmp_path):
    chat("/system Été", "Hello 🙂", '/save "mon chat.json"')
    said = chat.said
    document = json.loads((tmp_path / "mon chat.json").read_text("utf-8"))
    messages = [{"role": role, "content": content} for role, content in said]
    assert document == {"version": 1, "messages": messages}

    assert "exists" in chat("/clear", "/save mon chat.json")
    chat("/load mon chat.json")
    assert chat.said == said
    assert "Saved 5" in chat("More", "/save")
    assert "not saved" in chat("/save missing/chat.json")
    assert "cannot be read" in chat("/load missing.json")
    assert len(chat.said) == 5


def test_a_save_that_fails_leaves_the_old_file(chat, tmp_path, monkeypatch):
    def full_disk(_):
        raise OSError(28, "No space left on device")

    chat("Hello", "/save chat.json")
    before = (tmp_path / "chat.json").read_bytes()
    monkeypatch.setattr(os, "fsync", full_disk)
    assert "No space left" in chat("More", "/save")
    assert [file.read_bytes() for file in tmp_path.iterdir()] == [before]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize(
    "document",
    [{"version": 1, "messages": [HELLO]}, {"version": "1", "messages": [HELLO]}, [HELLO]],
)
def test_files_from_elsewhere_load(tmp_path, document, encoding):
    file = tmp_path / "chat.json"
    file.write_text(json.dumps(document, ensure_ascii=False, indent=1), encoding, newline="\r\n")
    assert saved.load(file).messages == (HELLO,)


@pytest.mark.parametrize(
    ("text", "message"),
    [('{"version": 2}', "Upgrade"), ("[1]", "needs a role"), ("Hello", "not a saved conversation")],
)
def test_a_wrong_file_is_explained_before_any_model_loads(tmp_path, text, message):
    (tmp_path / "chat.json").write_text(text)
    assert message in fail(1, "chat", "-m", "missing.gguf", "--load", tmp_path / "chat.json")
