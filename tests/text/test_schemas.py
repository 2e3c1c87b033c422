"""A model with random weights writes whatever the grammar lets it, and jsonschema judges that."""

import json
import re
from typing import Literal

import jsonschema
import pytest
from pydantic import BaseModel, Field

from ssd_local import Engine, SchemaMismatchError
from ssd_local._text.grammar.validation import mismatch

from support.pydantic_models import MODELS, STRICTER_THAN_THEIR_SCHEMAS
from support.tiny import EOS

ENDINGS = dict.fromkeys(b'"]}', 4.0) | dict.fromkeys(b"\\,", 3.0) | {EOS: 9.0}
ENDINGS |= dict.fromkeys(b"eE", -30.0)  # no exponents, which a random model makes absurd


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
    "fraction": {"type": "number", "minimum": 0.5, "maximum": 0.75},
    "bound beside a choice": {"anyOf": [{"type": "integer"}], "minimum": 3, "maximum": 9},
    "long": {"type": "string", "maxLength": 10**6},
    "many values": {"enum": [f"value {n}" for n in range(15_000)]},
    "lazy pattern": {"type": "string", "pattern": r"^\d+?$"},
    "unevaluated": {"properties": {"a": {"const": 1}}, "unevaluatedProperties": False},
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
    assert len(finished) > 1  # a random model may write a number's digits for ever
    for text in finished:
        jsonschema.validate(json.loads(text), schema)


def replies(engine, schema, count=6):
    options = {"json_schema": schema, "logit_bias": ENDINGS, "temperature": 2, "mode": "ar"}
    results = (engine.generate("Hi", seed=seed, **options) for seed in range(count))
    return [json.loads(result.text) for result in results if result.finish_reason == "stop"]


def test_a_number_too_large_to_check_is_reported():
    assert "exponent is too large" in mismatch("{}", "1e" + "9" * 30)


def test_draft_4_has_switches_for_its_bounds(engine):
    schema = {"type": "integer", "minimum": 1, "exclusiveMinimum": True, "maximum": 2}
    assert set(replies(engine, schema)) == {2}


@pytest.mark.parametrize(("pattern", "prefix"), [("^https?://", 8), ("^[A-Z]", 1)])
def test_a_pattern_is_a_search(engine, pattern, prefix):
    found = replies(engine, {"type": "string", "pattern": pattern})
    assert all(re.search(pattern, text) for text in found)
    assert any(len(text) > prefix for text in found)


@pytest.mark.parametrize("model", MODELS, ids=lambda model: model.__name__)
def test_a_pydantic_models_reply_validates_or_is_reported(engine, model):
    options = {"json_schema": model.model_json_schema(), "logit_bias": ENDINGS, "mode": "ar"}
    finished = 0
    for seed in range(4):
        try:
            result = engine.generate("Hi", seed=seed, temperature=1.5, **options)
        except SchemaMismatchError as error:
            with pytest.raises(jsonschema.ValidationError):
                jsonschema.validate(json.loads(error.result.text), options["json_schema"])
            finished += 1
        else:
            if result.finish_reason == "stop":
                jsonschema.validate(json.loads(result.text), options["json_schema"])
                if model.__name__ not in STRICTER_THAN_THEIR_SCHEMAS:
                    model.model_validate_json(result.text)
                finished += 1
    assert finished


TWINS = {"type": "array", "items": {"const": 1}, "minItems": 2, "maxItems": 2, "uniqueItems": True}


@pytest.mark.parametrize(
    ("schema", "message"),
    [
        (TWINS, "non-unique"),
        ({"const": "ab", "pattern": "^(?!a)"}, "does not match"),
        ({"properties": {"n": {"const": 1, "not": {"const": 1}}}, "required": ["n"]}, "at $.n"),
    ],
    ids=range(3),
)
def test_what_no_grammar_can_enforce_is_checked_afterwards(engine, schema, message):
    stream, texts = engine.stream("Hi", json_schema=schema), []
    with pytest.raises(SchemaMismatchError, match=re.escape(message)) as raised:
        texts.extend(chunk.text for chunk in stream)
    assert raised.value.result == stream.result
    assert json.loads(stream.result.text) == json.loads("".join(texts))
    assert engine.generate("Hi", json_schema=schema, max_tokens=1).finish_reason == "length"


@pytest.mark.parametrize(
    ("schema", "message"),
    [
        ({"properties": {"n": {"minimum": 3, "maximum": 2}}, "required": ["n"]}, "#/properties/n"),
        ({"type": "string", "format": "date", "maxLength": 5}, "at #"),
        ({"type": "string", "pattern": "("}, "the pattern '(' is wrong"),
        ({"minItems": 10**6}, "minItems over 100000"),
        ({"$ref": "https://example.com/schema"}, "outside itself"),
        ({"$ref": "#/$defs/missing"}, "nothing at"),
        ({"type": "text"}, "Invalid type: text"),
        ({"properties": 5}, "not a valid JSON schema"),
        ({"required": "name"}, "list of names"),
        ({"const": float("nan")}, "no NaN"),
        ({"type": "object", "const": None}, "incompatible types"),
        ({"type": "null", "allOf": [{"type": "string"}]}, "incompatible types"),
        ({"minItems": 1, "maxItems": 0}, "greater than maxItems"),
        ({"enum": []}, "is empty"),
        ({"anyOf": [{}] * 10_001}, "over 10000 parts"),
        ('{"items":' * 5000 + "{}" + "}" * 5000, "nested too deeply"),
        ("{", "not a valid JSON schema"),
        ([], "a dict or JSON text"),
    ],
    ids=range(18),
)
def test_a_wrong_schema_is_refused(engine, schema, message):
    with pytest.raises(ValueError, match=re.escape(message)):
        engine.stream("Hi", json_schema=schema)
