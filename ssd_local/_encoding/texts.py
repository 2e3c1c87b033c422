"""From texts, and pairs of them, to the tokens that an encoder reads."""

import re
import unicodedata
from bisect import bisect_left
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import regex

from .._errors import PromptError, PromptTooLongError, quoted
from .._limits import MOST_PROMPT_CHARACTERS
from .._models.header import Header
from .._native import core
from .._text.tokenizer import Tokenizer, collect
from .._unicode import well_formed

Text = str | Sequence[int]
"""Token ids are read as they are, with nothing added."""

_ACCENTS = regex.compile(r"\p{Mn}+")
_PLACES = re.compile(r"\{(query|document)\}")


class EncoderInput(NamedTuple):
    tokens: list[int]
    second_part: int = 0
    """In a pair of texts the second begins here."""


def strips_accents(header: Header) -> bool:
    """If so we do it, because llama.cpp's way also drops most of each Korean syllable."""
    names = (f"tokenizer.ggml.normalizer.{name}" for name in ("strip_accents", "lowercase"))
    stated = [value for name in names for value in header.native.values(name)]
    return _is_wordpiece(header) and bool([*stated, True][0])


def _is_wordpiece(header: Header) -> bool:
    return header.text("tokenizer.ggml.model") == "bert"


class Texts:
    """An error speaks of a text by its `name`."""

    def __init__(self, header: Header, vocabulary: core.Vocabulary, context: int) -> None:
        self.tokenizer = tokenizer = Tokenizer(vocabulary)
        self._context = context
        self._strips_accents = strips_accents(header)
        sep = [] if vocabulary.sep is None else [vocabulary.sep]
        self._opening, self._ending = tokenizer.opening, tokenizer.ending
        self._between = self._ending + sep * vocabulary.adds_sep
        if _is_wordpiece(header):
            self._opening = [] if vocabulary.bos is None else [vocabulary.bos]
            self._ending = self._between = sep
        self._controls = {t.spelling: t.token for t in vocabulary.special_tokens() if t.is_control}
        self._template: list[str] = []
        if template := header.text("tokenizer.chat_template.rerank"):
            found = sorted(
                (c for c in self._controls if c and c in template), key=len, reverse=True
            )
            self._template = re.split(f"({'|'.join(map(re.escape, found)) or '(?!)'})", template)

    def singles(self, texts: Iterable[Text], name: str, truncate: bool) -> list[EncoderInput]:
        return [self.single(text, f"{name}[{at}]", truncate) for at, text in enumerate(texts)]

    def single(self, text: Text, name: str, truncate: bool) -> EncoderInput:
        if isinstance(text, str):
            opening, tokens, ending = self._opening, self.tokenize(text, name), self._ending
        elif isinstance(text, Sequence) and not isinstance(text, bytes | bytearray):
            opening, tokens, ending = [], self.tokenizer.checked(text, name), []
        else:
            raise ValueError(f"{name} must be a string or a list of token ids, not {quoted(text)}")
        room = self._room(len(tokens), len(opening) + len(ending), name, truncate)
        if not (whole := [*opening, *tokens[:room], *ending]):
            raise PromptError(f"{name} is empty, and this model adds no token. Leave it out.")
        return EncoderInput(whole)

    def pairs(self, query: str, documents: Iterable[str], truncate: bool) -> list[EncoderInput]:
        """The longer of the two is cut first. Under a template only the document is."""
        first, found = self.tokenize(query, "The query"), []
        for index, document in enumerate(documents):
            second = self.tokenize(document, f"documents[{index}]")
            name = f"documents[{index}] with the query"
            if self._template:
                found.append(EncoderInput(self._from_template(query, document, name, truncate)))
            else:
                found.append(self._joined(first, second, name, truncate))
        return found

    def _joined(
        self, first: list[int], second: list[int], name: str, truncate: bool
    ) -> EncoderInput:
        added = len(self._opening) + len(self._between) + len(self._ending)
        room = self._room(len(first) + len(second), added, name, truncate)
        first = first[: max(room // 2, room - len(second))]
        start = [*self._opening, *first, *self._between]
        return EncoderInput([*start, *second[: room - len(first)], *self._ending], len(start))

    def tokenize(self, text: str, name: str) -> list[int]:
        """Stops soon after the context is full. A control token's spelling stays text."""
        if not isinstance(text, str):
            raise ValueError(f"{name} must be a string, not {quoted(text)}")
        if len(text) > MOST_PROMPT_CHARACTERS:
            raise PromptError(f"{name} has over {MOST_PROMPT_CHARACTERS:,} characters. Split it.")
        return collect(self._batches(text, False), self._context)

    def all_tokens(self, text: str, framed: bool, control_tokens: bool) -> list[int]:
        tokens = collect(self._batches(text, control_tokens), None)
        return [*self._opening, *tokens, *self._ending] if framed else tokens

    def _batches(self, text: str, control_tokens: bool) -> Iterable[list[int]]:
        if self._strips_accents and not text.isascii():
            text = _ACCENTS.sub("", unicodedata.normalize("NFD", text))
        return self.tokenizer.batches(well_formed(text).encode(), control_tokens)

    def _from_template(self, query: str, document: str, name: str, truncate: bool) -> list[int]:
        def fill(length: int) -> list[int]:
            values, tokens = {"query": query, "document": document[:length]}, []
            for index, part in enumerate(self._template):
                text = _PLACES.sub(lambda place: values[place[1]], part)
                tokens += [self._controls[part]] if index % 2 else self.tokenize(text, name)
            return tokens

        def overflows(length: int) -> bool:
            return len(fill(length)) > self._context

        if len(tokens := fill(len(document))) <= self._context:
            return tokens
        if not truncate or overflows(0):
            raise self._too_long(name, "Shorten it" if truncate else None)
        return fill(bisect_left(range(len(document)), True, key=overflows) - 1)

    def _room(self, length: int, added: int, name: str, truncate: bool) -> int:
        if length + added > self._context and not (truncate and added < self._context):
            raise self._too_long(name, "Raise ctx_size (--ctx-size)" if truncate else None)
        return self._context - added

    def _too_long(self, name: str, remedy: str | None) -> PromptTooLongError:
        return PromptTooLongError(
            f"{name} is longer than the {self._context} tokens of the context. "
            f"{remedy or 'Split it, or set truncate (--truncate) to read only its start'}."
        )
