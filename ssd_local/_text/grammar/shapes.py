"""What an enforced schema says of a value, for notations other than JSON."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from .schema import Node, Schema

KINDS = ("string", "number", "boolean", "null", "array", "object")
_MOST_STEPS = 1000


class Property(NamedTuple):
    name: str
    node: Node | bool
    required: bool


def kind_of(value: Any) -> str:
    kinds = {str: "string", bool: "boolean", type(None): "null", list: "array", dict: "object"}
    return kinds.get(type(value), "number")


def choices(schema: Schema, node: Node | bool) -> list[tuple[str, Node]]:
    """The plain schemas of which a value must fit one, each for one of `KINDS`.

    Of several that all apply it merges the keywords, which may allow too much.
    """
    found = []
    for plain in _plain(schema, node, iter(range(_MOST_STEPS))):
        named = plain.get("type", KINDS)
        named = [named] if isinstance(named, str) else named
        values = [plain["const"]] if "const" in plain else plain.get("enum")
        for kind in KINDS:
            own = kind if kind in named or kind != "number" else "integer"
            if own not in named:
                continue
            if values is None:
                found.append((kind, plain | {"type": own}))
            elif fitting := [value for value in values if kind_of(value) == kind]:
                found.append((kind, {"type": own, "enum": fitting}))
    return found


def properties(node: Node) -> list[Property]:
    required = node.get("required", ())
    listed = node.get("properties", {})
    parts = listed | {name: True for name in required if name not in listed}
    allowed = {name: part for name, part in parts.items() if part is not False}
    return [Property(name, part, name in required) for name, part in allowed.items()]


def _plain(schema: Schema, node: Node | bool, steps: Iterator[int]) -> list[Node]:
    if isinstance(node, bool) or next(steps, None) is None:
        return [] if node is False else [{}]
    if "$ref" in node:
        return _plain(schema, schema.definitions[node["$ref"].rpartition("/")[2]], steps)
    if "anyOf" in node:
        return [plain for part in node["anyOf"] for plain in _plain(schema, part, steps)]
    if "allOf" not in node:
        return [node]
    merged: list[Node] = [{}]
    for part in node["allOf"]:
        own = _plain(schema, part, steps)
        merged = [_both(first, second) for first in merged for second in own][:_MOST_STEPS]
    return merged


def _both(first: Node, second: Node) -> Node:
    node = second | first
    if "properties" in node:
        node["properties"] = dict(first.get("properties", {}))
        for name, part in second.get("properties", {}).items():
            node["properties"].setdefault(name, part)
    if "required" in node:
        node["required"] = [*first.get("required", ()), *second.get("required", ())]
    return node
