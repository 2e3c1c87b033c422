"""Text as people really save it."""

import codecs
from pathlib import Path

from ._errors import PromptError

# UTF-32's little-endian mark begins with UTF-16's.
_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)


def read_text(path: Path) -> str:
    try:
        return decode_text(path.read_bytes(), str(path))
    except OSError as error:
        raise PromptError(f"{path} cannot be read: {error.strerror}. Check the path.") from error


def decode_text(data: bytes, source: str) -> str:
    """Takes UTF-8, or what a byte order mark announces. Every line ending becomes `\\n`."""
    encoding = next((name for mark, name in _MARKS if data.startswith(mark)), "utf-8-sig")
    try:
        text = data.decode(encoding)
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        guess = " (it may be Windows-1252)" if encoding == "utf-8-sig" else ""
        raise PromptError(
            f"{source} is not valid {encoding.removesuffix('-sig').upper()} at line {line}{guess}. "
            "Save it as UTF-8."
        ) from None
    if "\0" in text:
        raise PromptError(
            f"{source} is binary, or UTF-16 without a byte order mark. Save it as UTF-8 text."
        )
    return text.replace("\r\n", "\n").replace("\r", "\n")
