"""Conversations that are saved as they go."""

import json
import os
import shutil
import stat

import pytest
from filelock import FileLock

from ssd_local._chat import archive, saved
from ssd_local._chat.commands import Commands
from ssd_local._chat.conversation import Conversation
from ssd_local._chat.session import Session

from support.command import in_process, start


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("SSD_LOCAL_HOME", str(tmp_path / "home"))
    return tmp_path / "home" / "chat" / "v1" / "conversations"


@pytest.fixture
def chat(tiny_target):
    def chat(*flags, saying=""):
        return in_process("chat", "-m", tiny_target, "-n", 2, *flags, stdin=saying)

    return chat


@pytest.fixture
def continued(engine):
    """Opens the latest conversation as one more chat that stays open."""

    def continued():
        kept = archive.Archive({}, is_on=True)
        commands = Commands(
            Session(engine._generator, Conversation(), {"max_tokens": 2}, archive=kept)
        )
        commands.resume(saved.load(archive.archived()[0][0]), is_archived=True)
        return commands

    return continued


def asked(folder):
    """The user's messages in each conversation."""
    chats = (json.loads(file.read_bytes())["messages"] for file in folder.glob("*.json"))
    return sorted([each["content"] for each in chat if each["role"] == "user"] for chat in chats)


def test_the_latest_goes_on_with_its_model_from_anywhere(chat, folder, tiny_target, monkeypatch):
    assert "no conversation to continue" in chat("--continue").stderr
    chat(saying="Older\n")
    with monkeypatch.context() as patch:
        patch.chdir(tiny_target.parent)
        in_process("chat", "-m", tiny_target.name, "-n", 2, "-s", "Shh", stdin="One\n")
    done = in_process("chat", "--continue", "-n", 2, stdin="Two\n")
    assert (done.exit_code, "Loaded 3 messages" in done.stderr) == (0, True)
    assert asked(folder) == [["Older"], ["One", "Two"]]
    for file in folder.glob("*.json"):
        fields = json.loads(file.read_bytes())
        assert (fields["version"], fields["model"]) == (1, str(tiny_target))
    assert {stat.S_IMODE(each.stat().st_mode) & 0o77 for each in (folder, *folder.iterdir())} == {0}
    assert chat("--continue", "--load", "chat.json").exit_code == 2


def test_chats_lists_the_others_and_opens_one(chat, folder):
    chat(saying="About tides\n/clear\nAbout trains\nMore\n/clear\n")
    (damaged := folder / "damaged.json").write_text("{")
    os.utime(damaged, (0, 0))
    done = chat(saying="Current\n/chats\n/chats 9\n/chats 2\nAgain\n")
    listed = [line for line in done.stderr.splitlines() if line.startswith("  ")]
    assert [" ".join(line.split()[3:]) for line in listed[:2]] == [
        *("2 turns About trains", "1 turn About tides")
    ]
    assert (len(listed), "not a saved conversation" in listed[2]) == (3, True)
    assert "There is no conversation 9" in done.stderr
    damaged.unlink()
    assert asked(folder) == [["About tides", "Again"], ["About trains", "More"], ["Current"]]


def test_no_history_keeps_nothing_and_changes_nothing(chat, folder):
    chat("--no-history", saying="Secret\n")
    assert not folder.parent.exists()
    chat(saying="One\n")
    assert "Loaded 2" in chat("--continue", "--no-history", saying="Secret\n/undo\n/undo\n").stderr
    assert asked(folder) == [["One"]]


def test_what_is_taken_back_or_can_never_fit_is_not_kept(chat, folder):
    chat(saying="Oops\n/undo\n")
    chat(saying=f"One\nOops\n/undo\n{'x' * 600}\n")
    assert asked(folder) == [["One"]]


def test_a_loaded_file_is_copied_and_never_written_to(chat, folder, tmp_path):
    (file := tmp_path / "chat.json").write_text(before := '[{"role": "user", "content": "One"}]')
    chat("--load", file, saying="/retry\nTwo\n")
    assert (asked(folder), file.read_text()) == ([["One", "Two"]], before)


def test_a_kill_loses_only_the_reply_in_progress(chat, folder, long_target, tmp_path):
    (grammar := tmp_path / "endless.gbnf").write_text('root ::= "."+ "!"')
    chat(saying="One\n")
    flags = ["-m", long_target, "-c", 100_000, "--grammar", grammar]
    with start("chat", "--continue", *flags) as process:
        process.stdin.write(b'/set logit_bias {"46": 1000}\nTwo\n')
        process.stdin.flush()
        assert process.stdout.read(1) == b"."
        process.kill()
    assert "has no reply yet" in chat("--continue", saying="/retry\n").stderr
    (file,) = folder.glob("*.json")
    assert (asked(folder), len(saved.load(file).messages)) == ([["One", "Two"]], 4)


def test_bytes_that_are_no_text_do_not_spoil_the_conversation(chat, folder, continued):
    chat(saying="One\n")
    assert not continued().run(["caf\udce9"])
    assert continued().run(["Two"])
    assert asked(folder) == [["One", "Two"]]


def test_two_chats_that_continue_one_conversation_both_keep_theirs(chat, folder, continued, caplog):
    chat(saying="Shared\n")
    first, second = continued(), continued()
    for line in ("a1", "b1", "a2", "b2"):
        (first if line[0] == "a" else second).run([line])
    assert asked(folder) == [["Shared", "a1", "a2"], ["Shared", "b1", "b2"]]
    assert caplog.text.count("a copy") == 1


def test_a_chat_that_is_stuck_while_it_saves_holds_up_no_other(
    chat, folder, continued, monkeypatch
):
    monkeypatch.setattr(archive, "_LOCK_SECONDS", 0)
    chat(saying="One\n")
    with FileLock(folder / ".lock"):
        continued().run(["Two"])
    assert ["One", "Two"] in asked(folder)


def test_a_failure_to_save_is_told_once_and_made_up_for(chat, folder, continued, caplog):
    chat(saying="One\n")
    commands = continued()
    shutil.rmtree(folder)
    folder.write_text("in the way")
    assert commands.run(["Two", "Three"])
    assert caplog.text.count("cannot be kept") == 1
    folder.unlink()
    commands.run(["Four"])
    assert asked(folder) == [["One", "Two", "Three", "Four"]]


def test_a_continued_chat_drops_the_same_turns_unless_its_context_differs(chat):
    saying = "".join(f"Message {number}, which takes some room.\n" for number in range(16))
    assert "context is full" in chat("-c", 400, saying=saying).stderr
    file = saved.load(archive.archived()[0][0])
    same, larger = (archive.Archive({}, True, size).as_it_was_seen(file) for size in (400, 500))
    assert (same.forgotten_turns > 0, larger.forgotten_turns) == (True, 0)
