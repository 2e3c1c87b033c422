"""llama-server's `/tokenize` and `/detokenize`."""

from collections.abc import Iterator

from ..._limits import MOST_PROMPT_CHARACTERS
from ..._openai.responses import Json
from ..._text.tokenizer import collect
from ..._unicode import well_formed
from ..requests import Served, take_list, take_switch


def tokenize(fields: Json, served: Served) -> Json:
    """The content is a text, or a list of texts and token ids."""
    tokenizer, content = served.generator.model.encoder.tokenizer, fields.get("content", [])
    parts = content if isinstance(content, list) else [content]
    if not isinstance(content, str | list):
        raise ValueError("content must be a string, or a list of strings and token ids")
    if sum(len(part) if isinstance(part, str) else 1 for part in parts) > MOST_PROMPT_CHARACTERS:
        raise ValueError(f"content has over {MOST_PROMPT_CHARACTERS} characters; send less")
    is_framed = take_switch(fields, "add_special")
    control_tokens = take_switch(fields, "parse_special", default=True)

    def batches() -> Iterator[list[int]]:
        for index, part in enumerate(parts):
            if isinstance(part, str):
                framed = is_framed and index == 0
                yield tokenizer.tokenize(well_formed(part).encode(), framed, control_tokens)
            else:
                yield tokenizer.checked([part], "content")

    tokens = collect(batches())
    if not take_switch(fields, "with_pieces"):
        return {"tokens": tokens}
    piece = tokenizer.piece
    return {"tokens": [{"id": token, "piece": _text_or_bytes(piece(token))} for token in tokens]}


def detokenize(fields: Json, served: Served) -> Json:
    tokenizer = served.generator.model.encoder.tokenizer
    tokens = tokenizer.checked(take_list(fields, "tokens"), "tokens")
    return {"content": b"".join(map(tokenizer.piece, tokens)).decode(errors="replace")}


def _text_or_bytes(piece: bytes) -> str | list[int]:
    try:
        return piece.decode()
    except UnicodeDecodeError:
        return list(piece)
