"""OpenAI's `/v1/chat/completions` and `/v1/completions`."""

from collections.abc import Iterator

from ..._openai.arguments import chat_logprobs, check_text_completion
from ..._openai.responses import ChatResponse, Json, ResponseBuilder, TextResponse
from ..._options import FOR_MESSAGES
from ..._result import Chunk, Result
from ..errors import RefusalError
from ..requests import (
    CompletionRequest,
    Served,
    chat_request,
    completion_request,
    take_object,
    take_switch,
)
from ..writers import Writer, event, with_statistics

_USUAL_COMPLETION_TOKENS = 16  # OpenAI's


def parse_chat(fields: Json, served: Served) -> CompletionRequest:
    fields["logprobs"] = chat_logprobs(fields.get("logprobs"), fields.pop("top_logprobs", None))
    if "max_completion_tokens" in fields:
        fields["max_tokens"] = fields.pop("max_completion_tokens")
    return chat_request(fields, served, _Choices(ChatResponse(served.model), fields))


def parse_completion(fields: Json, served: Served) -> CompletionRequest:
    defaults = {name: value for name, value in served.defaults.items() if name not in FOR_MESSAGES}
    prompt = fields.pop("prompt", None)
    if isinstance(prompt, list) and len(prompt) == 1 and isinstance(prompt[0], str | list):
        prompt = prompt[0]
    is_ids = isinstance(prompt, list) and prompt and all(type(each) is int for each in prompt)
    if not (isinstance(prompt, str) or is_ids):
        raise ValueError("prompt must be one string, or one list of token ids")
    echo = take_switch(fields, "echo")
    check_text_completion(echo, prompt, fields)
    fields.setdefault("reasoning", "inline")
    defaults.setdefault("max_tokens", _USUAL_COMPLETION_TOKENS)
    writer = _Choices(TextResponse(served.model, prompt, echo), fields)
    return completion_request(prompt, fields, defaults, writer)


class _Choices(Writer):
    def __init__(self, response: ResponseBuilder, fields: Json) -> None:
        self._response = response
        self._wants_usage = take_switch(take_object(fields, "stream_options"), "include_usage")

    def whole(self, result: Result) -> Json:
        answer = self._response.whole(result)
        if message := answer["choices"][0].get("message"):
            message["refusal"] = None  # OpenAI's shape has it, and llama-cpp-python's does not
        return _with_details(answer, result)

    def opening(self, prompt_tokens: int) -> Iterator[str]:
        return map(self._event, self._response.opening())

    def events(self, chunk: Chunk) -> Iterator[str]:
        if body := self._response.event(chunk):
            yield self._event(body)

    def closing(self, result: Result) -> Iterator[str]:
        yield self._event(_with_details(self._response.closing(result), result))
        if self._wants_usage:
            yield self._event(_with_details(self._response.usage(result), result))
        yield "data: [DONE]\n\n"

    def failure(self, refusal: RefusalError) -> Iterator[str]:
        yield event(refusal.for_openai())

    def _event(self, body: Json) -> str:
        return event({"usage": None} | body if self._wants_usage else body)


def _with_details(body: Json, result: Result) -> Json:
    if "usage" in body:
        cached = result.stats.cached_prompt_tokens
        body["usage"]["prompt_tokens_details"] = {"cached_tokens": cached}
    return with_statistics(body, result)
