"""No schema, pattern or grammar holds the process: each is answered or refused."""

import json
import threading
from typing import Annotated, Literal

import pytest
from pydantic import BaseModel, Field, TypeAdapter

from ssd_local import Engine, GenerationError, SchemaMismatchError
from ssd_local._deadline import Cancelled, cancelled_by
from ssd_local._native import core
from ssd_local._text.grammar import schema as schemas
from ssd_local._text.grammar.compiler import GrammarCompiler
from ssd_local._text.grammar.schema import Schema


class Num(BaseModel):
    op: Literal["num"]
    value: int


class Add(BaseModel):
    left: "Expr"
    right: "Expr"
    op: Literal["add"]


class Mul(BaseModel):
    left: "Expr"
    right: "Expr"
    op: Literal["mul"]


Expr = Annotated[Num | Add | Mul, Field(discriminator="op")]


@pytest.fixture(scope="module")
def engine(tiny_target):
    with Engine(tiny_target, mode="ar") as engine:
        yield engine


@pytest.mark.parametrize("depth", [8, 80, 400])
def test_a_recursive_union_takes_steps_in_proportion_to_its_depth(depth, monkeypatch):
    monkeypatch.setattr(schemas, "MOST_VALIDATION_STEPS", 200 * depth)
    schema = Schema(json.dumps(TypeAdapter(Expr).json_schema()))

    def nested(innermost):
        rest = ', "right": {"op": "num", "value": 1}, "op": "mul"}'
        return '{"left": ' * depth + f'{{"op": "num", "value": {innermost}}}' + rest * depth

    assert schema.mismatch(nested("2")) is None
    assert "fits 0 choices" in schema.mismatch(nested("2.5"))


def test_a_reply_that_is_too_much_work_to_check_is_not_passed(engine, monkeypatch):
    monkeypatch.setattr(schemas, "MOST_VALIDATION_STEPS", 5)
    with pytest.raises(SchemaMismatchError, match="could not be checked"):
        engine.generate("Hi", json_schema={"const": [1, 2, 3], "items": {"type": "integer"}})


def doubling(levels, twice, last):
    definitions = {str(n): twice({"$ref": f"#/$defs/{n + 1}"}) for n in range(levels)}
    return {"$ref": "#/$defs/0", "$defs": definitions | {str(levels): last}}


def both(part):
    return {"properties": {"a": part, "b": part}, "required": ["a", "b"]}


@pytest.mark.parametrize("join", ["anyOf", "allOf"])
def test_references_that_double_are_followed_once(engine, join):
    schema = doubling(60, lambda part: {join: [part, part]}, {"pattern": "^a$"})
    assert engine.generate("Hi", json_schema=schema).text == '"a"'


def test_a_key_that_a_pattern_backtracks_on_is_answered(engine):
    key = "a" * 40 + "!"
    schema = {"patternProperties": {"^([a-z]+_?)+$": {}}, "required": [key]}
    result = engine.generate("Hi", json_schema=schema, logit_bias=dict.fromkeys(b"n}", 30))
    assert json.loads(result.text) == {key: None}


@pytest.mark.parametrize(
    ("schema", "message"),
    [
        ({"patternProperties": {"^(a|aa)+$": {}}, "required": ["a" * 60 + "!"]}, "takes too long"),
        ({"pattern": "((a{999}){999}){999}"}, "repeats itself"),
        ({"pattern": "(" * 40 + "a" + ")+b" * 40}, "repeats itself"),
        ({"pattern": "(?x)a{999 999 999}"}, "a comment or a flag"),
        ({"pattern": "a" * 20_001}, "over 20000 characters"),
        (doubling(16, both, {"const": 1}), "over 100000 values"),
        (
            doubling(30, lambda part: {"anyOf": [part | {"minimum": n} for n in (1, 2)]}, {}),
            "too complex",
        ),
    ],
    ids=range(7),
)
def test_what_would_run_away_is_refused(engine, schema, message):
    with pytest.raises(ValueError, match=message):
        engine.stream("Hi", json_schema=schema)


def test_so_is_a_grammar_of_too_many_characters(engine):
    characters = "".join(map(chr, range(0x10000, 0x10000 + 20_001)))
    with pytest.raises(ValueError, match="over 20000 different"):
        engine.stream("Hi", grammar=f'root ::= "{characters}"')


def test_the_work_for_one_token_is_interrupted(engine):
    """llguidance works out forced text to its end, which is 100 MB away."""
    schema = {"items": {"const": "a" * 1000}, "minItems": 100_000}
    with pytest.raises(GenerationError, match="over a second for one token"):
        engine.generate("Hi", json_schema=schema)
    assert engine.generate("Hi", json_schema={"const": 1}).text == "1"


def test_forced_text_of_which_only_the_start_is_tokenized_is_written_rightly(engine):
    result = engine.generate("Hi", json_schema={"const": "é" * 2000}, max_tokens=21)
    assert result.text == '"' + "é" * 10


def test_reading_and_validating_can_be_cancelled():
    schema, cancel = Schema("{}"), threading.Event()
    cancel.set()
    with cancelled_by(cancel):
        with pytest.raises(Cancelled):
            Schema("{}")
        with pytest.raises(Cancelled):
            schema.mismatch("1")


def test_a_caller_need_not_wait_for_the_compiler(monkeypatch):
    cancel, finish = threading.Event(), threading.Event()

    class SlowCompiler:
        def __init__(self, *_):
            pass

        def compile(self, *_):
            cancel.set()
            finish.wait(20)

    monkeypatch.setattr(core, "GrammarCompiler", SlowCompiler)
    with cancelled_by(cancel), pytest.raises(Cancelled):
        GrammarCompiler(None).compile('start: "a"', True)
    finish.set()
