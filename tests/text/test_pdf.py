"""PDFs that matplotlib has written, as attachments."""

import pytest
from matplotlib import rc_context
from matplotlib.backends.backend_pdf import PdfPages
from matplotlib.figure import Figure

from ssd_local import PromptError
from ssd_local._text.attachments import attachment

from support.command import in_process


def write_pdf(path, *pages):
    with rc_context({"pdf.fonttype": 42}), PdfPages(path) as document:
        for text in pages:
            figure = Figure()
            figure.text(0.1, 0.5, text)
            document.savefig(figure)
    return path


def test_its_pages_are_read_in_order(tmp_path):
    first, last = "Café à six\nlow: Прилив", "Ferry at 7 €"
    path = write_pdf(tmp_path / "marées.pdf", first, "", last)
    assert attachment(path) == f"marées.pdf:\n{first}\n\n{last}"


def test_a_scan_or_a_damaged_one_is_explained(tmp_path):
    with pytest.raises(PromptError, match="no text, perhaps a scan"):
        attachment(path := write_pdf(tmp_path / "a.pdf", ""))
    path.write_bytes(path.read_bytes()[:300])
    with pytest.raises(PromptError, match="damaged or needs a password"):
        attachment(path)


def test_a_pipe_gives_what_its_text_would(tmp_path, tiny_target):
    data = write_pdf(tmp_path / "a.pdf", "High water at six").read_bytes()
    arguments = "run", "-m", tiny_target, "-n", 20, "--seed", 1, "When?"
    replies = [
        in_process(*arguments, stdin=each).stdout for each in (data, "High water at six", "x")
    ]
    assert replies[0] == replies[1] != replies[2]
