"""Runs llama-cpp-python's own chat handlers, so that each `chat_format` gives its very prompt."""

from collections.abc import Callable, Mapping
from typing import Any

from ..._content import pictures_in
from ..._errors import quoted
from ..._native import llama_cpp
from ..._text.markers import Disguise
from ..._text.prompt import PromptEncoder

Handler = Callable[..., Any]

_formats = llama_cpp.llama_chat_format


def handler_for(chat_format: str | None, chat_handler: Handler | None) -> Handler | None:
    """`None` stands for the template in the model's file."""
    if isinstance(chat_handler, _formats.MTMDChatHandler):
        return None
    if isinstance(chat_handler, _formats.Llava15ChatHandler):
        raise ValueError(
            f"chat_handler={type(chat_handler).__name__} is not supported; leave it out, and give "
            "its clip_model_path as mmproj"
        )
    if chat_handler is not None or chat_format in (None, "chat_template.default"):
        return chat_handler
    try:
        handler: Handler = _formats.get_chat_completion_handler(chat_format)
    except _formats.LlamaChatCompletionHandlerNotFoundException as error:
        raise ValueError(f"chat_format: {error}") from None
    if str(chat_format).startswith("functionary"):  # These need a tokenizer from transformers.
        raise ValueError(f"chat_format={quoted(chat_format)} is not supported; leave it out")
    return handler


def handlers_options(chat_handler: Handler | None) -> dict[str, Any]:
    is_for_pictures = isinstance(chat_handler, _formats.MTMDChatHandler)
    return {"mmproj": vars(chat_handler)["clip_model_path"]} if is_for_pictures else {}


class HandledChat:
    """One call of a handler, which takes this object for its `Llama`.

    The handler gets messages whose control tokens are disguised, so that they stay text.
    """

    verbose = False

    def __init__(self, encoder: PromptEncoder, complete: Handler, arguments: Mapping[str, Any]):
        if any(pictures_in(message["content"]) for message in arguments["messages"]):
            raise ValueError("a chat_format or a chat_handler takes no pictures; leave it out")
        self._encoder = encoder
        self._complete = complete
        self._arguments = arguments
        self._disguise = Disguise(encoder.markers, arguments["messages"], arguments["tools"])

    def run(self, handler: Handler) -> Any:
        messages = self._disguise.hide(self._arguments["messages"])
        return handler(llama=self, **{**self._arguments, "messages": messages})

    def tokenize(self, text: bytes, add_bos: bool = True, special: bool = True) -> list[int]:
        tokenizer = self._encoder.tokenizer
        batches = self._encoder.markers.batches(text.decode(), self._disguise)
        tokens = [token for batch in batches for token in batch]
        return [*tokenizer.opening, *tokens, *tokenizer.ending] if add_bos else tokens

    def create_completion(self, prompt: str | list[int], **arguments: Any) -> Any:
        tokens = self.tokenize(prompt.encode()) if isinstance(prompt, str) else prompt
        return self._complete(tokens, **arguments)
