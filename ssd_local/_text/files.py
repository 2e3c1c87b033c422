"""Text as people really save it."""

import codecs
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from .._errors import PromptError
from .._limits import MOST_FILE_BYTES

# UTF-32's little-endian mark begins with UTF-16's.
_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)


def read_text(path: Path) -> str:
    try:
        with path.open("rb") as file:
            return read_stream(file, str(path))
    except OSError as error:
        raise PromptError(f"{path} cannot be read: {error.strerror}. Check the path.") from error


def read_stream(stream: BinaryIO, source: str) -> str:
    return decode_text(stream.read(MOST_FILE_BYTES + 1), source)


def decode_lines(stream: BinaryIO, source: str) -> Iterator[str]:
    """Each as soon as it has come, unless they are in UTF-16 or UTF-32."""
    for number, line in enumerate(iter(lambda: stream.readline(MOST_FILE_BYTES + 1), b""), 1):
        if number == 1 and line.startswith(tuple(mark for mark, _ in _MARKS)):
            line += stream.read(MOST_FILE_BYTES)
        yield from decode_text(line, source, number).removesuffix("\n").split("\n")


def decode_text(data: bytes, source: str, first_line: int = 1) -> str:
    """Takes UTF-8, or what a byte order mark announces. Every line ending becomes `\\n`."""
    if len(data) > MOST_FILE_BYTES:
        raise PromptError(f"{source} holds over {MOST_FILE_BYTES >> 20} MiB. Give a shorter text.")
    encoding = next((name for mark, name in _MARKS if data.startswith(mark)), "utf-8-sig")
    # NUL bytes are checked first, because they point to the cause better than a decoding error.
    if "\0" in data.decode(encoding, errors="replace"):
        raise PromptError(
            f"{source} is binary, or UTF-16 without a byte order mark. Save it as UTF-8 text."
        )
    try:
        text = data.decode(encoding)
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + first_line
        guess = " (it may be Windows-1252)" if encoding == "utf-8-sig" else ""
        raise PromptError(
            f"{source} is not valid {encoding.removesuffix('-sig').upper()} at line {line}{guess}. "
            "Save it as UTF-8."
        ) from None
    return text.replace("\r\n", "\n").replace("\r", "\n")
