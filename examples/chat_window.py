"""A small chat window with a Stop button.

pip install PySide6-Essentials
python examples/chat_window.py [MODEL [DRAFT]]
"""

import sys
from concurrent.futures import CancelledError, ThreadPoolExecutor

from PySide6 import QtWidgets
from PySide6.QtCore import Signal
from PySide6.QtGui import QCloseEvent, QFont, QTextCharFormat, QTextCursor

import ssd_local


class ChatWindow(QtWidgets.QWidget):
    """The engine works on another thread, which reaches the widgets only through signals."""

    progressed = Signal(object)
    wrote = Signal(str)
    finished = Signal(str)

    def __init__(self, *models: str) -> None:
        super().__init__()
        self.engine: ssd_local.Engine | None = None
        self.stream: ssd_local.Stream | None = None
        self.messages: list[dict[str, str]] = []
        self.worker = ThreadPoolExecutor(1)
        self.closing = False

        self.transcript = QtWidgets.QPlainTextEdit(readOnly=True)
        self.entry = QtWidgets.QLineEdit(placeholderText="Ask something, and press Enter")
        self.stop = QtWidgets.QPushButton("Stop")
        self.bar = QtWidgets.QProgressBar()
        layout = QtWidgets.QGridLayout(self)
        layout.addWidget(self.transcript, 0, 0, 1, 2)
        layout.addWidget(self.entry, 1, 0)
        layout.addWidget(self.stop, 1, 1)
        layout.addWidget(self.bar, 2, 0, 1, 2)
        self.setWindowTitle("ssd-local")
        self.resize(640, 480)

        self.entry.returnPressed.connect(self.ask)
        self.stop.clicked.connect(self.cancel)
        self.progressed.connect(self.show_progress)
        self.wrote.connect(self.write)
        self.finished.connect(self.become_ready)
        self.entry.setEnabled(False)
        self.stop.setEnabled(False)
        self.worker.submit(self.load, models)

    def load(self, models: tuple[str, ...]) -> None:
        try:
            self.engine = ssd_local.Engine(*models, on_progress=self.report_loading)
            self.finished.emit("Ready")
        except ssd_local.Error as error:
            self.wrote.emit(str(error))
            self.finished.emit("No model")

    def report_loading(self, progress: ssd_local.Progress) -> None:
        if self.closing:
            raise CancelledError  # which ends the loading
        self.progressed.emit(progress)

    def ask(self) -> None:
        if self.engine is None or not (text := self.entry.text().strip()):
            return
        question = [*self.messages, {"role": "user", "content": text}]
        try:
            self.stream = self.engine.stream(question, on_progress=self.progressed.emit)
        except (ssd_local.Error, ValueError) as error:
            self.write(f"{error}\n\n")
            return
        self.write(f"{text}\n", QFont.Weight.Bold)
        self.entry.clear()
        self.entry.setEnabled(False)
        self.stop.setEnabled(True)
        self.worker.submit(self.read, self.stream, question)

    def read(self, stream: ssd_local.Stream, question: list[dict[str, str]]) -> None:
        try:
            for chunk in stream:
                self.wrote.emit(chunk.text)
        except ssd_local.Error as error:
            self.wrote.emit(f"\n{error}")
        self.wrote.emit("\n\n")
        if (result := stream.result) is None:
            self.finished.emit("Failed")
            return
        self.messages = [*question, {"role": "assistant", "content": result.text}]
        ending = "Stopped" if result.finish_reason == "cancelled" else "Done"
        self.finished.emit(f"{ending}: {result.stats.tokens_per_second:.0f} tokens a second")

    def cancel(self) -> None:
        if self.stream is not None:
            self.stream.cancel()

    def write(self, text: str, weight: QFont.Weight = QFont.Weight.Normal) -> None:
        style = QTextCharFormat()
        style.setFontWeight(weight)
        self.transcript.moveCursor(QTextCursor.MoveOperation.End)
        self.transcript.textCursor().insertText(text, style)
        self.transcript.ensureCursorVisible()

    def show_progress(self, progress: ssd_local.Progress) -> None:
        self.bar.setFormat(f"{progress.stage} {progress.name} %p%")
        self.bar.setValue(100 * progress.done // progress.total)

    def become_ready(self, status: str) -> None:
        self.bar.setFormat(status)
        self.bar.setValue(0)
        self.stop.setEnabled(False)
        self.entry.setEnabled(self.engine is not None)
        self.entry.setFocus()

    def closeEvent(self, event: QCloseEvent) -> None:
        self.closing = True
        self.cancel()
        self.worker.shutdown()
        if self.engine is not None:
            self.engine.close()
        event.accept()


if __name__ == "__main__":
    application = QtWidgets.QApplication([])
    window = ChatWindow(*sys.argv[1:3])
    window.show()
    sys.exit(application.exec())
