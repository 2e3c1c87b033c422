"""The grammar of an object's members: in any order, each at most once, and all that are required.

The rules have a parameter of 64 bits, which says what has been written. llguidance works out only
the values that a reply reaches, so the grammar grows with the members and not with their orders.
"""

from collections.abc import Callable
from typing import NamedTuple

from .lark import NOTHING, Lark, either, separated
from .shapes import Object, OtherKeys, Value

MemberWriter = Callable[[str | OtherKeys, Value], str]
"""Gives the expression for a key with its value."""

_BITS = 64
_BITS_BESIDE_A_COUNTER = 48


class _Move(NamedTuple):
    """A member, what it does to the parameter, and the conditions on which it may come."""

    member: str
    change: str
    conditions: list[str]


def members(
    lark: Lark, shape: Object, member: MemberWriter, separator: str, keeps_order: bool = False
) -> str:
    """With `keeps_order`, the required members come in the schema's order among themselves."""
    listed = {
        key: lark.rule(member(key, each)) for key, each in shape.listed.items() if each.shapes
    }
    required = [rule for key, rule in listed.items() if key in shape.required]
    optional = [rule for key, rule in listed.items() if key not in shape.required]
    others = [lark.rule(member(each, each.value)) for each in shape.others if each.value.shapes]

    # Others make up for what the listed ones cannot reach, and take only the room that is left.
    fewest = max(0, shape.least - len(listed))
    room = None if shape.most is None else max(fewest, shape.most - len(listed))
    alone = separated(either(others), separator, fewest, room if others else 0)
    after = separated(f"{separator} {either(others)}", NOTHING, fewest, room if others else 0)
    if not optional and (keeps_order or not required):
        return f"{f' {separator} '.join(required)} {after}" if required else alone

    fixed = len(required) + fewest
    most = None if shape.most is None else shape.most - fixed
    moves, may_end = _moves(required, optional, keeps_order, shape.least - fixed, most)
    if others and (fewest, room) == (0, None):
        # A model that is not shown the schema might never come to the required ones.
        moves.append(_Move(lark.rule(either(others)), "_", may_end * keeps_order))
        alone = after = NOTHING

    first, later = lark.new_name(), lark.new_name()
    for name, lead, ending in ((first, "", alone), (later, separator, after)):
        choices = [
            f"{lead} {each} {later}::{change}{_when(tests)}" for each, change, tests in moves
        ]
        lark.define(f"{name}::_", "\n  | ".join([*choices, ending + _when(may_end)]))
    return f"{first}::0"


def _moves(
    required: list[str], optional: list[str], keeps_order: bool, least: int, most: int | None
) -> tuple[list[_Move], list[str]]:
    """The moves, and the conditions for the end. `least` and `most` count the optional members.

    A member has a bit, or it has a turn, which a counter in the highest bits keeps. Where the bits
    run out, an optional member is rather let in twice than kept out.
    """
    with_bits = _BITS if len(required) <= _BITS else _BITS_BESIDE_A_COUNTER
    with_bits = 0 if keeps_order else with_bits
    free, in_turn = required[:with_bits], required[with_bits:]
    bits = _BITS - len(in_turn).bit_length()
    tracked, untracked = optional[: bits - len(free)], optional[bits - len(free) :]
    counter, counted = f"[{bits}:{_BITS}]", f"[{len(free)}:{len(free) + len(tracked)}]"

    may_end = [f"is_ones([0:{len(free)}])"] * bool(free)
    may_end += [f"eq({counter}, {len(in_turn)})"] * bool(in_turn)
    may_end += [f"bit_count_ge({counted}, {least})"] * (least > 0 and not untracked)
    is_limited = most is not None and most < len(tracked)
    has_room = [f"bit_count_lt({counted}, {most})"] * is_limited

    moves = [
        _Move(each, f"set_bit({bit})", [f"bit_clear({bit})", *has_room * (bit >= len(free))])
        for bit, each in enumerate(free + tracked)
    ]
    for turn, each in enumerate(in_turn):
        moves.append(_Move(each, f"incr({counter})", [f"eq({counter}, {turn})"]))
    return moves + [_Move(each, "_", has_room) for each in untracked], may_end


def _when(conditions: list[str]) -> str:
    if not conditions:
        return ""
    *others, whole = conditions
    for each in others:
        whole = f"and({each}, {whole})"
    return f" %if {whole}"
