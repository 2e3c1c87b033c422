"""The options of one reply. Their meanings and defaults are llama.cpp's.

Every number or switch here reaches cpp/llama/sampling.h under its own name.
"""

import json
import math
from collections.abc import Iterable, Mapping, Sequence
from itertools import islice
from typing import TYPE_CHECKING, Annotated, Any, TypedDict

from .._errors import quoted
from .._limits import (
    MOST_BREAKER_CHARACTERS,
    MOST_BREAKERS,
    MOST_GRAMMAR_CHARACTERS,
    MOST_STOP_CHARACTERS,
    MOST_STOPS,
)
from .checks import Custom, Integer, Number, Switch, well_formed
from .declaration import Flag, Option, Options

if TYPE_CHECKING:
    from llama_cpp.llama_grammar import LlamaGrammar
else:
    LlamaGrammar = object  # the declarations are read at import, which must not load llama.cpp


def _strings(name: str, most: int, longest: int) -> Custom:
    def convert(given: Any) -> tuple[str, ...]:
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

    return Custom(convert, "a string or a list of strings")


def _biases(given: Any) -> tuple[tuple[int, float], ...]:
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


def _schema(given: object) -> str:
    if isinstance(given, Mapping):
        try:
            given = json.dumps(dict(given), ensure_ascii=False)
        except (TypeError, ValueError, RecursionError) as error:
            raise ValueError(f"json_schema cannot be written as JSON: {error}") from None
    if not isinstance(given, str):
        raise ValueError(f"json_schema must be a dict or JSON text, not {quoted(given)}")
    return _constraint("json_schema", given)


def _grammar(given: object) -> str:
    text = getattr(given, "_grammar", given)  # where a `LlamaGrammar` keeps it
    if not isinstance(text, str):
        raise ValueError(f"grammar must be GBNF text, not {quoted(text)}")
    return _constraint("grammar", text)


def _constraint(name: str, text: str) -> str:
    if len(text) > MOST_GRAMMAR_CHARACTERS:
        raise ValueError(f"{name} has over {MOST_GRAMMAR_CHARACTERS} characters; shorten it")
    return well_formed(text)


class CommonSamplingOptions(TypedDict, total=False):
    """Those that llama-cpp-python's methods have too."""

    max_tokens: Annotated[
        int | None,
        Option(None, Integer(1, 2**63), "Most tokens in a reply.", "no limit", Flag("-n")),
    ]
    temperature: Annotated[
        float | None,
        Option(0.8, Number(0, 1e6), "Temperature; 0 is greedy.", flag=Flag(long="--temp")),
    ]
    top_k: Annotated[
        int | None, Option(40, Integer(0), "Keep the k likeliest tokens; 0 keeps all.")
    ]
    top_p: Annotated[
        float | None, Option(0.95, Number(0, 1), "Keep the likeliest tokens up to this total.")
    ]
    min_p: Annotated[
        float | None, Option(0.05, Number(0, 1), "Drop tokens below this share of the likeliest.")
    ]
    typical_p: Annotated[
        float | None,
        Option(1.0, Number(0, 1), "Keep the most typical tokens up to this total; 1 keeps all."),
    ]
    repeat_penalty: Annotated[
        float | None, Option(1.0, Number(1e-6, 1e6), "Penalizes recent tokens by this factor.")
    ]
    presence_penalty: Annotated[
        float | None,
        Option(0.0, Number(-1e6, 1e6), "Taken from the logit of each token that is in the reply."),
    ]
    frequency_penalty: Annotated[
        float | None,
        Option(0.0, Number(-1e6, 1e6), "The same, for each time that it occurs there."),
    ]
    seed: Annotated[
        int | None,
        Option(None, Integer(0, 2**64 - 1), "The same seed gives the same reply.", "a fresh one"),
    ]
    stop: Annotated[
        str | Sequence[str] | None,
        Option(
            (),
            _strings("stop", MOST_STOPS, MOST_STOP_CHARACTERS),
            "End the reply before this text in the answer.",
            flag=Flag(repeats=True),
        ),
    ]
    logit_bias: Annotated[
        Mapping[int, float] | Mapping[str, float] | None,
        Option(
            (),
            Custom(_biases, "a dict"),
            "Token ids, and what to add to their logits. Minus infinity, or false, bans one.",
            flag=None,
        ),
    ]
    logprobs: Annotated[
        int | None,
        Option(
            None,
            Integer(0, 100),
            "Report each token's log-probability, and those of this many likeliest ones.",
            flag=None,
        ),
    ]
    grammar: Annotated[
        str | LlamaGrammar | None,
        Option(
            None,
            Custom(_grammar, "text or a LlamaGrammar"),
            "A GBNF grammar that replies must fit.",
            flag=Flag(names_a_file=True),
        ),
    ]


class OwnSamplingOptions(TypedDict, total=False):
    json_schema: Annotated[
        Mapping[str, Any] | str | None,
        Option(
            None,
            Custom(_schema, "a dict or JSON text"),
            "A JSON schema that replies must fit.",
            flag=Flag(names_a_file=True),
        ),
    ]
    repeat_last_n: Annotated[
        int | None,
        Option(64, Integer(-1), "How many tokens are recent, for repeat_penalty; -1 is all."),
    ]
    count_last_n: Annotated[
        int | None,
        Option(
            -1,
            Integer(-1),
            "Of the reply's tokens, how many the presence and frequency penalties count; -1 is "
            "all. 64 in llama-cpp-python's methods.",
            flag=None,
            served=False,
        ),
    ]
    dry_multiplier: Annotated[
        float | None,
        Option(0.0, Number(0, 1e6), "DRY's penalty for extending a repeated run; 0 is off."),
    ]
    dry_base: Annotated[
        float | None, Option(1.75, Number(0, 1e6), "It grows by this factor with each token.")
    ]
    dry_allowed_length: Annotated[
        int | None, Option(2, Integer(0), "The longest run that DRY lets repeat.")
    ]
    dry_penalty_last_n: Annotated[
        int | None, Option(64, Integer(-1), "How many tokens DRY looks back over; -1 is all.")
    ]
    dry_sequence_breakers: Annotated[
        str | Sequence[str] | None,
        Option(
            None,
            _strings("dry_sequence_breakers", MOST_BREAKERS, MOST_BREAKER_CHARACTERS),
            "Texts that end a run, for DRY.",
            "a line break, a colon, a double quote and an asterisk",
            flag=None,
        ),
    ]
    xtc_probability: Annotated[
        float | None,
        Option(0.0, Number(0, 1), "How often XTC drops the likeliest tokens; 0 is never."),
    ]
    xtc_threshold: Annotated[
        float | None,
        Option(0.1, Number(0, 1), "Of the tokens that are this likely, XTC keeps only the last."),
    ]
    penalize_prompt: Annotated[
        bool | None,
        Option(
            True,
            Switch(),
            "repeat_penalty and DRY look at the prompt too. Off in llama-cpp-python's methods.",
            flag=None,
            served=False,
        ),
    ]
    logits: Annotated[
        bool | None,
        Option(
            False,
            Switch(),
            "Report the target's whole row of logits for each token.",
            flag=None,
            served=False,
        ),
    ]


class SamplingOptions(CommonSamplingOptions, OwnSamplingOptions, total=False):
    pass


class Sampling(Options, keywords=SamplingOptions):
    @property
    def constrains(self) -> bool:
        return self.json_schema is not None or self.grammar is not None

    def _check_together(self) -> None:
        if self.json_schema is not None and self.grammar is not None:
            raise ValueError("json_schema and grammar both constrain the reply; give only one")
