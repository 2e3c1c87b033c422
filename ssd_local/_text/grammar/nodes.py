"""Reads a JSON schema of any draft into a graph of nodes, and refuses one that is malformed."""

import json
from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass, field
from graphlib import CycleError, TopologicalSorter
from typing import Any, NoReturn

from ..._errors import quoted
from ..._limits import MOST_REPEATS, MOST_SCHEMA_PARTS
from .budget import Budget
from .patterns import PatternError, compiled

_TYPES = ("string", "number", "integer", "boolean", "null", "array", "object")
_KINDS = {str: "string", bool: "boolean", type(None): "null", list: "array", dict: "object"}
_LARGEST_DOUBLE = 1.7976931348623157e308


@dataclass(eq=False, repr=False)
class Node:
    """One schema, with the keywords of draft 2020-12 that restrict a value.

    A schema within it is a node too. `$ref` has become one more of `allOf`, and `type` a list.
    `enum` and `const` are dicts, from what `comparable` gives to the value.
    """

    where: str
    keywords: dict[str, Any] = field(default_factory=dict)

    def get(self, keyword: str, default: Any = None) -> Any:
        return self.keywords.get(keyword, default)


def kind_of(value: Any) -> str:
    return _KINDS.get(type(value), "number")


def is_integer(value: Any) -> bool:
    return type(value) is int or (type(value) is float and value.is_integer())


def comparable(value: Any) -> Hashable:
    """Is equal for values that JSON Schema counts as equal: 1 and 1.0, but not 1 and true."""
    if isinstance(value, dict):
        return frozenset((key, comparable(each)) for key, each in value.items())
    if isinstance(value, list):
        return ("array", *map(comparable, value))
    return kind_of(value), value


def read_nodes(text: str, name: str, budget: Budget) -> Node:
    """Returns the root. Raises `ValueError`, which begins with `name`."""
    return _Reader(name, budget).read(text)


class _Reader:
    def __init__(self, name: str, budget: Budget) -> None:
        self._name = name
        self._budget = budget
        self._nodes: dict[int, Node] = {}
        self._found: list[tuple[Node, dict[str, Any]]] = []
        self._document: Any = None
        self._anchors: dict[str, Any] = {}
        self._readers: dict[str, Callable[[Any, str], Any]] = {
            keyword: reader
            for reader, keywords in {
                self._types: "type",
                self._enum: "enum",
                self._const: "const",
                self._switch: "uniqueItems",
                self._text: "format",
                self._pattern: "pattern",
                self._number: "minimum maximum exclusiveMinimum exclusiveMaximum",
                self._divisor: "multipleOf",
                self._least: "minLength minItems minProperties minContains",
                self._count: "maxLength maxItems maxProperties maxContains",
                self._names: "required",
                self._node: "not if then else items contains unevaluatedItems propertyNames "
                "additionalProperties unevaluatedProperties",
                self._list: "allOf anyOf oneOf prefixItems",
                self._by_name: "properties",
                self._by_pattern: "patternProperties",
                self._dependencies: "dependencies dependentRequired dependentSchemas",
            }.items()
            for keyword in keywords.split()
        }

    def read(self, text: str) -> Node:
        try:
            document = json.loads(text, object_hook=self._noting_anchors)
            json.dumps(document, ensure_ascii=False, allow_nan=False).encode()
        except ValueError as error:
            self._fail("#", str(error))
        self._document = document
        root = self._node(document, "#")
        for node, given in self._found:  # The list grows meanwhile.
            self._fill(node, given)
        try:
            TopologicalSorter({node: _for_same_value(node) for node, _ in self._found}).prepare()
        except CycleError as error:
            self._fail(error.args[1][0].where, "it refers to itself, with no part in between")
        return root

    def _noting_anchors(self, given: dict[str, Any]) -> dict[str, Any]:
        for keyword in ("$anchor", "$dynamicAnchor"):
            if isinstance(given.get(keyword), str):
                self._anchors[f"#{given[keyword]}"] = given
        return given

    def _fill(self, node: Node, given: dict[str, Any]) -> None:
        own = node.keywords
        for keyword, spelt, value in _in_newest_draft(given):
            if reader := self._readers.get(keyword):
                self._budget.spend()
                own[keyword] = reader(value, f"{node.where}/{spelt}")
        for keyword in ("$ref", "$dynamicRef", "$recursiveRef"):
            if keyword in given:
                target = self._follow(given[keyword], f"{node.where}/{keyword}")
                own["allOf"] = [*own.get("allOf", ()), target]
        for keyword in ("dependencies", "dependentRequired"):
            if keyword in own:
                own["dependentSchemas"] = [*own.get("dependentSchemas", ()), *own.pop(keyword)]

    def _follow(self, given: Any, where: str) -> Node:
        from referencing import Registry, Resource  # It is slow to import.
        from referencing.exceptions import Unresolvable

        if not (reference := self._text(given, where)).startswith("#"):
            self._fail(where, f"it refers to {quoted(reference)}, outside itself")
        resolver = Registry[Any]().resolver_with_root(Resource.opaque(self._document))
        try:
            target = self._anchors.get(reference) or resolver.lookup(reference).contents
        except (Unresolvable, TypeError, ValueError):
            self._fail(where, f"it has nothing at {quoted(reference)}")
        return self._node(target, reference)

    def _node(self, given: Any, where: str) -> Node:
        self._budget.spend()
        if isinstance(given, bool):
            return Node(where, {} if given else {"type": []})
        self._need(isinstance(given, dict), "a schema", given, where)
        if id(given) not in self._nodes:
            if len(self._nodes) == MOST_SCHEMA_PARTS:
                raise ValueError(f"{self._name} has over {MOST_SCHEMA_PARTS} parts; simplify it")
            # A path is cut in its middle, or deep paths of long names would take quadratic room.
            node = Node(where if len(where) < 300 else f"{where[:100]}...{where[-150:]}")
            self._nodes[id(given)] = node
            self._found.append((node, given))
        return self._nodes[id(given)]

    def _list(self, given: Any, where: str) -> list[Node]:
        self._need(isinstance(given, list), "a list of schemas", given, where)
        return [self._node(each, f"{where}/{index}") for index, each in enumerate(given)]

    def _by_name(self, given: Any, where: str) -> dict[str, Node]:
        self._need(isinstance(given, dict), "an object of schemas", given, where)
        return {name: self._node(each, f"{where}/{name}") for name, each in given.items()}

    def _by_pattern(self, given: Any, where: str) -> dict[str, Node]:
        nodes = self._by_name(given, where)
        return {self._pattern(pattern, where): node for pattern, node in nodes.items()}

    def _dependencies(self, given: Any, where: str) -> list[tuple[str, Node]]:
        self._need(isinstance(given, dict), "an object", given, where)
        return [
            (name, Node(where, {"required": self._names(each, f"{where}/{name}")}))
            if isinstance(each, list)
            else (name, self._node(each, f"{where}/{name}"))
            for name, each in given.items()
        ]

    def _types(self, given: Any, where: str) -> list[str]:
        listed = given if isinstance(given, list) else [given]
        wanted = f"one or more of {', '.join(map(json.dumps, _TYPES))}"
        self._need(all(each in _TYPES for each in listed), wanted, given, where)
        return list(dict.fromkeys(listed))

    def _enum(self, given: Any, where: str) -> dict[Hashable, Any]:
        self._need(isinstance(given, list), "a list", given, where)
        return {comparable(each): each for each in given}

    def _const(self, given: Any, where: str) -> dict[Hashable, Any]:
        return self._enum([given], where)

    def _names(self, given: Any, where: str) -> list[str]:
        fits = isinstance(given, list) and all(isinstance(each, str) for each in given)
        self._need(fits, "a list of names", given, where)
        return list(dict.fromkeys(given))

    def _switch(self, given: Any, where: str) -> bool:
        self._need(isinstance(given, bool), "true or false", given, where)
        return bool(given)

    def _text(self, given: Any, where: str) -> str:
        self._need(isinstance(given, str), "a string", given, where)
        return str(given)

    def _pattern(self, given: Any, where: str) -> str:
        try:
            compiled(self._text(given, where))
        except PatternError as error:
            self._fail(where, str(error))
        self._budget.deadline.check()
        return str(given)

    def _number(self, given: Any, where: str) -> Any:
        fits = kind_of(given) == "number" and abs(given) <= _LARGEST_DOUBLE
        self._need(fits, "a number", given, where)
        return given

    def _divisor(self, given: Any, where: str) -> Any:
        self._need(self._number(given, where) > 0, "a number above 0", given, where)
        return given

    def _count(self, given: Any, where: str) -> int:
        self._need(is_integer(given) and given >= 0, "an integer, 0 or more", given, where)
        return int(given)

    def _least(self, given: Any, where: str) -> int:
        if self._count(given, where) > MOST_REPEATS:
            raise ValueError(f"{self._name} at {where} is over {MOST_REPEATS}; lower it")
        return int(given)

    def _need(self, fits: bool, wanted: str, given: Any, where: str) -> None:
        if not fits:
            shown = json.dumps(given) if isinstance(given, bool | None) else quoted(given)
            self._fail(where, f"it needs {wanted}, not {shown}")

    def _fail(self, where: str, fault: str) -> NoReturn:
        raise ValueError(f"{self._name} is not a valid JSON schema at {where}: {fault}") from None


def _in_newest_draft(given: dict[str, Any]) -> Iterator[tuple[str, str, Any]]:
    """Yields each keyword's name in draft 2020-12, its name as it was given, and its value."""
    renamed = {}
    if isinstance(given.get("items"), list):
        renamed = {"items": "prefixItems", "additionalItems": "items"}
    for bound in ("minimum", "maximum"):
        if given.get(exclusive := f"exclusive{bound.title()}") is True:
            renamed[bound] = exclusive
    for keyword, value in given.items():
        if not (keyword.startswith("exclusive") and isinstance(value, bool)):
            yield renamed.get(keyword, keyword), keyword, value


def _for_same_value(node: Node) -> list[Node]:
    return [
        *(each for keyword in ("allOf", "anyOf", "oneOf") for each in node.get(keyword, ())),
        *filter(None, map(node.get, ("not", "if", "then", "else"))),
        *(each for _, each in node.get("dependentSchemas", ())),
    ]
