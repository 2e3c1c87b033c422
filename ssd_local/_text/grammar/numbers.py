"""Terminals for the numbers of a range. Each has an end, or a model could write digits for ever."""

from decimal import ROUND_CEILING, ROUND_FLOOR, Context, Decimal

from .lark import either

_DIGITS = 17  # They tell any two doubles apart.
_LEADING_ZEROS = 9
_LARGEST_EXPONENT = 307
_EXACT = Context(prec=1000)

Bound = Decimal | None


def integer_terminal(least: Decimal, most: Decimal) -> str:
    """Both bounds are whole, and belong to the range."""
    signs = [
        f"({sign} (/0|[1-9][0-9]{{0,{max(high.adjusted(), 0)}}}/{_within(low, high)}))"
        for sign, low, high in (('""', least, most), ('"-"', max(-most, Decimal(1)), -least))
        if high >= low and high >= 0
    ]
    return either(signs)


def number_terminal(least: Bound, most: Bound) -> str:
    """The bounds belong to the range."""
    signs = []
    if most is None or most >= 0:
        signs.append(_magnitudes(least, most))
    if least is None or least < 0:
        magnitudes = _magnitudes(None if most is None else -most, None if least is None else -least)
        signs.append(f'"-" {magnitudes}')
    return either(signs)


def _magnitudes(least: Bound, most: Bound) -> str:
    """The numbers of the range that have no sign."""
    least = max(least or Decimal(0), Decimal(0))
    # A range that lies beyond the usual zeros gets as many more as it needs.
    zeros = max(_LEADING_ZEROS, -most.adjusted() if most else 0)
    whole_digits = max(_DIGITS, least.adjusted() + 2)
    forms = [
        rf"0(\.([0-9]{{1,{_DIGITS}}}|0{{1,{zeros}}}[1-9][0-9]{{0,{_DIGITS - 1}}}))?",
        *(rf"[1-9][0-9]{{{n - 1}}}\.[0-9]{{1,{_DIGITS - n}}}" for n in range(1, _DIGITS)),
        f"[1-9][0-9]{{0,{_DIGITS - 1}}}0{{0,{whole_digits - _DIGITS}}}",
    ]
    step = Decimal(1).scaleb(-zeros - _DIGITS)
    low, high = least.quantize(step, ROUND_CEILING, _EXACT), None
    if most is not None and most.adjusted() < whole_digits:
        high = most.quantize(step, ROUND_FLOOR, _EXACT)
    plain = f"(/{'|'.join(forms)}/{_within(low, high)})"
    # Under a maximum of 1, say, the digits 8 and 5 must not be let in as the start of 8.5e-1.
    if least > 1 or (most is not None and most < 10):
        return plain
    lowest = Decimal(max(least.adjusted() + 1 if least else -_LARGEST_EXPONENT, -_LARGEST_EXPONENT))
    highest = Decimal(min(most.adjusted() - 1, _LARGEST_EXPONENT) if most else _LARGEST_EXPONENT)
    exponents = [
        f"{sign} (/[0-9]{{1,2}}|[1-9][0-9]{{2}}/ & /0?({'|'.join(_up_to(int(most)))})/)"
        for sign, most in ((r"/\+?/", highest), ('"-"', -lowest))
        if most >= 0
    ]
    return either([plain, rf"/[1-9](\.[0-9]{{1,{_DIGITS - 1}}})?[eE]/ {either(exponents)}"])


def _up_to(most: int) -> list[str]:
    """Patterns for the whole numbers from 0 to `most`."""
    text = str(most)
    shorter = [f"[0-9]{{1,{len(text) - 1}}}"] * (len(text) > 1)
    return [text, *shorter] + [
        f"{text[:at]}[0-{int(digit) - 1}][0-9]{{{len(text) - at - 1}}}"
        for at, digit in enumerate(text)
        if digit != "0"
    ]


def _within(least: Decimal, most: Bound) -> str:
    """Narrows a terminal for decimals that have no sign and no leading zeros."""
    above = f" & /{_above(least, or_equal=True)}/" if least > 0 else ""
    return above + ("" if most is None else f" & ~/{_above(most, or_equal=False)}/")


def _above(bound: Decimal, or_equal: bool) -> str:
    whole, _, fraction = f"{abs(bound):f}".partition(".")
    fraction = fraction.rstrip("0")
    any_fraction = r"(\.[0-9]+)?"
    patterns = [f"[0-9]{{{len(whole) + 1},}}{any_fraction}"]
    for at, digit in enumerate(whole + fraction):
        if digit == "9":
            continue
        greater = f"[{int(digit) + 1}-9]"
        if at < len(whole):
            patterns.append(f"{whole[:at]}{greater}[0-9]{{{len(whole) - at - 1}}}{any_fraction}")
        else:
            patterns.append(rf"{whole}\.{fraction[: at - len(whole)]}{greater}[0-9]*")
    if not or_equal:
        patterns.append(rf"{whole}\.{fraction}0*[1-9][0-9]*")
    else:
        patterns.append(rf"{whole}\.{fraction}[0-9]*" if fraction else whole + any_fraction)
    return "|".join(patterns)
