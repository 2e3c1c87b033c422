"""Removes the shapes that no finite value has, since a reply that began one could never end."""

import math

from ..._limits import MOST_REPEATS
from .budget import Budget
from .shapes import Array, Object, Shape, Value

Sizes = dict[Value, float]
"""The fewest values that can stand in each place, with the container's own counted."""


def prune(values: list[Value], name: str, budget: Budget) -> None:
    """The first of `values` is the root. Raises `ValueError` if it has no shape left."""
    sizes: Sizes = dict.fromkeys(values, math.inf)
    has_changed = True
    while has_changed:
        has_changed = False
        for value in reversed(values):
            budget.spend()
            size = min((_size(each, sizes, budget) for each in value.shapes), default=math.inf)
            has_changed |= size < sizes[value]
            sizes[value] = size
    if sizes[root := values[0]] == math.inf:
        raise ValueError(
            f"{name} at {_cause(root, sizes).where} allows no value: its keywords contradict each "
            "other, or it must hold itself. Mend that part"
        )
    if sizes[root] > MOST_REPEATS + 1:
        raise ValueError(f"{name} needs over {MOST_REPEATS} values in any reply; simplify it")
    for value in values:
        value.shapes = [each for each in value.shapes if _size(each, sizes, budget) < math.inf]


def _size(shape: Shape, sizes: Sizes, budget: Budget) -> float:
    if not isinstance(shape, Array | Object):
        return 1
    budget.spend(1 + len(shape.first if isinstance(shape, Array) else shape.listed) // 10)
    needed = _needed(shape)
    count = sum(times for _, times in needed)
    if shape.most is not None and max(count, shape.least) > shape.most:
        return math.inf
    if isinstance(shape, Object) and count < shape.least:
        is_open = any(sizes[each.value] < math.inf for each in shape.others)
        if (
            not is_open
            and sum(sizes[each] < math.inf for each in shape.listed.values()) < shape.least
        ):
            return math.inf
    size = 1 + sum(times * sizes[value] for value, times in needed)
    return size if size == math.inf else min(size, 2 * MOST_REPEATS)


def _needed(shape: Shape) -> list[tuple[Value, int]]:
    """The places within it that must be filled, and how often."""
    if isinstance(shape, Object):
        return [(value, 1) for key, value in shape.listed.items() if key in shape.required]
    if not isinstance(shape, Array):
        return []
    further = shape.least - len(shape.first)
    return [(each, 1) for each in shape.first[: shape.least]] + [(shape.rest, further)] * (
        further > 0
    )


def _cause(value: Value, sizes: Sizes) -> Value:
    """The innermost place that must be filled and cannot be."""
    seen = set()
    while value not in seen:
        seen.add(value)
        needed = (each for shape in value.shapes for each, _ in _needed(shape))
        value = next((each for each in needed if sizes[each] == math.inf), value)
    return value
