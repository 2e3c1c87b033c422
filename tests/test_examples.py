import os
import runpy
import shutil
import subprocess
import sys
import time
from pathlib import Path

import pytest

import ssd_local

EXAMPLES = Path(__file__).parents[1] / "examples"


def test_the_window_answers_stops_and_goes_on(long_target, tiny_draft, monkeypatch):
    monkeypatch.setenv("QT_QPA_PLATFORM", "offscreen")
    if not os.environ.get("SSD_TEST_NEEDS_QT"):
        pytest.importorskip("PySide6.QtWidgets", exc_type=ImportError)  # it needs system libraries
    from PySide6.QtCore import Qt
    from PySide6.QtTest import QTest
    from PySide6.QtWidgets import QApplication

    def wait_for(condition):
        deadline = time.monotonic() + 60
        while not condition():
            assert time.monotonic() < deadline
            application.processEvents()

    def ask(text):
        QTest.keyClicks(window.entry, text)
        QTest.keyClick(window.entry, Qt.Key.Key_Return)
        length = len(window.transcript.toPlainText())
        wait_for(lambda: len(window.transcript.toPlainText()) > length)

    application = QApplication.instance() or QApplication([])
    chat_window = runpy.run_path(EXAMPLES / "chat_window.py")["ChatWindow"]
    window = chat_window(str(long_target), str(tiny_draft))
    window.show()
    wait_for(window.entry.isEnabled)
    ask("<b>Hello</b>")
    QTest.mouseClick(window.stop, Qt.MouseButton.LeftButton)
    wait_for(window.entry.isEnabled)
    assert window.bar.format().startswith("Stopped")
    assert window.transcript.toPlainText().startswith("<b>Hello</b>\n")
    assert [message["role"] for message in window.messages] == ["user", "assistant"]

    ask("More")
    window.close()
    assert window.stream.result.finish_reason == "cancelled"


@pytest.mark.slow
def test_a_frozen_program_runs_away_from_the_environment(tiny_target, tiny_draft, tmp_path):
    (tmp_path / "program.py").write_text("""
import sys
from pathlib import Path
from ssd_local import Engine, ModelError

with Engine(*sys.argv[1:], mode="ssd") as engine:
    question = [{"role": "user", "content": "Hello"}]
    print(engine.generate(question, json_schema={"const": "frozen"}).text.strip())
    if sys.platform == "linux":
        print(Path("/proc/self/maps").read_text())
try:
    Engine("no pair")
except ModelError as error:
    print(error)
""")
    # An editable install is not on the path.
    source = Path(ssd_local.__file__).parents[1]
    options = ["--additional-hooks-dir", EXAMPLES / "pyinstaller", "--paths", source]
    options += ["--exclude-module", "matplotlib"]  # which tqdm mentions, and which brings in Qt
    command = [sys.executable, "-m", "PyInstaller", "--log-level=WARN", *options, "program.py"]
    subprocess.run(command, cwd=tmp_path, check=True)
    moved = shutil.move(tmp_path / "dist" / "program", tmp_path / "un autre côté")

    done = subprocess.run(
        [Path(moved) / "program", tiny_target, tiny_draft],
        env={"HOME": str(tmp_path), "LANG": "C.UTF-8"},
        cwd=moved,
        capture_output=True,
        text=True,
    )
    assert (done.returncode, done.stderr) == (0, "")
    assert done.stdout.startswith('"frozen"\n')
    assert "smollm2" in done.stdout
    assert "site-packages" not in done.stdout
    assert str(source) not in done.stdout


@pytest.mark.usefixtures("real_embedder", "real_reranker")
def test_the_notes_example_quotes_the_right_note(tmp_path, long_target, capsys):
    (tmp_path / "sea.md").write_text("The ferry is blue.\n\nHigh tide comes at 6:40.")
    (tmp_path / "home.txt").write_text("\n\n".join(f"Buy {n} eggs." for n in range(30)))
    example = EXAMPLES / "ask_notes.py"
    runpy.run_path(example)["main"](tmp_path, "When is high water?", long_target)
    assert capsys.readouterr().out.startswith("sea.md: High tide comes at 6:40.")
    assert len(example.read_text().splitlines()) < 60
