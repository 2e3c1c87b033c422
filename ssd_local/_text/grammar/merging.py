"""From nodes to shapes: multiplies out the choices, and merges the nodes that hold together."""

from collections.abc import Iterable, Iterator
from itertools import chain
from typing import Any

from .budget import Budget
from .nodes import Node, comparable, kind_of
from .patterns import enforceable
from .scalars import counts, given, number_shape, text_shape
from .shapes import KINDS, Array, Constants, Object, OtherKeys, Shape, Text, Value
from .validation import Validator

Nodes = tuple[Node, ...]
"""A value must fit all of them."""

# Where no type is given, the first of these that has a keyword is the one that was meant.
_IMPLIED = {
    "object": ("properties", "required", "additionalProperties", "patternProperties"),
    "array": ("items", "prefixItems", "minItems", "maxItems"),
    "string": ("pattern", "minLength", "maxLength"),
    "number": ("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum"),
}
_JOINS = {"allOf", "anyOf", "oneOf"}
_NOTHING = Node("#", {"type": []})
_STRING = Node("#", {"type": ["string"]})


def merge(root: Node, budget: Budget) -> list[Value]:
    """Every place that a reply may have, with the root's first."""
    return _Merger(budget).values_from(root)


class _Merger:
    def __init__(self, budget: Budget) -> None:
        self._budget = budget
        self._validator = Validator(budget)
        self._values: dict[frozenset[Node], Value] = {}
        self._found: list[tuple[Value, Nodes]] = []
        self._alternatives: dict[Node, list[Nodes]] = {}

    def values_from(self, root: Node) -> list[Value]:
        self._value([root])
        for value, nodes in self._found:  # The list grows meanwhile.
            value.shapes = self._shapes(nodes)
        return [value for value, _ in self._found]

    def _value(self, listed: Iterable[Node]) -> Value:
        nodes = tuple(dict.fromkeys(self._named_by(node) for node in listed if node.keywords))
        self._budget.spend(1 + len(nodes))
        if (key := frozenset(nodes)) not in self._values:
            self._values[key] = Value(nodes[0].where if nodes else "#")
            self._found.append((self._values[key], nodes))
        return self._values[key]

    def _named_by(self, node: Node) -> Node:
        """Follows plain references, so that all mentions of a definition share its rules."""
        while len(node.keywords) == 1 and len(node.get("allOf", ())) == 1:
            self._budget.spend()
            (node,) = node.get("allOf")
        return node

    def _alternatives_of(self, node: Node) -> list[Nodes]:
        """A value must fit one of them. The joins of their nodes need no further look."""
        node = self._named_by(node)
        if node not in self._alternatives:
            factors: list[list[Nodes]] = [[(node,) if node.keywords.keys() - _JOINS else ()]]
            factors += map(self._alternatives_of, node.get("allOf", ()))
            for keyword in sorted(node.keywords.keys() & {"anyOf", "oneOf"}):
                choices = node.get(keyword)
                marks = _told_apart(choices) if keyword == "oneOf" else [()] * len(choices)
                factors.append([])
                for choice, mark in zip(choices, marks, strict=True):
                    factors[-1] += self._product([self._alternatives_of(choice), [mark]])
            self._alternatives[node] = self._product(factors)
        return self._alternatives[node]

    def _product(self, factors: Iterable[list[Nodes]]) -> list[Nodes]:
        found: list[Nodes] = [()]
        for factor in factors:
            distinct: dict[frozenset[Node], Nodes] = {}
            for first in found:
                for second in factor:
                    self._budget.spend(1 + (len(first) + len(second)) // 4)
                    both = tuple(dict.fromkeys(first + second))
                    distinct.setdefault(frozenset(both), both)
            found = list(distinct.values())
        return found

    def _shapes(self, whole: Nodes) -> list[Shape]:
        shapes: list[Shape] = []
        constants: dict[Any, Any] = {}
        for nodes in self._product(map(self._alternatives_of, whole)):
            self._budget.spend(4 * (1 + len(nodes)))
            if listed := [*given(nodes, "const"), *given(nodes, "enum")]:
                self._budget.spend(len(listed[0]) // 10)
                constants |= listed[0]
                continue
            for kind in _kinds(nodes):
                if kind in ("boolean", "null"):
                    every = [None] if kind == "null" else [True, False]
                    constants |= {comparable(each): each for each in every}
                elif shape := self._shape(kind, nodes):
                    shapes.append(shape)
        # Values that can be listed are held to every keyword, such as `not` and `oneOf`.
        by_kind: dict[str, list[Any]] = {}
        for value in constants.values():
            if not any(self._validator.fault(node, value) for node in whole):
                by_kind.setdefault(kind_of(value), []).append(value)
        for kind in ("array", "object"):
            shapes += map(self._constant_container, by_kind.pop(kind, ()))
        return [*shapes, *(Constants(*each) for each in by_kind.items())]

    def _shape(self, kind: str, nodes: Nodes) -> Shape | None:
        if kind == "object":
            return self._object(nodes)
        if kind == "array":
            return self._array(nodes)
        self._budget.deadline.check()
        return text_shape(nodes) if kind == "string" else number_shape(nodes, kind == "integer")

    def _constant_container(self, value: Any) -> Shape:
        def place(part: Any) -> Value:
            return self._value([Node("#", {"const": {comparable(part): part}})])

        if isinstance(value, list):
            return Array(list(map(place, value)), self._value([_NOTHING]), len(value), len(value))
        return Object(
            {key: place(each) for key, each in value.items()}, frozenset(value), [], 0, None
        )

    def _array(self, nodes: Nodes) -> Array:
        least, most = counts(nodes, "Items")
        length = max(map(len, given(nodes, "prefixItems")), default=0)
        first = [self._value(_for_item(nodes, index)) for index in range(length)]
        rest = given(nodes, "items") or given(nodes, "unevaluatedItems")
        if length:  # A tuple is written whole and no longer, unless its schema says otherwise.
            if not given(nodes, "minItems"):
                least = length if most is None else min(length, most)
            if least <= length and not rest:
                rest = [_NOTHING]
        return Array(first, self._value(rest), least, most)

    def _object(self, nodes: Nodes) -> Object:
        least, most = counts(nodes, "Properties")
        required = [*chain(*given(nodes, "required"))]
        names = dict.fromkeys([*chain(*given(nodes, "properties")), *required])
        patterns = dict.fromkeys(chain(*given(nodes, "patternProperties")))
        additional = given(nodes, "additionalProperties") or given(nodes, "unevaluatedProperties")
        naming = given(nodes, "propertyNames")
        # Where properties are listed, no others are written unless the schema provides for them.
        provides = patterns or any(each.get("type") != [] for each in additional)
        is_open = provides or not names or least > len(names)

        keys = self._shapes((*naming, _STRING)) if naming else [Text()]
        if is_open:
            listable = (key.values for key in keys if isinstance(key, Constants))
            names |= dict.fromkeys(chain(*listable))
        listed = {name: self._property(nodes, name) for name in names}
        others = []
        for key in (key for key in keys if is_open and isinstance(key, Text)):
            for own in [*patterns, None]:
                self._budget.spend(len(patterns) + len(nodes))
                applied = additional if own is None else _for_pattern(nodes, own)
                narrower = (*key.patterns, *filter(None, [own and enforceable(own)]))
                rivals = [each for each in patterns if each != own and enforceable(each) == each]
                value = self._value(applied)
                others.append(OtherKeys(key._replace(patterns=narrower), tuple(rivals), value))
        return Object(listed, frozenset(required), others, least, most)

    def _property(self, nodes: Nodes, name: str) -> Value:
        self._budget.spend(len(nodes))
        if any(self._validator.fault(each, name) for each in given(nodes, "propertyNames")):
            return self._value([_NOTHING])
        applied = [each for node in nodes for each in self._validator.nodes_for(node, name)]
        return self._value(applied or given(nodes, "unevaluatedProperties"))


def _kinds(nodes: Nodes) -> list[str]:
    if not (types := given(nodes, "type")):
        implied = [
            kind for kind, own in _IMPLIED.items() if any(given(nodes, each) for each in own)
        ]
        return implied[:1] or list(KINDS)
    kinds = [kind for kind in KINDS if all(kind in each for each in types)]
    if "number" not in kinds and all({"number", "integer"} & set(each) for each in types):
        kinds.append("integer")
    return kinds


def _for_item(nodes: Nodes, index: int) -> Iterator[Node]:
    for node in nodes:
        first = node.get("prefixItems", ())
        yield from filter(None, [first[index] if index < len(first) else node.get("items")])


def _for_pattern(nodes: Nodes, pattern: str) -> list[Node]:
    found = (
        node.get("patternProperties", {}).get(pattern, node.get("additionalProperties"))
        for node in nodes
    )
    return list(filter(None, found))


def _told_apart(choices: list[Node]) -> list[Nodes]:
    """A `oneOf` whose choices each only require a name says that the others must be absent."""
    if not all(each.keywords.keys() == {"required"} for each in choices) or len(choices) > 100:
        return [()] * len(choices)
    names = [each.get("required") for each in choices]
    marks: list[Nodes] = []
    for choice, own in zip(choices, names, strict=True):
        lacking = ([name for name in rival if name not in own] for rival in names)
        absent = {each[0]: _NOTHING for each in lacking if len(each) == 1}
        marks.append((Node(choice.where, {"properties": absent}),))
    return marks
