"""Text as people really save it."""

import codecs
import logging
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO

from .._content import Piece
from .._errors import PromptError
from .._limits import MOST_FILE_BYTES
from .pdf import is_pdf, text_of_pdf

if TYPE_CHECKING:
    from chardet import DetectionDict

_EXACT = ("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32")
_GUESSED = (
    *(f"cp{number}" for number in (874, 932, 949, *range(1250, 1258))),
    *("koi8-r", "euc_jis_2004", "gb18030", "big5"),
)
_OFFICE = "application/vnd.openxmlformats-officedocument"
_FORMATS = {
    "application/pdf": "a PDF",
    f"{_OFFICE}.wordprocessingml.document": "a Word document (.docx)",
    f"{_OFFICE}.spreadsheetml.sheet": "an Excel workbook (.xlsx)",
    f"{_OFFICE}.presentationml.presentation": "a PowerPoint presentation (.pptx)",
}
_REMEDY = "Save it as UTF-8 text."

logger = logging.getLogger("ssd_local")


def read_text(path: Path) -> str:
    return decode_text(read_bytes(path), str(path))


def read_document(path: Path) -> Piece:
    """It may be a PDF or a picture too."""
    return document_in(read_bytes(path), str(path))


def document_in(data: bytes, source: str) -> Piece:
    from .pictures import picture_in  # Pillow is slow to import.

    if is_pdf(data) and len(data) <= MOST_FILE_BYTES:
        return text_of_pdf(data, source)
    return picture_in(data, source) or decode_text(data, source)


def read_bytes(path: Path, most: int = MOST_FILE_BYTES) -> bytes:
    """Stops one byte past the limit, which `decode_text` then reports."""
    try:
        with path.open("rb") as file:
            return file.read(most + 1)
    except OSError as error:
        raise PromptError(f"{path} cannot be read: {error.strerror}. Check the path.") from error


def read_stream(stream: BinaryIO, source: str) -> Piece:
    """It may be a PDF or a picture too."""
    return document_in(stream.read(MOST_FILE_BYTES + 1), source)


def decode_lines(stream: BinaryIO, source: str) -> Iterator[str]:
    """Each as soon as it has come, unless they are in UTF-16 or UTF-32."""
    while line := stream.readline(MOST_FILE_BYTES + 1):
        if b"\0" in line or line.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
            line += stream.read(MOST_FILE_BYTES)
        yield from decode_text(line, source).removesuffix("\n").split("\n")


def decode_text(data: bytes, source: str) -> str:
    """Every line ending becomes `\\n`."""
    import chardet  # which is slow to import

    if len(data) > MOST_FILE_BYTES:
        raise PromptError(f"{source} holds over {MOST_FILE_BYTES >> 20} MiB. Give a shorter text.")
    guesses = chardet.detect_all(
        data, ignore_threshold=True, max_bytes=MOST_FILE_BYTES, include_encodings=_EXACT + _GUESSED
    )
    found = max(guesses, key=_likelihood)
    kind, encoding = found["mime_type"] or "", found["encoding"] or "utf-8"
    # A log with colours counts as an octet stream, and is text all the same.
    if not found["encoding"] and kind != "application/octet-stream":
        raise PromptError(f"{source} is {_FORMATS.get(kind, kind)}, not text. Export it as text.")
    try:
        text = data.decode(encoding)
    except UnicodeDecodeError as error:
        raise PromptError(
            f"{source} is binary, or in an unknown encoding (at byte {error.start}). {_REMEDY}"
        ) from None
    if "\0" in text:
        raise PromptError(f"{source} is binary, or UTF-16 without a byte order mark. {_REMEDY}")
    if codecs.lookup(encoding).name in _GUESSED:
        logger.warning("%s is read as %s. If that is wrong, save it as UTF-8.", source, encoding)
    return text.replace("\r\n", "\n").replace("\r", "\n")


def _likelihood(guess: "DetectionDict") -> float:
    """A few accents fit many code pages about as well, and Windows-1252 is by far the commonest."""
    confidence = guess["confidence"]
    return 2 * confidence + 0.02 if guess["encoding"] == "Windows-1252" else confidence
