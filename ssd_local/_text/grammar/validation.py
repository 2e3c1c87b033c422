"""Checks a value against the whole of a schema, also what no grammar can enforce.

The jsonschema package does that too, but without bounds: it takes exponential time on a recursive
union, and it holds the GIL while it matches a pattern. Here a node meets each value only once.
"""

import json
import operator
from collections.abc import Callable, Generator
from fractions import Fraction
from typing import Any, NamedTuple

from ..._errors import quoted
from .budget import Budget
from .nodes import Node, comparable, is_integer, kind_of
from .patterns import Searcher


class Fault(NamedTuple):
    """Either `why` says what is wrong with a value, or `within` leads to the part that is."""

    why: str = ""
    within: "tuple[str | int, Fault] | None" = None

    def __str__(self) -> str:
        fault, path = self, "$"
        while fault.within:
            key, fault = fault.within
            path += f"[{key}]" if isinstance(key, int) else f".{key}"
        return f"at {path[-300:]}, {fault.why}"


Evaluated = set[str | int]
"""The keys or indices that a schema had a rule for. `unevaluatedProperties` is for the others."""
Verdict = Fault | Evaluated
Check = Generator[tuple[Node, Any], Verdict, Verdict]
"""Yields a node and a value where it would call itself, so that depth takes no stack."""


def _is_multiple(value: float, of: float) -> bool:
    """Goes by the decimals, so that 0.3 is a multiple of 0.1."""
    return Fraction(str(value)) % Fraction(str(of)) == 0


def _is_unique(items: list[Any], must: bool) -> bool:
    return not must or len(set(map(comparable, items))) == len(items)


def _has_type(value: Any, types: list[str]) -> bool:
    return kind_of(value) in types or ("integer" in types and is_integer(value))


# For each keyword: the kind of value that it applies to, or none for all, and its test.
_ASSERTIONS: dict[str, tuple[str | None, Callable[[Any, Any], bool]]] = {
    "type": (None, _has_type),
    "enum": (None, lambda value, listed: comparable(value) in listed),
    "const": (None, lambda value, listed: comparable(value) in listed),
    "minimum": ("number", operator.ge),
    "maximum": ("number", operator.le),
    "exclusiveMinimum": ("number", operator.gt),
    "exclusiveMaximum": ("number", operator.lt),
    "multipleOf": ("number", _is_multiple),
    "uniqueItems": ("array", _is_unique),
    "required": ("object", lambda value, names: all(name in value for name in names)),
}
for _kind, _counted in {"string": "Length", "array": "Items", "object": "Properties"}.items():
    _ASSERTIONS[f"min{_counted}"] = (_kind, lambda value, least: len(value) >= least)
    _ASSERTIONS[f"max{_counted}"] = (_kind, lambda value, most: len(value) <= most)


class Validator:
    """Raises `PatternError`, and the budget's error."""

    def __init__(self, budget: Budget) -> None:
        self._budget = budget
        self._searcher = Searcher()
        # Each value is kept with its verdict, so that no other can take its id.
        self._verdicts: dict[tuple[Node, int], tuple[Verdict, Any]] = {}

    def fault(self, node: Node, value: Any) -> Fault | None:
        stack = [(node, value, self._check(node, value))]
        verdict: Any = None
        while stack:
            self._budget.spend()
            try:
                node, value = stack[-1][2].send(verdict)
            except StopIteration as end:
                node, value, _ = stack.pop()
                verdict = end.value
                self._verdicts[node, id(value)] = verdict, value
            else:
                verdict, _ = self._verdicts.get((node, id(value)), (None, None))
                if verdict is None:
                    stack.append((node, value, self._check(node, value)))
        return verdict if isinstance(verdict, Fault) else None

    def nodes_for(self, node: Node, key: str) -> list[Node]:
        """Those that an object's node applies to the value of that key."""
        found = [node.get("properties")[key]] if key in node.get("properties", ()) else []
        for pattern, each in node.get("patternProperties", {}).items():
            found += [each] * self._matches(pattern, key)
        return found or list(filter(None, [node.get("additionalProperties")]))

    def _matches(self, pattern: str, text: str) -> bool:
        self._budget.deadline.check()
        return self._searcher.matches(pattern, text)

    def _check(self, node: Node, value: Any) -> Check:
        kind = kind_of(value)
        for keyword, given in node.keywords.items():
            if keyword in _ASSERTIONS:
                applies_to, holds = _ASSERTIONS[keyword]
                if applies_to in (None, kind) and not holds(value, given):
                    return Fault(_breach(keyword, given, value))
            elif keyword == "pattern" and kind == "string" and not self._matches(given, value):
                return Fault(f"{_shown(value)} does not match {quoted(given)}")
        evaluated = Evaluated()
        is_container = kind in ("object", "array")
        checks = [self._applied(node, value)]
        if is_container:
            checks.insert(0, (self._object if kind == "object" else self._array)(node, value))
        for check in checks:
            if isinstance(verdict := (yield from check), Fault):
                return verdict
            self._budget.spend(len(verdict) // 100)
            evaluated |= verdict
        rest = node.get("unevaluatedProperties" if kind == "object" else "unevaluatedItems")
        if is_container and rest:
            keys = list(value if kind == "object" else range(len(value)))
            for key in keys:
                if key not in evaluated and isinstance(verdict := (yield rest, value[key]), Fault):
                    return Fault(within=(key, verdict))
            evaluated.update(keys)
        return evaluated

    def _applied(self, node: Node, value: Any) -> Check:
        """The keywords that apply other schemas to the same value."""
        evaluated = Evaluated()
        needed = list(node.get("allOf", ()))
        if isinstance(value, dict):
            needed += [each for key, each in node.get("dependentSchemas", ()) if key in value]
        if condition := node.get("if"):
            holds = not isinstance((yield condition, value), Fault)
            needed += filter(None, [condition, node.get("then")] if holds else [node.get("else")])
        for keyword in ("anyOf", "oneOf"):
            if keyword in node.keywords:
                fitting = []
                for choice in node.get(keyword):
                    fitting += [choice] * (not isinstance((yield choice, value), Fault))
                if not fitting or (keyword == "oneOf" and len(fitting) > 1):
                    return Fault(f"{_shown(value)} fits {len(fitting)} choices of its {keyword}")
                needed += fitting
        if (opposite := node.get("not")) and not isinstance((yield opposite, value), Fault):
            return Fault(f"{_shown(value)} fits the schema under its not")
        for each in needed:
            if isinstance(verdict := (yield each, value), Fault):
                return verdict
            self._budget.spend(len(verdict) // 100)
            evaluated |= verdict
        return evaluated

    def _object(self, node: Node, value: dict[str, Any]) -> Check:
        evaluated = Evaluated()
        for key, part in value.items():
            self._budget.spend()
            names = node.get("propertyNames")
            if names and isinstance(verdict := (yield names, key), Fault):
                return verdict
            for each in self.nodes_for(node, key):
                if isinstance(verdict := (yield each, part), Fault):
                    return Fault(within=(key, verdict))
                evaluated.add(key)
        return evaluated

    def _array(self, node: Node, value: list[Any]) -> Check:
        evaluated, count = Evaluated(), 0
        first, contained = node.get("prefixItems", ()), node.get("contains")
        for index, item in enumerate(value):
            self._budget.spend()
            if each := first[index] if index < len(first) else node.get("items"):
                if isinstance(verdict := (yield each, item), Fault):
                    return Fault(within=(index, verdict))
                evaluated.add(index)
            if contained and not isinstance((yield contained, item), Fault):
                evaluated.add(index)
                count += 1
        if contained and not node.get("minContains", 1) <= count <= node.get("maxContains", count):
            return Fault(f"{count} items fit the schema under its contains")
        return evaluated


def _breach(keyword: str, given: Any, value: Any) -> str:
    if keyword == "required":
        return f"the property {quoted(next(key for key in given if key not in value))} is missing"
    if keyword == "type" and not given:
        return "no value is allowed"
    if keyword == "uniqueItems":
        return "the array has non-unique items"
    limit = "" if isinstance(given, dict) else f" of {json.dumps(given)}"
    return f"{_shown(value)} does not fit its {keyword}{limit}"


def _shown(value: Any) -> str:
    """Takes little time, however large the value is."""
    return f"the {kind_of(value)}" if isinstance(value, dict | list) else quoted(value)
