"""A Python string may hold lone surrogates, which UTF-8 cannot."""


def well_formed(text: str) -> str:
    """Puts U+FFFD for each lone surrogate, such as JavaScript leaves when it cuts an emoji."""
    if text.isascii():
        return text
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def to_utf8(text: str, what: str) -> bytes:
    try:
        return text.encode()
    except UnicodeEncodeError as error:
        raise ValueError(
            f"{what} holds {text[error.start]!r}, which is not a character; "
            "it was probably decoded with the wrong encoding"
        ) from None
