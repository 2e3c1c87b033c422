"""A model with random weights writes whatever the grammar lets it, and jsonschema judges that."""

import json
import re
from typing import Literal

import jsonschema
import pytest
from pydantic import BaseModel, Field


from ssd_local import Engine

ENDINGS = dict.fromkeys(b'"]}', 4.0) | dict.fromkeys(b"\\\n", 3.0)


class Pet(BaseModel):
    name: str = Field(min_length=1, max_length=500)
    kind: Literal["cat", 'a "dog"', "back\\slash", "🐍\n"]
    age: int = Field(ge=0, lt=30)


class pet_owner(BaseModel):
    """A name that is no rule's, for a model that holds itself."""

    pets: list[Pet] = Field(max_length=2)
    share: float = Field(gt=0, le=1)
    friend: "pet_owner | None" = None


SCHEMAS = {
    "pydantic": pet_owner.model_json_schema(),
    "anything": {"description": "Any value."},
    "any object": {"type": "object"},
    "names of rules": {"required": ["root", "", "integral_part", "space", 'q"', "char"]},
    "map": {"type": "object", "additionalProperties": {"type": "boolean"}},
    "nullable": {"type": ["object", "null"], "properties": {"a": {"const": 1}}, "required": ["a"]},
    "counts": {"type": "array", "items": {"type": "null"}, "minItems": 2, "maxItems": 1000},
    "tuple": {"prefixItems": [{"type": "integer"}, {"type": "string", "format": "uuid"}]},
    "pattern": {"type": "string", "pattern": r"^(?:\d{3}-\w+\.[^a-y]|x.)$"},
    "negative": {"type": "number", "minimum": -12, "exclusiveMaximum": 0},
    "itself": {"anyOf": [{"type": "null"}, {"type": "array", "items": {"$ref": "#"}}]},
    "all of": {"allOf": [{"properties": {key: {"const": key}}, "required": [key]} for key in "ab"]},
    "typed enum": {"type": "integer", "enum": ["a", 1, None, True]},
    "typed choice": {"type": "integer", "anyOf": [{"type": "string"}, {"type": "number"}]},
    "typed reference": {"type": "null", "$ref": "#/$defs/any", "$defs": {"any": {}}},
}


@pytest.fixture(scope="module")
def engine(tiny_target, tiny_draft):
    with Engine(tiny_target, draft=tiny_draft) as engine:
        yield engine


@pytest.mark.parametrize("schema", SCHEMAS.values(), ids=SCHEMAS)
def test_replies_fit_the_schema(engine, schema):
    options = {"json_schema": schema, "logit_bias": ENDINGS, "temperature": 3, "min_p": 0}
    results = [engine.generate("Hi", seed=seed, mode="sd", **options) for seed in range(8)]
    finished = [result.text for result in results if result.finish_reason == "stop"]
    assert len(finished) > 4
    for text in finished:
        jsonschema.validate(json.loads(text), schema)


@pytest.mark.parametrize(
    ("schema", "message"),
    [
        ({"type": "array", "uniqueItems": True}, "'uniqueItems', which cannot be enforced"),
        ({"anyOf": [{"type": "integer"}], "minimum": 3}, "'minimum' beside 'anyOf'"),
        ({"type": "number", "maximum": 0.5}, "not a whole number"),
        ({"type": "integer", "minimum": 3, "maximum": 2}, "no number between"),
        ({"type": "string", "pattern": r"^(?=a)b$"}, "in a pattern"),
        ({"type": "string", "maxLength": 10**6}, "2000 or more"),
        ({"$ref": "https://example.com/schema"}, "outside itself"),
        ({"$ref": "#/$defs/missing"}, "nothing at"),
        ({"$ref": "#"}, "begin with itself"),
        ({"type": "text"}, "no type 'text'"),
        ({"properties": 5}, "not a valid JSON schema"),
        ({"required": "name"}, "list of names"),
        ({"const": float("nan")}, "no NaN"),
        ({"type": "object", "const": None}, "no value in 'const' has its type"),
        ({"type": "null", "allOf": [{"type": "string"}]}, "contradict"),
        ({"minItems": 1, "maxItems": 0}, "'minItems' is above 'maxItems'"),
        ({"enum": []}, "not empty"),
        ('{"items":' * 5000 + "{}" + "}" * 5000, "nested too deeply"),
        ("{", "not a valid JSON schema"),
        ([], "a dict or JSON text"),
    ],
    ids=range(20),
)
def test_what_cannot_be_enforced_is_refused(engine, schema, message):
    with pytest.raises(ValueError, match=re.escape(message)):
        engine.stream("Hi", json_schema=schema)
