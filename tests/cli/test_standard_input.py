"""What `run` makes of each thing that its standard input can be."""

import os
import socket
import sys
import threading

import click
import pytest

from ssd_local._cli import standard_input
from ssd_local._cli.run import _read_prompt

from support.command import in_process


@pytest.fixture
def prompt_with(monkeypatch):
    """The prompt of `run "Sum up"`, with that descriptor or file as standard input."""

    def prompt_with(source):
        with open(source) as stream:  # noqa: PTH123
            monkeypatch.setattr(sys, "stdin", stream)
            return _read_prompt("Sum up", None, (), raw=False)

    return prompt_with


def test_it_is_read_beside_a_prompt_and_only_once(tiny_target, tmp_path):
    def reply(*arguments, stdin=""):
        done = in_process("run", *arguments, "-m", tiny_target, "--seed", 1, "-n", 9, stdin=stdin)
        assert done.exit_code == 0, done.stderr
        return done.stdout_bytes

    (file := tmp_path / "prompt.txt").write_text("Sum up\n")
    expected = reply("Notes\n\nSum up")
    for arguments in (["Sum up"], ["Sum up", "-a", "-"], ["-f", file]):
        assert reply(*arguments, stdin="Notes\n") == expected
    assert reply("Sum up", stdin="\n") == reply("Sum up") != expected


def test_a_file_is_read_and_a_device_or_a_closed_input_is_not(prompt_with, tmp_path, monkeypatch):
    (notes := tmp_path / "notes.txt").write_text("Notes\n")
    assert prompt_with(notes) == "Notes\n\nSum up"
    assert prompt_with(os.open(os.devnull, os.O_WRONLY)) == "Sum up"  # as nohup leaves it
    monkeypatch.setattr(sys, "stdin", None)
    assert _read_prompt("Sum up", None, (), raw=False) == "Sum up"


def test_a_slow_pipe_is_waited_for_and_the_user_is_told(prompt_with, monkeypatch):
    reading, writing = os.pipe()
    told = []

    def write_once_told(hint, **_):
        told.append(hint)
        os.write(writing, b"Notes")
        os.close(writing)

    monkeypatch.setattr(standard_input, "_PATIENCE_SECONDS", 0.01)
    monkeypatch.setattr(click, "echo", write_once_told)
    (giving_up := threading.Timer(30, os.close, [writing])).start()
    assert prompt_with(reading) == "Notes\n\nSum up"
    giving_up.cancel()
    assert f"<{os.devnull}" in told[0]


def test_a_socket_is_read_only_if_something_comes(prompt_with, monkeypatch, capsys):
    monkeypatch.setattr(standard_input, "_PATIENCE_SECONDS", 0.01)
    ours, theirs = socket.socketpair()
    with ours, theirs:
        assert prompt_with(os.dup(theirs.fileno())) == "Sum up"
        assert "-a -" in capsys.readouterr().err
        ours.sendall(b"Notes")
        ours.shutdown(socket.SHUT_WR)
        assert prompt_with(os.dup(theirs.fileno())) == "Notes\n\nSum up"
