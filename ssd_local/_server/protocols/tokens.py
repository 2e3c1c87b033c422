"""llama-server's `/tokenize` and `/detokenize`."""

from ..._openai.responses import Json
from ..._options.checks import to_utf8
from ..requests import Served, take_list, take_switch


def tokenize(fields: Json, served: Served) -> Json:
    if not isinstance(content := fields.get("content", ""), str):
        raise ValueError("content must be a string")
    tokens = served.tokenizer.tokenize(
        to_utf8(content, "content"),
        framed=take_switch(fields, "add_special"),
        control_tokens=take_switch(fields, "parse_special", default=True),
    )
    if not take_switch(fields, "with_pieces"):
        return {"tokens": tokens}
    piece = served.tokenizer.piece
    return {"tokens": [{"id": token, "piece": _text_or_bytes(piece(token))} for token in tokens]}


def detokenize(fields: Json, served: Served) -> Json:
    tokens = served.tokenizer.checked(take_list(fields, "tokens"), "tokens")
    return {"content": b"".join(map(served.tokenizer.piece, tokens)).decode(errors="replace")}


def _text_or_bytes(piece: bytes) -> str | list[int]:
    try:
        return piece.decode()
    except UnicodeDecodeError:
        return list(piece)
