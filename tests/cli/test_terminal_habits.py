"""Attachments, help, hints, and what reaches a terminal."""

import json
import shutil

import pexpect
import pytest

from ssd_local import Engine, ModelError

from support import tiny
from support.command import COMMAND, in_process, python, succeed

CLEAR = "\x1b[2J"


def on_a_terminal(*arguments):
    with pexpect.spawn(COMMAND[0], [*COMMAND[1:], *map(str, arguments)], timeout=60) as child:
        return child.read().decode()


def test_attachments_go_before_the_prompt(tiny_target, tmp_path):
    def reply(*arguments, stdin=""):
        done = in_process(
            *arguments, "-m", tiny_target, "--seed", 1, "-n", 20, "--mode", "ar", stdin=stdin
        )
        assert done.exit_code == 0, done.stderr
        return done.stdout_bytes

    (notes := tmp_path / "notes.txt").write_bytes("é\r\n".encode("utf-16"))
    expected = reply("run", "notes.txt:\né\n\nSum up")
    assert reply("run", "-a", notes, "Sum up") == expected != reply("run", "Sum up")
    assert reply("run", "-a", notes, stdin="Sum up\n") == expected
    assert reply("run", "-a", notes, "-a", "-", "?", stdin="b") == reply(
        "run", "notes.txt:\né\n\nb\n\n?"
    )
    for flags, line in ((["-a", notes], ""), ([], f"/attach {notes}\n")):
        reply(
            "chat",
            "--no-history",
            *flags,
            stdin=f"{line}Sum up\nMore\n/save! {tmp_path}/chat.json\n",
        )
        messages = json.loads((tmp_path / "chat.json").read_text())["messages"]
        assert [each["content"] for each in messages[::2]] == ["notes.txt:\né\n\nSum up", "More"]
    assert "only once" in in_process("run", "-a", "-", "-f", "-").stderr
    assert "cannot be read" in in_process("run", "-a", tmp_path / "missing", "Hi").stderr


def test_a_terminal_is_shown_control_characters_and_a_pipe_gets_them(tiny_target, tmp_path):
    (grammar := tmp_path / "clear.gbnf").write_text(r'root ::= "a\x1b[2Jb"')
    flags = ["run", "Hi", "-m", tiny_target, "--grammar", grammar]
    assert succeed(*flags) == f"a{CLEAR}b\n"
    named = shutil.copy(tiny_target, tmp_path / f"{CLEAR}.gguf")
    for arguments in (flags, ["models", tmp_path], ["pull", named], ["pull", f"{named}x.gguf"]):
        shown = on_a_terminal(*arguments)
        assert (CLEAR in shown, "[2J" in shown) == (False, True)


def test_a_warning_gets_a_line_of_its_own(tiny_target, tmp_path):
    broken = tiny.write_model(tmp_path / "broken.gguf", norm=float("nan"))
    (grammar := tmp_path / "word.gbnf").write_text("root ::= [a-z]{9}")
    shown = on_a_terminal(
        "run", "Hi", "-m", tiny_target, "-d", broken, "--mode", "sd", "--grammar", grammar
    )
    assert shown.count("The draft failed") == shown.count("\nThe draft failed") == 1


def test_a_saved_chat_past_the_limit_of_a_prompt_goes_on(tiny_target, tmp_path):
    turn = [{"role": role, "content": "word " * 20} for role in ("user", "assistant")]
    huge = [{"role": "user", "content": "word " * 860_000}, turn[1]]
    (saved := tmp_path / "chat.json").write_text(json.dumps([*huge, *turn]))
    flags = ["-m", tiny_target, "--load", saved, "-n", 3, "--no-history"]
    done = in_process("chat", *flags, stdin="Hi\n")
    assert (done.exit_code, "no longer sees the first" in done.stderr) == (0, True)


def test_hints_name_the_real_cause(tiny_target, tmp_path):
    assert "the flag is --gpu-layers" in in_process("run", "-ngl", 99, "Hi").stderr
    assert in_process("run", "-m", tiny_target, "-n", 1, "-s", "-ngl", "--", "-md").exit_code == 0
    for flags, warnings in ((["-c", 4096], 1), (["-c", 512], 0), ([], 0)):
        said = in_process("run", "Hi", "-m", tiny_target, "-n", 1, *flags).stderr
        assert said.count("trained for no more") == warnings
    damaged = tiny.write_model(tmp_path / "a.gguf", header={"llama.context_length": None})
    with pytest.raises(ModelError, match=r"context_length.*Fetch the file again"):
        Engine(damaged)


def test_help_begins_with_the_everyday_flags():
    text = in_process("run", "--help").stdout
    marks = [
        "--model",
        "--max-tokens",
        "Sampling:",
        "--top-k",
        "Speculation",
        "--fan-out",
        "Example:",
    ]
    assert sorted(marks, key=text.index) == marks
    assert text.count("[PROMPT]") == 1


@pytest.mark.parametrize(
    ("words", "expected"),
    [
        ("ru", "plain,run"),
        ("run -m smo", "plain,smollm2"),
        ("run --mode ss", "plain,ssd"),
        ("rm ./", "file,./"),
    ],
)
def test_the_shell_completes(words, expected):
    env = {"COMP_WORDS": f"ssd-local {words}", "COMP_CWORD": str(len(words.split()))}
    program = "from ssd_local._cli import main; main(prog_name='ssd-local')"
    assert python(program, env=env | {"_SSD_LOCAL_COMPLETE": "bash_complete"}).stdout.split() == [
        expected
    ]
