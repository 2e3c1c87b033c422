"""llama-cpp-python's schema converter, corrected so that its grammars allow only valid JSON."""

import json
import math
import re
from collections.abc import Mapping
from typing import Any
from urllib.parse import unquote

from llama_cpp.llama_grammar import PRIMITIVE_RULES, STRING_FORMAT_RULES, SchemaConverter

from . import values
from .values import UnsupportedError

# The keywords that we can enforce, by type. On a value of another type they have no effect.
_KEYWORDS = {
    "object": ("properties", "required", "additionalProperties"),
    "array": ("items", "prefixItems", "minItems", "maxItems"),
    "string": ("pattern", "minLength", "maxLength"),
    "number": values.BOUNDS,
}
_CHOICES = ("$ref", "const", "enum", "anyOf", "oneOf", "allOf")
_UNSUPPORTED = (
    *("not", "if", "multipleOf", "uniqueItems", "contains", "unevaluatedItems", "$dynamicRef"),
    *("patternProperties", "propertyNames", "minProperties", "maxProperties", "dependencies"),
    *("dependentRequired", "dependentSchemas"),
)
_TYPES: dict[str, tuple[type, ...]] = {
    "object": (dict,),
    "array": (list,),
    "string": (str,),
    "number": (int, float),
    "integer": (int,),
    "boolean": (bool,),
    "null": (type(None),),
}
_MOST_RULES = 10_000

Schema = Mapping[str, Any]


def schema_to_gbnf(text: str) -> str:
    try:
        return _Converter(json.loads(text, parse_constant=_refuse_constant)).convert()
    except UnsupportedError as error:
        raise ValueError(
            f"json_schema has {error}, which cannot be enforced; take it out"
        ) from None
    except RecursionError:
        raise ValueError("json_schema is nested too deeply; flatten it") from None
    except (ValueError, LookupError, TypeError, AttributeError, OverflowError, re.error) as error:
        raise ValueError(f"json_schema is not a valid JSON schema: {error}") from None


def _refuse_constant(name: str) -> None:
    raise ValueError(f"JSON has no {name}")


class _Converter(SchemaConverter):
    # Nothing in the base class is annotated.
    _rules: dict[str, str]
    _add_rule: Any
    _add_primitive: Any

    def __init__(self, document: Schema) -> None:
        base: Any = super()
        base.__init__(prop_order={}, allow_fetch=False, dotall=False, raw_pattern=False)
        self._document = document
        self._visits = 0
        self._referred: dict[tuple[str, ...], str] = {}
        self._rules["char"] = values.CHARACTER  # theirs allows a raw line break

    def convert(self) -> str:
        self._rules["root"] = self.visit(self._document)
        return "\n".join(f"{name} ::= {rule}" for name, rule in self._rules.items())

    def visit(self, schema: Any, name: str = "") -> str:
        """Rules are numbered, because the names of properties could collide with others."""
        self._visits += 1
        if self._visits > _MOST_RULES:
            raise UnsupportedError(f"more than {_MOST_RULES} parts")
        name = f"part{self._visits}"
        return str(self._add_rule(name, self._rule({} if schema is True else schema, name)))

    def _rule(self, schema: Any, name: str) -> str:
        if not isinstance(schema, dict):
            raise ValueError(f"{json.dumps(schema)[:40]} stands where an object should")
        for keyword in _UNSUPPORTED:
            if schema.get(keyword, False) is not False:
                raise UnsupportedError(repr(keyword))
        limits = [key for keywords in _KEYWORDS.values() for key in keywords if key in schema]
        if choices := [key for key in _CHOICES if key in schema]:
            if others := choices[1:] + limits:
                raise UnsupportedError(f"{others[0]!r} beside {choices[0]!r}")
            return self._choice(schema, choices[0])

        implied = (kind for kind, keywords in _KEYWORDS.items() if set(keywords) & set(limits))
        kind = schema.get("type") or next(implied, None)
        if isinstance(kind, list):
            return " | ".join(self.visit({**schema, "type": each}) for each in kind)
        if kind is None:
            return str(self._add_primitive("value", PRIMITIVE_RULES["value"]))
        if kind not in _TYPES:
            raise ValueError(f"there is no type {kind!r}")
        return self._typed({**schema, "type": kind}, name)

    def _choice(self, schema: Schema, keyword: str) -> str:
        given, kinds = schema[keyword], _kinds(schema)
        if keyword == "$ref":
            if (key := (given, *kinds)) not in self._referred:
                name = self._referred[key] = f"ref{len(self._referred)}"
                self._rules[name] = self._any_of([self._follow(given)], kinds)
            return self._referred[key]
        given = [given] if keyword == "const" else given
        if not isinstance(given, list) or not given:
            raise ValueError(f"{keyword!r} needs a list that is not empty")
        if keyword == "allOf" and len(given) > 1:
            given = [self._merged(given)]
        if keyword not in ("const", "enum"):
            return self._any_of(given, kinds)
        classes = [each for kind in kinds for each in _TYPES[kind]]
        if not (fitting := [each for each in given if type(each) in classes]):
            raise ValueError(f"no value in {keyword!r} has its type")
        return " | ".join(self._format_literal(json.dumps(each)) for each in fitting)

    def _any_of(self, parts: list[Any], kinds: list[str]) -> str:
        """Those of their values that have one of these types."""
        if kinds == [*_TYPES]:
            return " | ".join(map(self.visit, parts))
        narrowed = []
        for given in parts:
            part: dict[str, Any] = {} if given is True else given
            common = [kind for kind in _kinds(part) if kind in kinds]
            if "number" in common:
                common.remove("integer")
            if common:
                narrowed.append(part | {"type": common})
        if not narrowed:
            raise ValueError("its types contradict each other")
        return " | ".join(map(self.visit, narrowed))

    def _typed(self, schema: Schema, name: str) -> str:
        kind = schema["type"]
        for count in ("Items", "Length"):
            if schema.get(f"min{count}", 0) > schema.get(f"max{count}", math.inf):
                raise ValueError(f"'min{count}' is above 'max{count}'")
        if kind == "array":
            return self._array(schema)
        if kind in ("integer", "number") and schema.keys() & values.BOUNDS:
            return values.bounded_number(schema)
        if kind == "string" and schema.keys() & _KEYWORDS["string"]:
            return self._string(schema)
        if kind == "object" and schema.keys() & _KEYWORDS["object"]:
            schema = _plain_object(schema)
        elif (
            f"{schema.get('format')}-string" in STRING_FORMAT_RULES
            or schema.get("format") == "uuid"
        ):
            schema = {"type": kind, "format": schema["format"]}
        else:
            schema = {"type": kind}
        base: Any = super()
        return str(base.visit(schema, name))

    def _string(self, schema: Schema) -> str:
        if "pattern" not in schema:
            lengths = schema.get("minLength", 0), schema.get("maxLength")
            return values.in_quotes(values.repeated("char", *lengths))
        if schema.get("minLength") or "maxLength" in schema:
            raise UnsupportedError("a length beside 'pattern'")
        return values.matching(schema["pattern"])

    def _array(self, schema: Schema) -> str:
        items = schema.get("prefixItems", schema.get("items", {}))
        least, most = schema.get("minItems", 0), schema.get("maxItems")
        if isinstance(items, list):
            if least > len(items):
                raise UnsupportedError("'minItems' beyond the items listed")
            inside = ' "," space '.join(map(self.visit, items[:most]))
        elif most == 0:
            inside = ""
        else:
            item = self.visit(items)
            further = self._add_rule(f"{item}-further", f'"," space {item}')
            rest = values.repeated(further, max(0, least - 1), most and most - 1)
            inside = f"({item} {rest})" + "?" * (least == 0)
        return f'"[" space {inside} "]" space'

    def _follow(self, reference: str) -> Any:
        if reference != "#" and not reference.startswith("#/"):
            raise UnsupportedError(f"a reference to {reference!r}, outside itself")
        found: Any = self._document
        try:
            for step in unquote(reference).split("/")[1:]:
                key = step.replace("~1", "/").replace("~0", "~")
                found = found[int(key) if isinstance(found, list) else key]
        except LookupError:
            raise ValueError(f"it has nothing at {reference!r}") from None
        return found

    def _merged(self, parts: list[Schema]) -> Schema:
        properties: dict[str, Any] = {}
        required = []
        plain = {"type", "properties", "required", "title", "description"}
        for part in (self._follow(part["$ref"]) if "$ref" in part else part for part in parts):
            own = part.get("properties", {})
            if part.keys() - plain or not own or own.keys() & properties.keys():
                raise UnsupportedError("an 'allOf' of more than separate properties")
            properties |= own
            required += part.get("required", [])
        return {"type": "object", "properties": properties, "required": required}

    def _format_literal(self, literal: str) -> str:
        """Quotes a JSON text for GBNF. The base class's version loses backslashes."""
        text = json.dumps(json.loads(literal), ensure_ascii=False)
        return '"' + re.sub(r'["\\]', r"\\\g<0>", text) + '"'


def _kinds(schema: Schema) -> list[str]:
    """The types that it allows. Integers are numbers too."""
    given = schema.get("type", [*_TYPES])
    named = given if isinstance(given, list) else [given]
    return [kind for kind in _TYPES if kind in named or (kind == "integer" and "number" in named)]


def _plain_object(schema: Schema) -> Schema:
    """Where properties are listed, no others are written: one might repeat a listed name."""
    others = schema.get("additionalProperties", True)
    if not isinstance(required := schema.get("required", []), list):
        raise ValueError("'required' needs a list of names")
    properties = dict(schema.get("properties", {}))
    for key in required:
        properties.setdefault(key, others)
    if not properties and others is True:
        return {"type": "object"}
    if "*" in properties:
        raise UnsupportedError("a property called '*'")
    return {
        "properties": properties,
        "required": required,
        "additionalProperties": not properties and others,
    }
