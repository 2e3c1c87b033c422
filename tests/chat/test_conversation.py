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
from support.script import CLOCK
from support.server import LETTERS

HELLO = {"role": "user", "content": "Héllo"}


@pytest.fixture
def chat(engine, capsys, tmp_path, monkeypatch):
    """Takes lines, and returns the notes that they brought."""
    monkeypatch.chdir(tmp_path)
    session = Session(engine._generator, Conversation(), {"max_tokens": 8, **LETTERS})
    commands = Commands(session)

    def chat(*lines):
        commands.run(lines)
        chat.said = [(each["role"], each["content"]) for each in session.conversation.messages]
        return capsys.readouterr().err

    chat.session = session
    return chat


def test_a_pipe_gets_only_the_replies(tiny_target, engine):
    lines = "Héllo\r\n\r\n/mode ssd\r\n//usr\r\n/exit\r\nUnread".encode("utf-16")
    flags = ["-m", tiny_target, "-s", "Shh", "-n", 9, "--seed", 1, "--no-history"]
    done = run("chat", *flags, stdin=lines)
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
        session = Session(engine._generator, Conversation(), {"temperature": 0, "max_tokens": 8})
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


def test_undo_leaves_the_attachments_waiting(chat, tmp_path):
    (tmp_path / "a.txt").write_text("one\n\ntwo\n")
    (tmp_path / "b.txt").write_text("three")
    chat("/attach a.txt", "/attach b.txt", "Oops", "/save chat.json", "/clear", "/load chat.json")
    assert "goes before your next" in chat("/undo", "Sum up")
    assert chat.said[0] == ("user", "a.txt:\none\n\ntwo\n\nb.txt:\nthree\n\nSum up")
    chat("/undo", "/attach b.txt", "Again")
    assert chat.said[0][1].count("three") == 1
    chat("/undo", "/attach none", "Alone")
    assert chat.said[0] == ("user", "Alone")


def test_an_attachment_outlasts_a_failed_reply_unless_it_is_too_long(chat, tmp_path):
    (tmp_path / "a.txt").write_text("one")
    assert "Error" in chat('/set logit_bias {"9999": 1}', "/attach a.txt", "First")
    chat("/set logit_bias default", "Second")
    assert chat.said[0] == ("user", "a.txt:\none\n\nSecond")
    (tmp_path / "a.txt").write_text("x" * 600)
    assert "the context holds" in chat("/attach a.txt", "Third", "Fourth")
    assert chat.said[2] == ("user", "Fourth")


def test_an_attachment_is_seen_for_as_long_as_it_fits(chat, tmp_path):
    (tmp_path / "a.txt").write_text("x" * 330)
    assert "no longer" not in chat("/attach a.txt", "Sum up", "Why?")
    notes = chat(*["More"] * 6, "/save chat.json", "/load chat.json", "Resumed")
    assert "but for the newest attachment" in notes
    assert min(map(int, re.findall(r"read \d+ of (\d+)", notes))) > 330
    assert "attachment" not in chat("y" * 200)
    assert "but for the newest attachment" in chat("Short again")


def test_a_file_that_another_chat_has_saved_is_not_replaced(chat, engine, tmp_path):
    chat("Hello", "/save chat.json")
    other = Commands(Session(engine._generator, Conversation(), {"max_tokens": 2}))
    assert other.run(["/load chat.json", "From the other", "/save"])
    for line in ("/save", f"/save {tmp_path}/chat.json"):
        assert "has changed" in chat("From this one", line)
    assert "From the other" in (tmp_path / "chat.json").read_text("utf-8")
    assert "Error" not in chat("/save!", "More", "/save ./chat.json")
    assert "From the other" not in (tmp_path / "chat.json").read_text("utf-8")


def test_a_request_stays_the_request_that_it_was(chat, tmp_path):
    parts = [{"type": "text", "text": "Hi", "cache_control": {"type": "ephemeral"}}]
    messages = [{"role": "developer", "content": "Shh"}, {"role": "user", "content": parts}]
    request = {"tools": [CLOCK], "messages": messages, "temperature": 0.2}
    (file := tmp_path / "request.json").write_text(json.dumps(request))
    notes = chat("/load request.json", "/retry", "/save")
    assert "ignores them: temperature, tools" in notes
    reply = {"role": "assistant", "content": chat.said[-1][1]}
    assert json.loads(file.read_bytes()) == request | {"messages": [*messages, reply]}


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
