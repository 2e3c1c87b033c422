"""The options of one reply. Their meanings and defaults are llama.cpp's.

Every number or switch here reaches cpp/llama/sampling.h under its own name.
"""

import json
import math
from collections.abc import Iterable, Mapping
from itertools import islice
from typing import Annotated, Any

from msgspec import Meta

from .._errors import quoted
from .._limits import (
    MOST_BREAKER_CHARACTERS,
    MOST_BREAKERS,
    MOST_GRAMMAR_CHARACTERS,
    MOST_STOP_CHARACTERS,
    MOST_STOPS,
)
from .._unicode import well_formed
from .declaration import Flag, Options, Parser, option
from .kinds import Count, CountOrAll, Share

Strength = Annotated[float, Meta(ge=0, le=1e6)]
Penalty = Annotated[float, Meta(ge=-1e6, le=1e6)]


def _strings(most: int, longest: int) -> Parser:
    def parse(name: str, given: Any) -> tuple[str, ...]:
        several = isinstance(given, Iterable) and not isinstance(given, str | Mapping)
        strings = tuple(islice(given, most + 1)) if several else (given,)
        if len(strings) > most:
            raise ValueError(f"{name} takes at most {most} strings; give fewer")
        for each in strings:
            if not isinstance(each, str) or not each:
                raise ValueError(f"{name} takes strings that are not empty, not {quoted(each)}")
            if len(each) > longest:
                raise ValueError(
                    f"{name} takes strings of at most {longest} characters; shorten it"
                )
        return tuple(map(well_formed, strings))

    return Parser(parse, "a string or a list of strings")


def _biases(_: str, given: Any) -> tuple[tuple[int, float], ...]:
    try:
        # JSON has only strings for keys.
        biases = {
            int(str(token)): -math.inf if bias is False else float(bias)
            for token, bias in dict(given).items()
        }
    except (TypeError, ValueError, OverflowError):
        raise ValueError("logit_bias must map token ids to numbers, as in {15: -2.5}") from None
    for token, bias in biases.items():
        if token < 0 or not (abs(bias) <= 1e6 or bias == -math.inf):
            raise ValueError(
                f"logit_bias has {token}: {bias}; ids begin at 0, and a bias is from -1e6 to "
                "1e6, or minus infinity for a ban"
            )
    return tuple(biases.items())


def _schema(name: str, given: object) -> str:
    if isinstance(given, Mapping):
        try:
            given = json.dumps(dict(given), ensure_ascii=False)
        except (TypeError, ValueError, RecursionError) as error:
            raise ValueError(f"json_schema cannot be written as JSON: {error}") from None
    if not isinstance(given, str):
        raise ValueError(f"json_schema must be a dict or JSON text, not {quoted(given)}")
    return _constraint(name, given)


def _grammar(name: str, given: object) -> str:
    text = getattr(given, "_grammar", given)  # A `LlamaGrammar` keeps its text there.
    if not isinstance(text, str):
        raise ValueError(f"grammar must be GBNF text, not {quoted(text)}")
    return _constraint(name, text)


def _constraint(name: str, text: str) -> str:
    if len(text) > MOST_GRAMMAR_CHARACTERS:
        raise ValueError(f"{name} has over {MOST_GRAMMAR_CHARACTERS} characters; shorten it")
    return well_formed(text)


class Sampling(Options):
    max_tokens: Annotated[int, Meta(ge=1, le=2**63 - 1)] | None = option(
        None, "Most tokens in a reply.", "no limit", Flag("-n")
    )
    temperature: Strength = option(0.8, "Temperature; 0 is greedy.", flag=Flag(long="--temp"))
    top_k: Count = option(40, "Keep the k likeliest tokens; 0 keeps all.")
    top_p: Share = option(0.95, "Keep the likeliest tokens up to this total.")
    min_p: Share = option(0.05, "Drop tokens below this share of the likeliest.")
    typical_p: Share = option(1.0, "Keep the most typical tokens up to this total; 1 keeps all.")
    repeat_penalty: Annotated[float, Meta(ge=1e-6, le=1e6)] = option(
        1.0, "Penalizes recent tokens by this factor."
    )
    presence_penalty: Penalty = option(
        0.0, "Taken from the logit of each token that is in the reply."
    )
    frequency_penalty: Penalty = option(0.0, "The same, for each time that it occurs there.")
    seed: Annotated[int, Meta(ge=0)] | None = option(
        None, "The same seed gives the same reply.", "a fresh one"
    )
    stop: tuple[str, ...] = option(
        (),
        "End the reply before this text in the answer.",
        flag=Flag(repeats=True),
        parser=_strings(MOST_STOPS, MOST_STOP_CHARACTERS),
    )
    logit_bias: tuple[tuple[int, float], ...] = option(
        (),
        "Token ids, and what to add to their logits. Minus infinity, or false, bans one.",
        flag=None,
        parser=Parser(_biases, "a dict"),
    )
    logprobs: Annotated[int, Meta(ge=0, le=100)] | None = option(
        None,
        "Report each token's log-probability, and those of this many likeliest ones.",
        flag=None,
    )
    grammar: str | None = option(
        None,
        "A GBNF grammar that replies must fit.",
        flag=Flag(names_a_file=True),
        parser=Parser(_grammar, "text or a LlamaGrammar"),
    )
    json_schema: str | None = option(
        None,
        "A JSON schema that replies must fit.",
        flag=Flag(names_a_file=True),
        parser=Parser(_schema, "a dict or JSON text"),
    )
    repeat_last_n: CountOrAll = option(
        64, "How many tokens are recent, for repeat_penalty; -1 is all."
    )
    count_last_n: CountOrAll = option(
        -1,
        "Of the reply's tokens, how many the presence and frequency penalties count; -1 is all. "
        "64 in llama-cpp-python's methods.",
        flag=None,
        served=False,
    )
    dry_multiplier: Strength = option(0.0, "DRY's penalty for extending a repeated run; 0 is off.")
    dry_base: Strength = option(1.75, "It grows by this factor with each token.")
    dry_allowed_length: Count = option(2, "The longest run that DRY lets repeat.")
    dry_penalty_last_n: CountOrAll = option(64, "How many tokens DRY looks back over; -1 is all.")
    dry_sequence_breakers: tuple[str, ...] | None = option(
        None,
        "Texts that end a run, for DRY.",
        "a line break, a colon, a double quote and an asterisk",
        flag=None,
        parser=_strings(MOST_BREAKERS, MOST_BREAKER_CHARACTERS),
    )
    xtc_probability: Share = option(0.0, "How often XTC drops the likeliest tokens; 0 is never.")
    xtc_threshold: Share = option(
        0.1, "Of the tokens that are this likely, XTC keeps only the last."
    )
    penalize_prompt: bool = option(
        True,
        "repeat_penalty and DRY look at the prompt too. Off in llama-cpp-python's methods.",
        flag=None,
        served=False,
    )
    logits: bool = option(
        False, "Report the target's whole row of logits for each token.", flag=None, served=False
    )

    @property
    def constrains(self) -> bool:
        return self.json_schema is not None or self.grammar is not None

    def _check_together(self) -> None:
        if (self.seed or 0) >= 2**64:
            raise ValueError("seed must be below 2**64")
        if self.json_schema is not None and self.grammar is not None:
            raise ValueError("json_schema and grammar both constrain the reply; give only one")
