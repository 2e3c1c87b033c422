"""OpenAI's `/v1/chat/completions` and `/v1/completions`."""

import codecs
from collections.abc import Iterator, Sequence
from dataclasses import asdict

from ..._openai.arguments import chat_logprobs, check_text_completion, plain_messages
from ..._openai.responses import ChatResponse, Json, ResponseBuilder, TextResponse, usage
from ..._options import FOR_MESSAGES
from ..._options.kinds import Positive, checked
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

_USUAL_COMPLETION_TOKENS = 16  # This is OpenAI's default.


def parse_chat(fields: Json, served: Served) -> CompletionRequest:
    logprobs = chat_logprobs(fields.pop("logprobs", None), fields.pop("top_logprobs", None))
    options = {"logprobs": logprobs}
    if "max_completion_tokens" in fields:
        options["max_tokens"] = fields.pop("max_completion_tokens")
    n = _take_n(fields, 1, served)
    writer = _Choices([ChatResponse(served.model) for _ in range(n)], n, fields)
    messages = plain_messages(fields.pop("messages", None))
    return chat_request(messages, options, fields, served, writer, n)


def parse_completion(fields: Json, served: Served) -> CompletionRequest:
    defaults = {name: value for name, value in served.defaults.items() if name not in FOR_MESSAGES}
    defaults.setdefault("max_tokens", _USUAL_COMPLETION_TOKENS)
    given = fields.pop("prompt", None)
    prompts = given if isinstance(given, list) and not _is_prompt(given) else [given]
    if not prompts or not all(map(_is_prompt, prompts)):
        raise ValueError("prompt must be a string, a list of token ids, or a list of either")
    n = _take_n(fields, len(prompts), served)
    echo = take_switch(fields, "echo")
    for prompt in prompts:
        check_text_completion(echo, prompt, fields)
    fields.setdefault("reasoning", "inline")
    responses = [TextResponse(served.model, prompt, echo) for prompt in prompts for _ in range(n)]
    writer = _Choices(responses, n, fields)
    return completion_request(prompts, fields, served._replace(defaults=defaults), writer, n)


def _is_prompt(given: object) -> bool:
    is_ids = isinstance(given, list) and bool(given) and all(type(each) is int for each in given)
    return is_ids or isinstance(given, str)


def _take_n(fields: Json, prompts: int, served: Served) -> int:
    n: int = checked("n", fields.pop("n", 1), Positive)
    if fields.get("best_of") == n:
        del fields["best_of"]
    if n * prompts > served.places:
        raise ValueError(
            f"this asks for {n * prompts} choices, and the server has places for {served.places}; "
            "ask for fewer, or raise --max-queue"
        )
    return n


class _Choices(Writer):
    def __init__(self, responses: Sequence[ResponseBuilder], n: int, fields: Json) -> None:
        """There is a response for each choice, and `n` choices in a row share a prompt."""
        self._responses = responses
        self._n = n
        stream_options = take_object(fields, "stream_options")
        self._wants_usage = take_switch(stream_options, "include_usage")
        self._wants_speculation = take_switch(stream_options, "include_speculation")
        self._decoder = codecs.getincrementaldecoder("utf-8")(errors="replace")
        self._results: list[Result] = []  # These choices have been sent.
        for index, response in enumerate(responses):
            response.join(responses[0], index)

    def whole(self, results: Sequence[Result]) -> Json:
        answers = [
            each.whole(result) for each, result in zip(self._responses, results, strict=True)
        ]
        choices = [answer["choices"][0] for answer in answers]
        for message in filter(None, (choice.get("message") for choice in choices)):
            message["refusal"] = None  # OpenAI's shape has it, and llama-cpp-python's does not
        answer = answers[0] | {"choices": choices, "usage": self._usage(results)}
        return with_statistics(answer, results[0])

    def opening(self, prompt_tokens: int) -> Iterator[str]:
        self._decoder.reset()
        return map(self._event, self._response.opening())

    def events(self, chunk: Chunk) -> Iterator[str]:
        body = self._response.event(chunk)
        if self._wants_speculation and chunk.tally:
            pairs = zip(map(self._decoder.decode, chunk.pieces), chunk.origins, strict=True)
            tokens = [{"text": text, "origin": origin} for text, origin in pairs]
            speculation = {"tokens": tokens, **asdict(chunk.tally)}
            body = (body or self._response.empty_event()) | {"speculation": speculation}
        if body:
            yield self._event(body)

    def closing(self, result: Result) -> Iterator[str]:
        last = self._response.closing(result)
        yield self._event(with_statistics(last, result))
        self._results.append(result)
        if len(self._results) < len(self._responses):
            return
        if self._wants_usage:
            totals = last | {"choices": [], "usage": self._usage(self._results)}
            yield self._event(with_statistics(totals, self._results[0]))
        yield "data: [DONE]\n\n"

    def failure(self, refusal: RefusalError) -> Iterator[str]:
        yield event(refusal.for_openai())

    @property
    def _response(self) -> ResponseBuilder:
        return self._responses[len(self._results)]

    def _event(self, body: Json) -> str:
        return event({"usage": None} | body if self._wants_usage else body)

    def _usage(self, results: Sequence[Result]) -> Json:
        prompts = [result.stats for result in results[:: self._n]]
        read = sum(stats.prompt_tokens for stats in prompts)
        cached = sum(stats.cached_prompt_tokens for stats in prompts)
        written = sum(result.stats.generated_tokens for result in results)
        return usage(read, written) | {"prompt_tokens_details": {"cached_tokens": cached}}
