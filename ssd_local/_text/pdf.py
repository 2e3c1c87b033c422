"""The text of a PDF, by PDFium."""

import threading

from .._deadline import check_cancellation
from .._errors import PromptError
from .._limits import MOST_PROMPT_CHARACTERS

_JOINED_HYPHEN = "\ufffe"  # PDFium puts this where a word was broken across two lines.
_ONE_AT_A_TIME = threading.Lock()  # PDFium is not safe for threads.


def is_pdf(data: bytes) -> bool:
    return data.startswith(b"%PDF-")


def text_of_pdf(data: bytes, source: str) -> str:
    import pypdfium2

    pages: list[str] = []
    length = 0
    try:
        with _ONE_AT_A_TIME, pypdfium2.PdfDocument(data) as document:
            for page in document:
                pages.append(page.get_textpage().get_text_range().replace(_JOINED_HYPHEN, "-"))
                page.close()
                check_cancellation()
                if (length := length + len(pages[-1])) > MOST_PROMPT_CHARACTERS:
                    raise PromptError(
                        f"{source} has over {MOST_PROMPT_CHARACTERS:,} characters. Attach a part."
                    )
    except pypdfium2.PdfiumError as error:
        raise PromptError(
            f"{source} is a PDF that is damaged or needs a password ({str(error).rstrip('.')}). "
            "Save it again without one."
        ) from error
    if not (text := "\n\n".join(filter(None, map(str.strip, pages)))):
        raise PromptError(f"{source} is a PDF with no text, perhaps a scan. Run OCR on it first.")
    return text.replace("\r\n", "\n")
