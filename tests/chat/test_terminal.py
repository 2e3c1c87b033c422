"""The chat on a pseudo-terminal, seen through a terminal emulator."""

import io
import json
import os
import re
import time
from contextlib import contextmanager, suppress

import pexpect
import pyte
import pytest
from gguf import GGMLQuantizationType as Type

from support import tiny
from support.command import COMMAND, allow_interrupts


class Terminal:
    def __init__(self, child):
        self.child = child
        self.screen = pyte.Screen(100, 60)
        self.screen.write_process_input = child.send
        self._stream = pyte.ByteStream(self.screen)

    @property
    def text(self):
        return "\n".join(line.rstrip() for line in self.screen.display).rstrip()

    def wait(self, condition):
        deadline = time.monotonic() + 60
        while not condition():
            assert time.monotonic() < deadline, self.text
            with suppress(pexpect.TIMEOUT):
                self._stream.feed(self.child.read_nonblocking(65536, 0.1))

    def type(self, keys, expected):
        """Waits for that text, once more than before, and then for the prompt."""
        before = self.text.count(expected)
        self.child.send(keys)
        self.wait(lambda: self.text.count(expected) > before and self.text.endswith("\n>"))

    def style_of(self, text):
        row = next(row for row, line in enumerate(self.screen.display) if text in line)
        return self.screen.buffer[row][self.screen.display[row].index(text)]


@contextmanager
def chatting(home, *arguments, **env):
    plain = {name: value for name, value in os.environ.items() if "COLOR" not in name}
    child = pexpect.spawn(
        COMMAND[0],
        [*COMMAND[1:], "chat", *map(str, arguments)],
        env=plain | {"TERM": "xterm", "PYTHONUTF8": "1", "SSD_LOCAL_HOME": str(home), **env},
        cwd=home,
        dimensions=(60, 100),
        preexec_fn=allow_interrupts,
    )
    child.delaybeforesend = None
    with child:
        terminal = Terminal(child)
        terminal.type("", "/help")
        yield terminal
        child.sendeof()
        child.expect(pexpect.EOF)
        assert child.wait() == 0


def saved(terminal, path):
    terminal.type(f"/save! {path}\r", "Saved")
    return [message["content"] for message in json.loads(path.read_text())["messages"]]


def test_typing_pasting_history_and_ctrl_c(long_target, tmp_path):
    (tmp_path / "dots.gbnf").write_text('root ::= "."+')
    flags = ["-m", long_target, "-c", 100_000, "--grammar", "dots.gbnf", "-n", 3]
    with chatting(tmp_path, *flags) as terminal:
        terminal.type("one\x1b\rtwo\\\rthree\r", "3 tokens")
        terminal.type("\x1b[200~pasted\r\nlines\x1b[201~\r", "3 tokens")
        terminal.type("never sent\x03", "never sent")
        terminal.type("/set max_tokens default\r", "\nmax_tokens default")

        terminal.child.send("endless\r")
        terminal.wait(lambda: "." * 20 in terminal.text)
        terminal.type("\x03", "stopped")
        *said, stopped = saved(terminal, tmp_path / "chat.json")
        assert said == ["one\ntwo\nthree", "...", "pasted\nlines", "...", "endless"]
        assert set(stopped) == {"."}

    with chatting(tmp_path, *flags) as terminal:
        terminal.child.send("\x1b[A\x1b[A")
        terminal.wait(lambda: "> endless" in terminal.text)
        terminal.type("\r", "3 tokens")


@pytest.mark.parametrize("no_color", ["", "1"])
def test_origins_are_told_apart_with_and_without_colour(tiny_target, tmp_path, no_color):
    flags = ["-m", tiny_target, "-d", tiny_target, "--mode", "sd", "-n", 40, "--lookup", "off"]
    with chatting(tmp_path, *flags, "--origins", "--no-history", NO_COLOR=no_color) as terminal:
        terminal.type('/set logit_bias {"64": 100}\r', "\nlogit_bias")
        terminal.type("Hello\r", "% accepted")
        legend = ["prepared", "just-in-time", "lookup  target"]
        styles = [terminal.style_of(text)._replace(data="") for text in legend]
        row = terminal.screen.display.index("@" * 40 + " " * 60)
        reply = [terminal.screen.buffer[row][at]._replace(data="") for at in range(40)]

    plain = terminal.screen.default_char._replace(data="")
    assert len({plain, *styles}) == 4
    assert (reply[0], set(reply)) == (plain, {plain, styles[1]})
    assert ({style.fg for style in styles} == {"default"}) == bool(no_color)
    assert not (tmp_path / "chat").exists()


def test_thinking_is_dimmed_and_saved_apart(tiny_target, templates, tmp_path):
    (tmp_path / "r1.jinja").write_text(
        templates["deepseek-ai-DeepSeek-R1-Distill-Llama-8B"], "utf-8"
    )
    flags = ["-m", tiny_target, "--chat-template", "r1.jinja", "-n", 4]
    with chatting(tmp_path, *flags) as terminal:
        terminal.type('/set logit_bias {"122":1000}\r', "logit_bias")
        terminal.child.logfile_read = written = io.BytesIO()
        terminal.type("Hi\r", "4 tokens")
        assert b"\x1b[2mz" in written.getvalue()
        terminal.type("/think off\r", "think False")
        terminal.type("Again\r", "4 tokens")
        assert saved(terminal, tmp_path / "chat.json") == ["Hi", "", "Again", "zzzz"]
    assert (
        json.loads((tmp_path / "chat.json").read_text())["messages"][1]["reasoning_content"]
        == "zzzz"
    )


def test_an_attachment_is_read_while_the_user_types(tmp_path):
    model = tiny.write_model(tmp_path / "model.gguf", kind=Type.F32, trained_context=4096)
    (tmp_path / "notes.txt").write_text("The tide turns at six. " * 50)
    cache = tmp_path / "cache"
    with chatting(tmp_path, "-m", model, "-a", "notes.txt", "-n", 3, "--cache-dir", cache) as chat:
        chat.wait(lambda: len([*cache.rglob("*.cells")]) >= 5)
        chat.type("When?\r", "read ")
        read, total = map(int, re.findall(r"read (\d+) of (\d+)", chat.text)[0])
    assert read < 20 < 1000 < total


def test_ctrl_c_gives_up_another_model_and_keeps_the_chat(tiny_target, hub, tmp_path):
    (tmp_path / "repository").mkdir()
    tiny.write_model(tmp_path / "repository" / "other-Q4_K_M.gguf")
    hub.publish("acme/other-GGUF", tmp_path / "repository")
    hub.stall = True
    with chatting(tmp_path, "-m", tiny_target, "-n", 3, **hub.env) as terminal:
        terminal.type("Hi\r", "3 tokens")
        terminal.child.send("/model acme/other-GGUF\r")
        terminal.wait(hub.stalled.is_set)
        terminal.type("\x03", "the model is as it was")
        terminal.type("/model\r", tiny_target.name)
        terminal.type("Again\r", "3 tokens")
        assert saved(terminal, tmp_path / "chat.json")[::2] == ["Hi", "Again"]
