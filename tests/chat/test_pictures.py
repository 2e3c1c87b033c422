"""Pictures by `-a` and `/attach`."""

import json

import pytest

from ssd_local import Engine
from ssd_local._chat import saved as saved_chats
from ssd_local._chat.commands import Commands
from ssd_local._chat.conversation import Conversation, user_message
from ssd_local._chat.read_ahead import _start
from ssd_local._chat.session import Session
from ssd_local._content import Picture, pictures_in
from ssd_local._limits import MOST_FILE_BYTES

from support.command import fail, in_process, succeed
from support.pictures import asking, noise, saved
from support.server import LETTERS

PHOTO = saved(noise(0))


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("SSD_LOCAL_HOME", str(tmp_path / "home"))
    monkeypatch.chdir(tmp_path)
    (tmp_path / "photo.png").write_bytes(PHOTO)
    (tmp_path / "notes.txt").write_text("Noted")
    return tmp_path


@pytest.fixture
def session(seeing_target):
    with Engine(seeing_target, ctx_size=600) as engine:
        yield Session(engine._generator, Conversation(), {"max_tokens": 20, **LETTERS})


def test_run_takes_one_from_a_file_or_a_pipe(seeing_target, folder):
    with Engine(seeing_target) as engine:
        expected = engine.generate(
            asking(PHOTO, "notes.txt:\nNoted\n\nWhat?"), max_tokens=9, seed=1
        )
    flags = "run", "What?", "-m", seeing_target, "-n", 9, "--seed", 1, "-a", folder / "notes.txt"
    assert succeed(*flags, "-a", folder / "photo.png") == expected.text + "\n"
    assert succeed(*flags, stdin=PHOTO) == expected.text + "\n"
    assert "drop --raw" in fail(2, *flags, "--raw", stdin=PHOTO)


def test_a_model_for_text_refuses_it_before_the_question_is_typed(tiny_target):
    done = in_process("chat", "-m", tiny_target, "-n", 2, stdin="/attach photo.png\nHello")
    assert done.stderr.count("takes no pictures") == 1
    assert "read " in done.stderr


def test_it_is_saved_with_its_conversation_and_can_be_taken_back(seeing_target, folder):
    chat = "chat", "-m", seeing_target, "-n", 2
    in_process(*chat, "-a", "photo.png", stdin="/attach notes.txt\nWhat?")
    (folder / "photo.png").unlink()
    done = in_process(*chat, "--continue", stdin="/undo\nWho?\n/save chat.json")
    assert "user: [picture] notes.txt: What?" in done.stderr
    first = json.loads((folder / "chat.json").read_text())["messages"][0]
    assert first["content"] == asking(PHOTO, "notes.txt:\nNoted\n\nWho?")[0]["content"]


def test_a_chat_of_many_photographs_opens_again(folder):
    large = Picture("data:image/jpeg;base64," + "A" * MOST_FILE_BYTES)
    messages = (user_message([large], "What?"),)
    (file := saved_chats.SavedChat(folder / "chat.json")).save(messages)
    file.save(messages * 2)
    assert saved_chats.load(file.path).messages == messages * 2


def test_it_stays_in_view_when_its_turn_is_dropped(session):
    assert Commands(session).run(["/attach photo.png", *["And what else is there?"] * 9])
    assert session.conversation.forgotten_turns > 0
    assert len(pictures_in(session.conversation.seen[0]["content"])) == 1


def test_it_is_read_while_the_question_is_typed(session):
    Commands(session).run(["/attach photo.png"])
    _start(session).read_to_end()
    asked = session.seen_if_asked("What?")
    stats = (
        session.generator.start(session.generator.request(asked, session.options))
        .read_to_end()
        .stats
    )
    assert stats.prompt_tokens - stats.cached_prompt_tokens == len([*"What?\n", "<|turn|>"])
