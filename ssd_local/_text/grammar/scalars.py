"""The shape of a string or a number that must fit several nodes at once."""

import math
from collections.abc import Sequence
from decimal import Decimal
from fractions import Fraction
from functools import lru_cache
from itertools import count
from typing import Any

from ..._limits import MOST_REPEATS
from .formats import ANY_URI, FORMATS
from .nodes import Node
from .patterns import complaint_about, enforceable
from .shapes import Number, Text

_LARGEST_INTEGER = 2**63 - 1  # An id of 64 bits fits.
_EXACT_DIGITS = 15  # A double keeps any decimal of that many digits.


def given(nodes: Sequence[Node], keyword: str) -> list[Any]:
    return [node.keywords[keyword] for node in nodes if keyword in node.keywords]


def counts(nodes: Sequence[Node], counted: str) -> tuple[int, int | None]:
    """A greatest count that no reply is likely to reach is left to the validation."""
    most = min(given(nodes, f"max{counted}"), default=MOST_REPEATS + 1)
    return max(given(nodes, f"min{counted}"), default=0), most if most <= MOST_REPEATS else None


def text_shape(nodes: Sequence[Node]) -> Text | None:
    """`None` if no string fits."""
    least, most = counts(nodes, "Length")
    patterns = list(filter(None, map(enforceable, given(nodes, "pattern"))))
    for name in given(nodes, "format"):
        if format := ANY_URI if name == "uri" and patterns else FORMATS.get(name):
            patterns.append(f"^(?:{format.pattern})$")
            if most is None and format.longest:
                most = max(least, format.longest)
    text = Text(tuple(dict.fromkeys(patterns)), least, most)
    if most is not None and least > most:
        return None
    return None if text.patterns and _is_impossible(text) else text


@lru_cache(maxsize=256)
def _is_impossible(text: Text) -> bool:
    return "Unsatisfiable" in complaint_about(text.as_schema())


def number_shape(nodes: Sequence[Node], is_integer: bool) -> Number | None:
    """`None` if no number fits."""
    least = _bound(nodes, "minimum", 1, is_integer)
    most = _bound(nodes, "maximum", -1, is_integer)
    if least is not None and most is not None and least > most:
        return None
    if any(bound and bound.is_infinite() for bound in (least, most)):
        return None
    number = Number(is_integer, least, most)
    if divisors := [Fraction(str(each)) for each in given(nodes, "multipleOf")]:
        return _multiples(number, divisors + [Fraction(1)] * is_integer)
    return _closed(number, _LARGEST_INTEGER) if is_integer else number


def _multiples(number: Number, divisors: list[Fraction]) -> Number | None:
    step = Fraction(
        math.lcm(*(each.numerator for each in divisors)),
        math.gcd(*(each.denominator for each in divisors)),
    )
    decimals = next(n for n in count() if 10**n % step.denominator == 0)
    number = _closed(number, 10 ** max(0, _EXACT_DIGITS - decimals))
    first = math.ceil(Fraction(number.least or 0) / step) * step
    last = math.floor(Fraction(number.most or 0) / step) * step
    if first > last:
        return None
    if max(-first, last, step) <= 10**_EXACT_DIGITS:
        least, most = (Decimal(str(float(each))) for each in (first, last))
        snapped = Number(step.denominator == 1, least, most)
        # llguidance multiplies by ten until no fraction is left. With 0.07 that never happens,
        # but it does with a double next to it.
        for toward in (step, -math.inf, math.inf):
            multiples = snapped._replace(divisor=math.nextafter(step, toward))
            if not complaint_about(multiples.as_schema()):
                return multiples
    return number  # The divisor is left to the validation.


def _bound(nodes: Sequence[Node], keyword: str, inward: int, is_integer: bool) -> Decimal | None:
    """The number nearest to the bound that is still allowed, also once it is read as a double."""
    bounds = [Decimal(str(each)) for each in given(nodes, keyword)]
    for each in given(nodes, f"exclusive{keyword.title()}"):
        if is_integer:
            bounds.append(Decimal(inward * (math.floor(inward * each) + 1)))
        else:
            bounds.append(Decimal(str(math.nextafter(each, inward * math.inf))))
    if is_integer:
        bounds = [Decimal((math.ceil if inward > 0 else math.floor)(each)) for each in bounds]
    return (max if inward > 0 else min)(bounds, default=None)


def _closed(number: Number, largest: int) -> Number:
    """A missing bound is `largest`, or lies well beyond the other bound if that is larger."""
    least, most = number.least, number.most
    if least is None:
        least = Decimal(-largest if most is None or most > -largest else 10 * int(most))
    if most is None:
        most = Decimal(largest if least < largest else 10 * int(least))
    return number._replace(least=least, most=most)
