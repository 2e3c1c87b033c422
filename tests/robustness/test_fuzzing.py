"""What we parse ourselves is understood rightly, or refused by the error that callers expect.

Each test also counts both outcomes, since code that refused everything would otherwise pass.
"""

import json
import re
from collections import Counter
from functools import partial

import jsonschema
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ssd_local import Engine, Error, GenerationError, ModelError, PromptError, SchemaMismatchError
from ssd_local._bench.prompts import read_tasks
from ssd_local._chat import saved
from ssd_local._models.names import Repository, parse_name
from ssd_local._models.store import converted_path
from ssd_local._server.protocols.completions import parse_chat, parse_completion
from ssd_local._server.protocols.message_requests import parse_message
from ssd_local._server.protocols.response_requests import parse_response
from ssd_local._server.requests import Served, fields_of
from ssd_local._text.files import decode_text
from ssd_local._text.grammar.budget import Budget
from ssd_local._text.grammar.nodes import read_nodes
from ssd_local._text.grammar.validation import Validator

BOUNDS = ("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum")
TEXT = st.text(st.characters(), max_size=8)
SCALARS = st.none() | st.booleans() | st.integers(-2, 5) | st.integers() | st.floats() | TEXT


def documents(keys, words):
    def containers(inside):
        entries = st.dictionaries(st.sampled_from(keys.split()), inside, max_size=3)
        return entries | st.lists(inside, max_size=3)

    return st.recursive(st.sampled_from(words.split()) | SCALARS, containers, max_leaves=8)


def joined(pieces, most):
    return st.lists(st.sampled_from(pieces), max_size=most).map("".join)


def outcomes(attempt, inputs, refusals, effort=10):
    """Counts what `attempt` returns for drawn inputs, or "refused"."""
    counts = Counter()

    @settings(max_examples=effort * settings.default.max_examples)
    @given(inputs)
    def check(drawn):
        try:
            counts[attempt(drawn) or "taken"] += 1
        except SchemaMismatchError:  # It is a GenerationError, but it refuses no input.
            raise
        except refusals as error:
            counts["refused" if str(error) else "unexplained"] += 1

    check()
    assert "unexplained" not in counts
    return counts


def both_are_common(counts, outcome="taken"):
    return min(counts[outcome], counts["refused"]) >= 0.03 * counts.total()


@pytest.fixture(scope="module")
def engine(tiny_target, tiny_draft):
    with Engine(tiny_target, tiny_draft, mode="sd") as engine:
        yield engine


@pytest.fixture(scope="module")
def file(tmp_path_factory):
    return tmp_path_factory.mktemp("fuzzing") / "file"


GBNF = [
    *('"a"', '""', '"\\x00"', '"\\UFFFFFFFF"', '"é"', "[a-c]", "[^a]", "[z-a]", ".", "<[97]>"),
    *("<[999]>", "!<s>", " root ", " b ", "(", ")", "|", "*", "+", "?", "{2}", "{0,3}", "{1,}"),
    *("\n", "#", '"', "[", "\\", "::="),
]


def test_any_text_as_a_grammar(engine, capfd):
    def attempt(rules):
        engine.generate("Hi", grammar="root ::= {}\nb ::= {}".format(*rules), max_tokens=6, seed=1)

    rules = st.tuples(joined(GBNF, 5), joined(GBNF[:20], 3))
    assert both_are_common(outcomes(attempt, rules, (ValueError, GenerationError)))
    assert capfd.readouterr() == ("", "")


def expressions_around(inner):
    """Each as GBNF and as a regular expression, which differ only in their strings."""
    pairs = st.tuples(inner, st.sampled_from([" ", " | "]), inner).map("".join)
    repeats = st.sampled_from(["", "?", "{2}", "{1,3}"])
    return st.tuples(pairs, repeats).map(lambda parts: "({}){}".format(*parts))


@settings(max_examples=3 * settings.default.max_examples)
@given(st.recursive(st.sampled_from(['"c"', '"dé"', "[e-g]"]), expressions_around, max_leaves=4))
def test_a_valid_grammar_is_taken_and_obeyed(engine, expression):
    result = engine.generate("Hi", grammar=f"root ::= {expression}", seed=1)
    assert result.finish_reason == "stop"
    assert re.fullmatch(re.sub('[" ]', "", expression), result.text)


KINDS = st.sampled_from(["object", "array", "string", "number", "integer", "boolean", "null"])


def schemas_around(inner, with_unenforced=False):
    counts = st.integers(-1, 3)
    patterns = joined(["a", "[b-c]", "(", ")", "|", "+", "{2}", "^", "."], 4)
    values = {
        "type": KINDS | st.lists(KINDS, max_size=2),
        "properties": st.dictionaries(st.sampled_from("ab"), inner),
        "required": st.lists(st.sampled_from("ab"), unique=True),
        "pattern": patterns,
        "$ref": st.sampled_from(["#", "#/items", "#/properties/a"]),
        "const": SCALARS,
        "enum": st.lists(SCALARS, max_size=3),
        "multipleOf": st.sampled_from([2, 0.5]),
        **dict.fromkeys(["items", "additionalProperties"], inner | st.booleans()),
        **dict.fromkeys(["prefixItems", "anyOf", "allOf"], st.lists(inner, max_size=2)),
        **dict.fromkeys(
            ["minItems", "maxItems", "minLength", "maxLength", "maxProperties"], counts
        ),
        **dict.fromkeys(BOUNDS, counts | st.floats(-20, 20)),
    }
    if with_unenforced:
        single = "not if then else contains propertyNames unevaluatedItems unevaluatedProperties"
        values |= dict.fromkeys(single.split(), inner | st.booleans())
        values |= dict.fromkeys(["minContains", "maxContains", "minProperties"], counts)
        values |= {
            "oneOf": st.lists(inner, max_size=3),
            "uniqueItems": st.booleans(),
            "patternProperties": st.dictionaries(st.sampled_from(["^a", "[bc]"]), inner),
            "dependentRequired": st.dictionaries(st.sampled_from("ab"), values["required"]),
            "dependentSchemas": values["properties"],
        }
    keys = st.lists(st.sampled_from([*values, "type", "type"]), max_size=3)
    return keys.flatmap(lambda chosen: st.fixed_dictionaries({key: values[key] for key in chosen}))


def schemas(with_unenforced):
    around = partial(schemas_around, with_unenforced=with_unenforced)
    return st.recursive(around(st.just({}) | SCALARS), around, max_leaves=4)


@pytest.mark.parametrize("with_unenforced", [False, True])
def test_schemas(engine, with_unenforced):
    """Only a schema may be refused. Once a reply has begun, it must fit or be reported."""

    def attempt(schema):
        closing = dict.fromkeys([*b'"]}', 258], 5)
        options = {"logit_bias": closing, "max_tokens": 30, "seed": 1}
        try:
            stream = engine.stream("Hi", json_schema=schema, **options)
        except ValueError as error:
            return "refused" if "json_schema" in str(error) else "unexplained"
        judge = jsonschema.Draft202012Validator(schema)
        try:
            list(stream)
        except SchemaMismatchError as error:
            if not with_unenforced or judge.is_valid(json.loads(error.result.text)):
                raise
            return "reported"
        if stream.result.finish_reason == "length":
            return "cut short"
        judge.validate(json.loads(stream.result.text))
        return "validated"

    counts = outcomes(attempt, schemas(with_unenforced), refusals=(), effort=6)
    assert both_are_common(counts, "validated"), counts


def test_our_validation_agrees_with_the_jsonschema_package():
    def attempt(drawn):
        schema, values = drawn
        try:
            root = read_nodes(json.dumps(schema), "It", Budget(10_000, AssertionError))
        except ValueError:
            return "refused"
        ours = Validator(Budget(100_000, AssertionError))
        theirs = jsonschema.Draft202012Validator(schema)
        verdicts = [theirs.is_valid(value) for value in values]
        assert [ours.fault(root, value) is None for value in values] == verdicts
        return "told apart" if len(set(verdicts)) == 2 else "alike"

    scalars = st.sampled_from([None, True, False, -1, 0, 1, 1.0, 1.5, 2, "", "a", "bb"])
    value = st.recursive(
        scalars,
        lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from("abc"), inner),
        max_leaves=4,
    )
    drawn = st.tuples(schemas(with_unenforced=True), st.lists(value, min_size=4, max_size=6))
    assert both_are_common(outcomes(attempt, drawn, refusals=(), effort=6), "told apart")


VALUES = documents(
    "role content type text schema json_schema include_usage 1 name",
    "user system text json_object json_schema auto",
)
FIELDS = (
    "messages prompt max_tokens max_completion_tokens temperature top_k seed stop logit_bias "
    "logprobs top_logprobs response_format stream stream_options echo n tools grammar json_schema "
    "chat_template_kwargs tool_choice think thinking reasoning continue_final_message"
)
HI = [{"role": "user", "content": "Hi"}]
ITEMS = documents(
    "type role content text name id call_id input arguments output tool_use_id input_schema "
    "parameters tools namespace mode format schema effort thinking summary source",
    "user assistant text function custom namespace reasoning function_call function_call_output "
    "tool_use tool_result tool auto any allowed_tools json_schema enabled",
)
ROUTES = {
    "chat": (parse_chat, {"messages": HI}, FIELDS, VALUES),
    "text": (parse_completion, {"prompt": "Hi"}, FIELDS, VALUES),
    "responses": (
        parse_response,
        {"input": "Hi"},
        "input instructions tools tool_choice text reasoning include top_logprobs store metadata "
        "max_output_tokens temperature stream",
        ITEMS,
    ),
    "messages": (
        parse_message,
        {"messages": HI, "max_tokens": 2},
        "messages system tools tool_choice thinking output_config output_format stop_sequences "
        "metadata top_k stream",
        ITEMS,
    ),
}


@pytest.mark.parametrize("route", ROUTES)
def test_requests_to_the_server(engine, route):
    parse, usual, names, values = ROUTES[route]
    served = Served("model", engine._generator, {"max_tokens": 2}, 4)
    answers = []

    def attempt(fields):
        completion = parse(fields_of(json.dumps(usual | fields).encode()), served)
        results = [served.generator.start(choice).read_to_end() for choice in completion.choices]
        answers.append((completion.writer, results))

    values = st.sampled_from([None, 0, 1, 2, True, False, "c"]) | values
    fields = st.dictionaries(st.sampled_from(names.split()), values, min_size=1, max_size=2)
    refusals = (ValueError, PromptError, GenerationError)
    assert both_are_common(outcomes(attempt, fields, refusals, effort=6))
    for writer, results in answers:
        usage = json.loads(json.dumps(writer.whole(results), allow_nan=False))["usage"]
        tokens = sum(len(result.tokens) for result in results)
        assert usage.get("completion_tokens", usage.get("output_tokens")) == tokens


JUNK = documents("version messages role content type text prompt category", "user text")


def test_saved_chats(file):
    def attempt(document):
        file.write_text(json.dumps(document))
        messages = saved.load(file).messages
        assert len(messages) == len(
            document if isinstance(document, list) else document["messages"]
        )
        assert all(isinstance(each["content"], str) for each in messages)

    message = st.fixed_dictionaries({"role": st.just("user") | JUNK, "content": TEXT | JUNK})
    assert both_are_common(outcomes(attempt, JUNK | st.lists(message, min_size=1), PromptError))


def test_prompt_files(file):
    def attempt(document):
        file.write_text(json.dumps(document))
        tasks = read_tasks(file)
        assert tasks
        assert all(task.prompt.strip() for task in tasks)

    record = st.fixed_dictionaries({"prompt": TEXT | JUNK})
    assert both_are_common(outcomes(attempt, JUNK | record, PromptError))


@given(texts=st.lists(st.text()))
def test_any_conversation_comes_back_from_its_file(file, texts):
    messages = tuple({"role": "user", "content": text} for text in texts)
    saved.SavedChat(file).save(messages, overwriting=True)
    assert saved.load(file).messages == messages


def test_text_files():
    def attempt(data):
        assert not {*b"\0\r"} & {*decode_text(data, "It").encode()}

    marks = st.sampled_from([b"", b"\xef\xbb\xbf", b"\xff\xfe", b"\xfe\xff"])
    assert both_are_common(
        outcomes(attempt, st.tuples(marks, st.binary()).map(b"".join), PromptError)
    )


@given(
    text=st.text(st.characters(codec="utf-8", exclude_characters="\0\r\ufeff")),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "utf-32"]),
)
def test_any_text_comes_back_from_its_file(text, encoding):
    assert decode_text(text.replace("\n", "\r\n").encode(encoding), "It") == text


def test_names_of_models():
    store = converted_path("a/b", "").resolve().parents[1]

    def attempt(name):
        if not isinstance(found := parse_name(name), Repository):
            return "file"
        assert (
            converted_path(found.name, found.quantization or "Q4_0").resolve().parents[1] == store
        )
        return "repository"

    part = joined(["a", "a", "Q4_0", ".", "..", "/", ":", "-", "~", "\0", "\ud800", "\\", "\n"], 3)
    counts = outcomes(attempt, st.tuples(part, part).map("a/a".join), ModelError)
    assert both_are_common(counts, "repository"), counts


def test_model_files(tiny_target, file, capfd):
    def attempt(damage):
        data = bytearray(tiny_target.read_bytes())
        for at, byte in damage.items():
            data[at] = byte
        file.write_bytes(data)
        with Engine(file) as engine:
            engine.generate([{"role": "user", "content": "Hi"}], max_tokens=2)

    damage = st.dictionaries(st.integers(0, 6500), st.integers(0, 255), min_size=1, max_size=3)
    assert both_are_common(outcomes(attempt, damage, Error, effort=5))
    assert capfd.readouterr() == ("", "")
