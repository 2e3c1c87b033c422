"""What we parse ourselves is understood, or refused by the error that callers expect."""

import json
from contextlib import suppress

import jsonschema
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ssd_local import Engine, Error, GenerationError, ModelError, PromptError
from ssd_local._bench.prompts import read_tasks
from ssd_local._chat import saved
from ssd_local._chat.conversation import Conversation
from ssd_local._models.names import Repository, parse_name
from ssd_local._models.store import converted_path
from ssd_local._server.requests import parse_chat, parse_completion
from ssd_local._text.files import decode_text
from ssd_local._text.grammar.values import BOUNDS

many = settings(max_examples=10 * settings.default.max_examples)

TEXT = st.text(st.characters(), max_size=8)
SCALARS = st.none() | st.booleans() | st.integers(-2, 5) | st.integers() | st.floats() | TEXT


def documents(keys, words):
    def containers(inside):
        entries = st.dictionaries(st.sampled_from(keys.split()), inside, max_size=3)
        return entries | st.lists(inside, max_size=3)

    return st.recursive(st.sampled_from(words.split()) | SCALARS, containers, max_leaves=8)


def joined(pieces, most):
    return st.lists(st.sampled_from(pieces), max_size=most).map("".join)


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


@many
@given(root=joined(GBNF, 5), other=joined(GBNF[:20], 3))
def test_grammars(engine, capfd, root, other):
    with suppress(ValueError, GenerationError):
        engine.generate("Hi", grammar=f"root ::= {root}\nb ::= {other}", max_tokens=6, seed=1)
    assert capfd.readouterr() == ("", "")


KINDS = st.sampled_from(["object", "array", "string", "number", "integer", "boolean", "null"])


def schemas_around(inner):
    counts = st.integers(-1, 3)
    values = {
        "type": KINDS | st.lists(KINDS, max_size=2),
        "properties": st.dictionaries(st.sampled_from("ab"), inner),
        "required": st.lists(st.sampled_from("ab"), unique=True),
        "pattern": joined(["a", "[b-c]", "(", ")", "|", "+", "{2}", "\\d", "."], 4),
        "$ref": st.sampled_from(["#", "#/items", "#/properties/a"]),
        "const": SCALARS,
        "enum": st.lists(SCALARS, max_size=3),
        **dict.fromkeys(["items", "additionalProperties"], inner | st.booleans()),
        **dict.fromkeys(["prefixItems", "anyOf", "allOf"], st.lists(inner, max_size=2)),
        **dict.fromkeys(["minItems", "maxItems", "minLength", "maxLength", *BOUNDS], counts),
    }
    keys = st.lists(st.sampled_from([*values, "type", "type"]), max_size=3)
    return keys.flatmap(lambda chosen: st.fixed_dictionaries({key: values[key] for key in chosen}))


SCHEMAS = st.recursive(schemas_around(st.just({}) | SCALARS), schemas_around, max_leaves=4)


@many
@given(schema=SCHEMAS)
def test_schemas(engine, schema):
    closing = dict.fromkeys([*b'"]}', 258], 5)
    try:
        result = engine.generate(
            "Hi", json_schema=schema, logit_bias=closing, max_tokens=30, seed=1
        )
    except (ValueError, GenerationError):
        return
    validator = jsonschema.Draft202012Validator
    if result.finish_reason == "stop" and validator(validator.META_SCHEMA).is_valid(schema):
        with suppress(RecursionError):  # the validator's, on a schema that refers to itself
            validator(schema).validate(json.loads(result.text))


VALUES = documents(
    "role content type text schema json_schema include_usage 1 name",
    "user system text json_object json_schema auto",
)
FIELDS = (
    "messages prompt max_tokens max_completion_tokens temperature top_k seed stop logit_bias "
    "logprobs top_logprobs response_format stream stream_options echo n tools grammar json_schema "
    "chat_template_kwargs"
)


@many
@given(
    fields=st.dictionaries(st.sampled_from(FIELDS.split()), VALUES, max_size=2), chat=st.booleans()
)
def test_requests_to_the_server(engine, fields, chat):
    usual = {"messages": [{"role": "user", "content": "Hi"}]} if chat else {"prompt": "Hi"}
    read = parse_chat if chat else parse_completion
    with suppress(ValueError, PromptError, GenerationError):
        completion = read(json.dumps(usual | fields).encode(), "model", {"max_tokens": 2})
        result = engine.generate(completion.prompt, **completion.options)
        assert json.dumps(completion.response.whole(result), allow_nan=False)


@many
@given(document=documents("version messages role content type text prompt category", "user text"))
def test_saved_chats_and_prompt_files(file, document):
    file.write_text(json.dumps(document))
    with suppress(PromptError):
        assert all(isinstance(each["content"], str) for each in saved.load(file).messages)
    with suppress(PromptError):
        assert all(task.prompt.strip() for task in read_tasks(file))


@given(texts=st.lists(st.text()))
def test_any_conversation_comes_back_from_its_file(file, texts):
    conversation = Conversation(tuple({"role": "user", "content": text} for text in texts))
    saved.save(conversation, file)
    assert saved.load(file) == conversation


@many
@given(mark=st.sampled_from([b"", b"\xef\xbb\xbf", b"\xff\xfe", b"\xfe\xff"]), data=st.binary())
def test_text_files(mark, data):
    with suppress(PromptError):
        assert not {*b"\0\r"} & {*decode_text(mark + data, "It").encode()}


@many
@given(name=joined(["a", "Q4_0", ".", "..", "/", ":", "-", "~", "\0", "\ud800", "\\", "\n"], 7))
def test_names_of_models(name):
    with suppress(ModelError):
        if isinstance(found := parse_name(name), Repository):
            path = converted_path(found.name, found.quantization or "Q4_0")
            assert path.resolve().parent.parent == converted_path("a/b", "").resolve().parent.parent


@settings(max_examples=5 * settings.default.max_examples)
@given(damage=st.dictionaries(st.integers(0, 6500), st.integers(0, 255), min_size=1, max_size=3))
def test_model_files(tiny_target, file, capfd, damage):
    data = bytearray(tiny_target.read_bytes())
    for at, byte in damage.items():
        data[at] = byte
    file.write_bytes(data)
    with suppress(Error), Engine(file) as engine:
        engine.generate([{"role": "user", "content": "Hi"}], max_tokens=2)
    assert capfd.readouterr() == ("", "")
