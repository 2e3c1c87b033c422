"""A model with random weights writes whatever the grammar lets it, and jsonschema judges that."""

import json
import re
from itertools import islice
from typing import Literal

import jsonschema
import pytest
from pydantic import BaseModel, Field

from ssd_local import Engine, SchemaMismatchError

from support.pydantic_models import MODELS, STRICTER_THAN_THEIR_SCHEMAS
from support.tiny import EOS

ENDINGS = dict.fromkeys(b'"]}', 4.0) | dict.fromkeys(b"\\,", 3.0) | {EOS: 9.0}


class Pet(BaseModel):
    name: str = Field(min_length=1, max_length=8)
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
    "pattern": {"type": "string", "pattern": r"^(?:\d{3}-\w{1,9}\.[^a-y]|x.)$"},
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
    "multiple": {"type": "number", "multipleOf": 0.25, "minimum": -3},
    "tiny": {"exclusiveMinimum": 1e-40, "maximum": 2e-40},
    "huge": {"type": "integer", "maximum": -(10**25)},
    "counted": {"properties": {key: {"const": 1} for key in "abcd"}, "minProperties": 3},
    "keys": {"patternProperties": {"^a$|^b+$": {"const": 1}}, "additionalProperties": False},
    "constant": {"enum": [{"a": [1, None]}, [], "a"]},
    "impossible part": {"properties": {"a": {"minimum": 2, "maximum": 1}, "b": {"const": 1}}},
    "anchor": {"$ref": "#it", "$defs": {"a": {"$anchor": "it", "const": 1}}},
    "typed reference": {"type": "null", "$ref": "#/$defs/any", "$defs": {"any": {}}},
}


@pytest.fixture(scope="module")
def engine(tiny_target, tiny_draft):
    with Engine(tiny_target, draft=tiny_draft) as engine:
        yield engine


@pytest.mark.parametrize("schema", SCHEMAS.values(), ids=SCHEMAS)
def test_replies_fit_the_schema(engine, schema):
    options = {"json_schema": schema, "logit_bias": ENDINGS, "temperature": 3, "min_p": 0}
    results = (engine.generate("Hi", seed=seed, mode="sd", **options) for seed in range(64))
    # Most replies to a recursive schema fill the context, and which do depends on the processor.
    finished = [*islice((each.text for each in results if each.finish_reason == "stop"), 6)]
    assert len(finished) == 6
    for text in finished:
        jsonschema.validate(json.loads(text), schema)


def replies(engine, schema, count=6):
    options = {"json_schema": schema, "logit_bias": ENDINGS, "temperature": 2, "mode": "ar"}
    results = (engine.generate("Hi", seed=seed, **options) for seed in range(count))
    return [json.loads(result.text) for result in results if result.finish_reason == "stop"]


@pytest.mark.parametrize(
    "schema",
    [{"type": "number"}, {"exclusiveMinimum": 0, "maximum": 1}, {"type": ["integer", "null"]}, {}],
    ids=str,
)
@pytest.mark.parametrize("digit", "09")
def test_a_number_ends_though_the_model_would_go_on(engine, schema, digit):
    bias = dict.fromkeys(b"0123456789.", 30) | {ord(digit): 60, EOS: -30}
    result = engine.generate("Hi", json_schema=schema, logit_bias=bias, max_tokens=40, mode="ar")
    assert result.finish_reason == "stop"
    assert len(result.text.replace(".", "").lstrip("0")) <= (19 if "null" in str(schema) else 17)


@pytest.mark.parametrize("format", ["uri", "email", "hostname", "duration", "time", "date-time"])
def test_no_format_has_a_part_that_cannot_be_left(engine, format):
    """This model writes a letter or a digit while it may, and otherwise tries to end."""
    bias = {ord("w"): 90, ord("1"): 80, ord('"'): 70, ord("."): 60}
    schema = {"type": "string", "format": format}
    result = engine.generate("Hi", json_schema=schema, logit_bias=bias, max_tokens=450, mode="ar")
    if format == "uri":  # What follows the scheme is long, but it may end at any character.
        assert re.match(r'"\w{2,20}://', result.text)
    else:
        assert result.finish_reason == "stop"


def test_an_optional_property_may_follow_a_later_one_and_required_ones_keep_their_order(engine):
    schema = {"properties": {key: {"const": 0} for key in "abcd"}, "required": ["b", "d"]}
    bias = {ord(key): 20 * rank for rank, key in enumerate(",acbd", 1)}
    result = engine.generate("Hi", json_schema=schema, logit_bias=bias)
    assert list(json.loads(result.text)) == ["b", "d", "c", "a"]


def test_a_whole_number_with_a_point_is_an_integer(engine):
    schema = {"items": {"minLength": 4.0, "maxLength": 4.0}, "minItems": 1.0, "maxItems": 1e0}
    assert {len(text) for (text,) in replies(engine, schema)} == {4}


@pytest.mark.parametrize(
    ("schema", "values"),
    [
        ({"oneOf": [{"enum": [1, 2]}, {"enum": [2, 3]}]}, [1, 3]),
        ({"type": "boolean", "not": {"const": True}}, [False]),
        ({"enum": [2**63 + 1]}, [2**63 + 1]),
        (
            {
                "properties": {"a": {"const": 0}, "b": {"const": 0}},
                "oneOf": [{"required": ["a"]}, {"required": ["b"]}],
            },
            [{"a": 0}, {"b": 0}],
        ),
    ],
    ids=range(4),
)
def test_the_grammar_steers_clear_of_a_mismatch_where_it_can(engine, schema, values):
    bias = dict.fromkeys(b"2t,", 30)
    for seed in range(3):
        result = engine.generate("Hi", json_schema=schema, logit_bias=bias, seed=seed)
        assert json.loads(result.text) in values


def test_a_pattern_may_spell_a_character_as_javascript_does(engine):
    assert set(replies(engine, {"pattern": r"^\u{1F40D}$"}, count=1)) == {"🐍"}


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
        ({"pattern": "^(?!a)ab$"}, "does not match"),
        ({"properties": {"n": {"pattern": "^a$", "not": {}}}, "required": ["n"]}, "at $.n"),
        ({"oneOf": [{"pattern": "^ab$"}, {"pattern": "^ab$", "maxLength": 2}]}, "2 choices"),
    ],
    ids=range(4),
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
        ({"minItems": 10**6}, "#/minItems is over 100000"),
        ({"$ref": "https://example.com/schema"}, "outside itself"),
        ({"$ref": "#/$defs/missing"}, "nothing at"),
        ({"type": "text"}, "at #/type: it needs one or more of"),
        ({"type": None}, "at #/type"),
        ({"maxLength": 4.5}, "#/maxLength: it needs an integer"),
        ({"not": {"enum": 3}}, "#/not/enum: it needs a list"),
        ({"exclusiveMinimum": 1.7976931348623157e308}, "allows no value"),
        ({"multipleOf": 0}, "above 0"),
        ({"anyOf": [{"$ref": "#"}, {}]}, "refers to itself"),
        ({"items": {"$ref": "#"}, "minItems": 1}, "allows no value"),
        ('{"const": "\\ud800"}', "surrogates"),
        ({"properties": 5}, "not a valid JSON schema"),
        ({"required": "name"}, "list of names"),
        ({"const": float("nan")}, "not JSON compliant"),
        ({"type": "object", "const": None}, "allows no value"),
        ({"type": "null", "allOf": [{"type": "string"}]}, "allows no value"),
        ({"minItems": 1, "maxItems": 0}, "allows no value"),
        ({"enum": []}, "allows no value"),
        ({"anyOf": [{} for _ in range(10_001)]}, "over 10000 parts"),
        ('{"items":' * 5000 + "{}" + "}" * 5000, "nested too deeply"),
        ("{", "not a valid JSON schema"),
        ([], "a dict or JSON text"),
    ],
    ids=range(26),
)
def test_a_wrong_schema_is_refused(engine, schema, message):
    with pytest.raises(ValueError, match=re.escape(message)):
        engine.stream("Hi", json_schema=schema)
