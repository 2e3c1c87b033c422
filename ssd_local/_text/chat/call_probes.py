"""Learns the syntax of calls from a template's rendering of some."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import Any

import regex

from ..grammar.shapes import KINDS
from .arguments import (
    ArgumentSyntax,
    GemmaArguments,
    JsonArguments,
    PythonArguments,
    TaggedArguments,
    UnreadableError,
)
from .arguments.tagged import CDATA
from .markup import ID, INDEX, KEY, NAME, atoms, common_end, common_start
from .probes import IDS, KEYS, NAMES, VALUES
from .reply_format import CallSyntax

Writer = Callable[..., str]
"""Gives the text of a turn that has a call for each of the arguments, or else an empty one."""

BOTH = dict(zip(KEYS, VALUES, strict=True))
_SAMPLES = dict(zip(KINDS, (VALUES[0], 7, True, None, [7], {"k": 7}), strict=True))
_ARGUMENTS = "\ue010"


def learn_calls(write: Writer) -> CallSyntax | None:
    one = write(BOTH)
    if not all(mark in one for mark in (NAMES[0], *KEYS, *VALUES)):
        return None
    if not (found := _as_one_value(one) or _as_tagged(one, write)):
        return None
    arguments, written = found
    lead, _, ending = _with_slots(one.replace(written, _ARGUMENTS)).partition(_ARGUMENTS)
    two = _with_slots(write(BOTH, BOTH).replace(written, _ARGUMENTS)).split(_ARGUMENTS)
    if len(two) != 3:
        return CallSyntax(("",), (lead,), arguments, (ending,), None)
    head = common_end(lead, between := two[1])
    between = between.removesuffix(head)
    tail = common_start(ending, between)
    if isinstance(arguments, TaggedArguments):
        arguments = replace(arguments, tail=tail or ending)
    return CallSyntax(
        (lead.removesuffix(head),),
        (head,),
        arguments,
        (tail,),
        between.removeprefix(tail),
        ending.removeprefix(tail).rstrip(),
    )


def _with_slots(text: str) -> str:
    for sample, slot in (dict.fromkeys(NAMES, NAME) | dict.fromkeys(IDS, ID)).items():
        text = text.replace(sample, slot)
    return "".join(INDEX if atom.isdigit() else atom for atom in atoms(text))


def _as_one_value(text: str) -> tuple[ArgumentSyntax, str] | None:
    """The syntax, and the arguments as they are written."""
    first = regex.search(rf"""([{{(])\s*"?{KEYS[0]}"?\s*[:=]\s*(.*?){VALUES[0]}""", text)
    if first is None:
        return None
    syntax: ArgumentSyntax = JsonArguments() if first[2] == '"' else GemmaArguments(first[2])
    if first[1] == "(":
        syntax = PythonArguments()
    with suppress(UnreadableError):
        arguments, end = syntax.read(text, first.start(), None)
        if arguments == BOTH:
            return syntax, text[first.start() : end]
    return None


def _as_tagged(text: str, write: Writer) -> tuple[ArgumentSyntax, str] | None:
    before, _, rest = text.partition(KEYS[0])
    middle, _, rest = rest.partition(VALUES[0])
    between, _, after = rest.partition(VALUES[1])
    between = between.rpartition(KEYS[1])[0].replace(KEYS[0], KEY)
    after = after.replace(KEYS[1], KEY)
    lead = common_end(before, between)
    end = between.removesuffix(lead)
    if not (lead.strip() and end.strip() and after.startswith(end)):
        return None

    def start_for(sample: Any) -> str:
        written = write({KEYS[0]: sample}).partition(KEYS[0])[2]
        # The same as for a string, but for any word that names the kind.
        own = "".join(atoms(written)[: len(atoms(middle))])
        return lead + KEY + (own if _differ_in_words(own, middle) else middle)

    starts = tuple(map(start_for, _SAMPLES.values()))
    written = "".join((starts[0] + value + end).replace(KEY, key) for key, value in BOTH.items())
    tail = _with_slots(after.removeprefix(end))
    takes_cdata = CDATA[0] in write({KEYS[0]: "<"})
    return (TaggedArguments(starts, end, tail, takes_cdata), written) if written in text else None


def _differ_in_words(first: str, second: str) -> bool:
    return regex.sub(r"\w+", "", first) == regex.sub(r"\w+", "", second)
