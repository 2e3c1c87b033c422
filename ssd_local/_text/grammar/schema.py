"""The part of a JSON schema that a grammar can enforce, in the form that llguidance takes."""

import json
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from urllib.parse import unquote

from llguidance import LLMatcher

from ..._errors import quoted
from ..._limits import MOST_REPEATS, MOST_SCHEMA_PARTS
from .patterns import enforceable_pattern

Node = dict[str, Any]

# By the type that each implies where none is given.
_KEYWORDS = {
    "object": ("properties", "required", "additionalProperties", "patternProperties"),
    "array": ("items", "prefixItems", "minItems", "maxItems"),
    "string": ("pattern", "minLength", "maxLength"),
    "number": ("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum"),
}
_COPIED = (
    *("type", "const", "enum", "format", "multipleOf", "minLength", "maxLength"),
    *("minItems", "maxItems", "minProperties", "maxProperties", *_KEYWORDS["number"]),
)
_JOINS = ("$ref", "anyOf", "oneOf", "allOf")
_OTHER_PROPERTIES = ("additionalProperties", "patternProperties", "unevaluatedProperties")
_LARGEST_INTEGER = 10**18  # unless one is given: a small model may otherwise write digits for ever


class Schema:
    """`root` and `definitions` refer only to the latter, as `#/$defs/NAME`. Raises `ValueError`."""

    def __init__(self, text: str, name: str = "json_schema") -> None:
        self.text = text
        self.name = name
        self.definitions: dict[str, Node | bool] = {}
        self._references: dict[tuple[str, frozenset[str] | None], str] = {}
        self._pending: list[tuple[str, frozenset[str] | None]] = []
        self._parts: list[tuple[str, Node]] = []
        self._visits = 0
        try:
            with self._naming("#"):
                self._document = json.loads(text, parse_constant=_refuse_constant)
            self.root = self._enforced(self._document, "#")
            while self._pending:
                reference, shared = key = self._pending.pop()
                enforced = self._enforced(self._follow(reference), reference, shared)
                self.definitions[self._references[key]] = enforced
        except RecursionError:
            raise ValueError(f"{name} is nested too deeply; flatten it") from None

    def lark(self, node: Node | bool, space: str = " ") -> str:
        """For the root or a part of it. `space` is a pattern for what follows `,` and `:`."""
        style = {"item_separator": "," + space, "key_separator": ":" + space}
        options = style | {"whitespace_flexible": False, "lenient": True}
        own = node if isinstance(node, dict) else {"allOf": [node]}
        used = {"$defs": self.definitions} if '"$ref"' in json.dumps(own) else {}
        return f"%json {json.dumps(own | used | {'x-guidance': options}, ensure_ascii=False)}"

    def raise_first_fault(self) -> None:
        """After llguidance has refused the whole, finds a part that it refuses alone."""
        for where, part in self._parts:
            own = {name: part[name] for name in (*_COPIED, "pattern") if name in part}
            if fault := LLMatcher.validate_grammar(f"start: {self.lark(own)}"):
                raise ValueError(f"{self.name} at {where}: {reason_in(fault)}. Mend that part")

    def _enforced(self, given: Any, where: str, shared: frozenset[str] | None = None) -> Any:
        """With `shared`, it is one of several schemas for the same value, and they have those
        properties in common."""
        if isinstance(given, bool):
            return given
        with self._naming(where):
            self._count(given)
            joins = [keyword for keyword in _JOINS if keyword in given]
            sources = len(joins) + any(keyword in given for keyword in _KEYWORDS["object"])
            stands_alone = shared is None
            combines = stands_alone and (sources > 1 or len(given.get("allOf", ())) > 1)
            group = list(self._with_joined(given)) if combines else [given]
            names = Counter(name for each in group for name in each.get("properties", {}))
            if combines:
                shared = frozenset(name for name, count in names.items() if count > 1)

            node = self._limits(given) | self._object(given, where, shared)
            node |= self._array(given, where)
            self._parts.append((where, node))
            if stands_alone and not joins:
                _narrow(node)
            parts = [self._join(given, keyword, where, shared) for keyword in joins]
            if stands_alone and (closing := _closing(group, names)):
                if not combines:
                    return _merged(node, closing)
                parts.append(closing | ({} if "type" in node else {"type": "object"}))
            if not parts:
                return node
            return parts[0] if not node and len(parts) == 1 else {"allOf": [node, *parts]}

    def _limits(self, given: Node) -> Node:
        node = {name: given[name] for name in _COPIED if name in given}
        if node.get("minItems", 0) > MOST_REPEATS:
            raise ValueError(f"{self.name} has a minItems over {MOST_REPEATS}; lower it")
        for bound in ("minimum", "maximum"):  # draft 4 has switches for these
            exclusive = f"exclusive{bound.title()}"
            if isinstance(node.get(exclusive), bool) and node.pop(exclusive) and bound in node:
                node[exclusive] = node.pop(bound)
        if "pattern" in given and (pattern := enforceable_pattern(given["pattern"])) is not None:
            node["pattern"] = pattern
        return node

    def _object(self, given: Node, where: str, shared: frozenset[str] | None) -> Node:
        node: Node = {}
        for keyword in ("properties", "patternProperties"):
            for name, part in given.get(keyword, {}).items():
                also = frozenset[str]() if shared and name in shared else None
                enforced = self._enforced(part, f"{where}/{keyword}/{name}", also)
                node.setdefault(keyword, {})[name] = enforced
        if "required" in given:
            if not isinstance(given["required"], list):
                raise TypeError("'required' needs a list of names")
            node["required"] = given["required"]
        if "additionalProperties" not in given:
            return node
        others = self._enforced(given["additionalProperties"], f"{where}/additionalProperties")
        keys = given.get("propertyNames")
        keys = self._follow(keys["$ref"]) if isinstance(keys, dict) and "$ref" in keys else keys
        match keys:
            case {"enum": list(names)}:
                node["properties"] = dict.fromkeys(names, others) | node.get("properties", {})
            case {"pattern": pattern} if not node and enforceable_pattern(pattern) == pattern:
                node["patternProperties"] = {pattern: others}
            case _:
                return node | {"additionalProperties": others}
        return node | {"additionalProperties": False}

    def _array(self, given: Node, where: str) -> Node:
        is_older = isinstance(given.get("items"), list)
        first, rest = ("items", "additionalItems") if is_older else ("prefixItems", "items")
        node: Node = {}
        if first in given:
            listed = node["prefixItems"] = self._each(given, first, where)
            # A tuple is written whole and no longer, unless its schema says otherwise.
            node["minItems"] = given.get("minItems", min(len(listed), given.get("maxItems", 1e9)))
            if node["minItems"] <= len(listed):
                node["items"] = False
        if rest in given:
            node["items"] = self._enforced(given[rest], f"{where}/{rest}")
        return node

    def _join(self, given: Node, keyword: str, where: str, shared: frozenset[str] | None) -> Node:
        if keyword != "$ref":
            parts = self._each(given, keyword, where, shared)
            return {"allOf" if keyword == "allOf" else "anyOf": parts}
        self._follow(given["$ref"])
        if (key := (given["$ref"], shared)) not in self._references:
            self._references[key] = f"part{len(self._references)}"
            self._pending.append(key)
        return {"$ref": f"#/$defs/{self._references[key]}"}

    def _each(
        self, given: Node, keyword: str, where: str, shared: frozenset[str] | None = None
    ) -> list[Any]:
        if not isinstance(parts := given[keyword], list):
            raise TypeError(f"{keyword!r} needs a list")
        return [
            self._enforced(part, f"{where}/{keyword}/{index}", shared)
            for index, part in enumerate(parts)
        ]

    def _with_joined(self, given: Node) -> Iterator[Node]:
        """It, and every schema that it applies to the same value."""
        waiting, seen = [given], set()
        for node in waiting:
            if isinstance(node, dict) and id(node) not in seen:
                seen.add(id(node))
                self._count(node)
                yield node
                waiting += [self._follow(node["$ref"])] if "$ref" in node else []
                waiting += [part for keyword in _JOINS[1:] for part in node.get(keyword, ())]

    def _follow(self, reference: str) -> Any:
        if reference != "#" and not reference.startswith("#/"):
            raise TypeError(f"it refers to {quoted(reference)}, outside itself")
        found = self._document
        try:
            for step in unquote(reference).split("/")[1:]:
                key = step.replace("~1", "/").replace("~0", "~")
                found = found[int(key) if isinstance(found, list) else key]
        except (LookupError, TypeError, ValueError):
            raise TypeError(f"it has nothing at {quoted(reference)}") from None
        return found

    def _count(self, given: object) -> None:
        if not isinstance(given, dict):
            raise TypeError(f"{quoted(given)} stands where an object should")
        self._visits += 1
        if self._visits > MOST_SCHEMA_PARTS:
            raise ValueError(f"{self.name} has over {MOST_SCHEMA_PARTS} parts; simplify it")

    @contextmanager
    def _naming(self, where: str) -> Iterator[None]:
        try:
            yield
        except (TypeError, AttributeError, json.JSONDecodeError) as error:
            raise ValueError(
                f"{self.name} is not a valid JSON schema at {where}: {error}"
            ) from None


def reason_in(complaint: str) -> str:
    """llguidance's first line, without the position in a grammar that the user never saw."""
    return complaint.partition("\n")[0].rpartition("JSON schema: ")[2][:200]


def _refuse_constant(name: str) -> None:
    raise TypeError(f"JSON has no {name}")


def _narrow(node: Node) -> None:
    """To the values that whoever wrote it had in mind."""
    if node.keys() & {"const", "enum"}:
        return
    for kind, keywords in _KEYWORDS.items():
        if node.keys() & keywords:
            node.setdefault("type", kind)
    bounds = [node[name] for name in _KEYWORDS["number"] if name in node]
    if node.get("type") == "integer" and all(abs(each) < _LARGEST_INTEGER for each in bounds):
        node.setdefault("minimum", -_LARGEST_INTEGER)
        node.setdefault("maximum", _LARGEST_INTEGER)


def _closing(group: list[Node], names: Counter[str]) -> Node | None:
    """Where properties are listed, no others are written unless the schema provides for them."""
    required = [name for each in group for name in each.get("required", ())]
    others = [each[name] for each in group for name in _OTHER_PROPERTIES if name in each]
    needs_more = any(each.get("minProperties", 0) > len(names) for each in group)
    if any(each is not False for each in others) or needs_more or not (names or required or others):
        return None
    return {"properties": dict.fromkeys([*names, *required], True), "additionalProperties": False}


def _merged(node: Node, closing: Node) -> Node:
    if "additionalProperties" in node:
        return node
    return node | closing | {"properties": closing["properties"] | node.get("properties", {})}
