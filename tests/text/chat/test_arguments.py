"""Which arguments the grammar of a call lets through, in each notation."""

import ipaddress
import itertools
import json
import random
from datetime import date

import pytest

from ssd_local._options import Chat
from ssd_local._text.chat.tools import Toolbox

from support.chat_formats import Judge, dialect_of, read, tool

INTEGER = {"type": "integer"}


def in_braces(pairs, key='"{}": '.format, comma=", "):
    def written(value):
        return in_braces(value, key, comma) if isinstance(value, list) else json.dumps(value)

    return "{" + comma.join(key(name) + written(value) for name, value in pairs) + "}"


def each_as(pattern, pairs, comma=""):
    return comma.join(
        pattern.format(name, in_braces(value) if isinstance(value, list) else value)
        for name, value in pairs
    )


# By template, how its model calls f. An object is a list of pairs, so that a key can come twice.
NOTATIONS = {
    "Qwen-Qwen2.5-7B-Instruct": lambda pairs: (
        f'<tool_call>\n{{"name": "f", "arguments": {in_braces(pairs)}}}\n</tool_call>'
    ),
    "GLM-4.7-Flash": lambda pairs: "<tool_call>f{}</tool_call>".format(
        each_as("<arg_key>{}</arg_key><arg_value>{}</arg_value>", pairs)
    ),
    "Qwen3-Coder": lambda pairs: "<tool_call>\n<function=f>\n{}</function>\n</tool_call>".format(
        each_as("<parameter={}>\n{}\n</parameter>\n", pairs)
    ),
    "LFM2-8B-A1B": lambda pairs: "<|tool_call_start|>[f({})]<|tool_call_end|>".format(
        each_as("{}={}", pairs, ", ")
    ),
    "google-gemma-4-31B-it": lambda pairs: "<|tool_call>call:f{}<tool_call|>".format(
        in_braces(pairs, "{}:".format, ",")
    ),
}


class Caller:
    def __init__(self, templates, name):
        self._format = dialect_of(templates[name]).format_with_calls
        self._write = NOTATIONS[name]
        self._judge = Judge()

    def may_pass(self, offered, pairs):
        toolbox = Toolbox.of(Chat(tools=[offered], tool_choice="required"))
        text = self._write(list(pairs))
        if accepted := self._judge.accepts(text, self._format, toolbox):
            (call,) = read(self._format, [text], tools=toolbox.schemas).calls
            assert list(call.arguments) == [name for name, _ in pairs]
        return accepted


@pytest.fixture(scope="module", params=NOTATIONS)
def caller(templates, request):
    return Caller(templates, request.param)


@pytest.fixture(scope="module")
def fits(templates):
    """Whether the JSON text of one argument passes."""
    format = dialect_of(templates["Qwen-Qwen2.5-7B-Instruct"]).format_with_calls
    judge = Judge()

    def check(schema, text):
        toolbox = Toolbox.of(Chat(tools=[tool("f", a=schema)], tool_choice="required"))
        call = f'<tool_call>\n{{"name": "f", "arguments": {{"a": {text}}}}}\n</tool_call>'
        return judge.accepts(call, format, toolbox)

    return check


@pytest.mark.parametrize("is_nested", [False, True])
def test_they_come_in_any_order_and_once_and_the_required_ones_all_come(caller, is_nested):
    offered = tool("f", ["path"], end=INTEGER, end_line=INTEGER, path=INTEGER)
    if is_nested:
        offered = tool("f", of=offered["function"]["parameters"])
    for length in range(4):
        for names in itertools.product(["end", "end_line", "path"], repeat=length):
            pairs = [(name, 1) for name in names]
            is_right = "path" in names and len(set(names)) == length
            assert caller.may_pass(offered, [("of", pairs)] if is_nested else pairs) == is_right


@pytest.mark.parametrize(("count", "required"), [(64, 64), (64, 3), (200, 20)])
def test_so_do_very_many(caller, count, required):
    names = [f"p{n}" for n in range(count)]
    offered = tool("f", names[-required:], **dict.fromkeys(names, INTEGER))
    pairs = [(name, 1) for name in random.Random(1).sample(names, count)]
    assert caller.may_pass(offered, pairs)
    assert not caller.may_pass(offered, [each for each in pairs if each[0] != names[-2]])
    assert not caller.may_pass(offered, [*pairs, ("p0", 2)])


def test_more_required_ones_than_there_are_bits_all_come(caller):
    pairs = [(f"p{n}", 1) for n in range(100)]
    offered = tool("f", **{name: INTEGER for name, _ in pairs})
    assert caller.may_pass(offered, pairs[48:] + pairs[47::-1])
    assert not caller.may_pass(offered, pairs[:-1])
    assert not caller.may_pass(offered, [*pairs, pairs[-1]])


def test_a_listed_one_cannot_come_again_as_an_additional_one(caller):
    offered = tool("f", path=INTEGER)
    offered["function"]["parameters"]["additionalProperties"] = INTEGER
    assert caller.may_pass(offered, [("pat", 1), ("path", 1), ("paths", 1)])
    assert not caller.may_pass(offered, [("path", 1), ("path", 2)])


NUMBERS = "0 0.0 -0.5 0.05 0.5 0.50 0.51 1 1.0 1.000001 7 9.99 10 12 -12 -12.5 99 100 1234.5"


@pytest.mark.parametrize(
    ("least", "most"), [(0, 1), (0.5, 12), (-12.25, -0.5), (-12, 100), (9.99, 1e308), (7, 7)]
)
def test_a_range_has_just_its_numbers(fits, least, most):
    for text in NUMBERS.split():
        assert fits({"minimum": least, "maximum": most}, text) == (least <= float(text) <= most)


@pytest.mark.parametrize(
    ("schema", "right", "wrong"),
    [
        ({"type": "number"}, "-1.7976931348623157e+300 5E-07 0.00012345678901234567", "1e999 01"),
        ({"minimum": 0}, "6.02e23 1e-9", "-1e-9"),
        ({"minimum": 0, "maximum": 5000}, "2e2", "6e3"),
        ({"exclusiveMaximum": 1}, "0.9999999999999999", "0.99999999999999999"),
        ({"exclusiveMinimum": 0}, "0.001", "0 0.0"),
        ({"type": "integer"}, f"{2**63 - 1} -3", f"{10**19} 1.5"),
        ({"multipleOf": 2, "exclusiveMaximum": 0}, "-2 -4700", "0 -4701"),
        ({"multipleOf": 0.07, "minimum": 0}, "0.14 7", "0.15 1"),
        ({"type": "integer", "multipleOf": 1.5}, "3 -6", "1.5 2"),
    ],
    ids=range(9),
)
def test_a_number_is_one_that_a_double_holds(fits, schema, right, wrong):
    for text in f"{right} {wrong}".split():
        assert fits(schema, text) == (text in right.split()), text


@pytest.mark.parametrize(
    ("format", "right", "wrong"),
    [
        (
            "uri",
            "https://u@example.com:80/a%20b?c=d#e s3://b/k file:///a urn:isbn:1 http://[::1]",
            "www.example.com: www://a example.com://a example:com http://",
        ),
        ("email", "a.b+c@mail.example.org", "a@b a..b@c.d"),
        ("duration", "P1Y2M3DT4H5M6S PT90M P2W", "P PT P1H"),
        ("date-time", "2024-02-29T23:59:59.5+01:00", "2024-02-29T23:59:60Z"),
    ],
    ids=range(4),
)
def test_a_format_has_its_usual_values(fits, format, right, wrong):
    for text in f"{right} {wrong}".split():
        assert fits({"type": "string", "format": format}, f'"{text}"') == (text in right.split())


@pytest.mark.parametrize(
    ("format", "parse", "texts"),
    [
        ("date", date.fromisoformat, "2023-02-29 2024-02-29 1900-02-29 2000-02-29 0000-01-01"),
        ("ipv6", ipaddress.IPv6Address, ":: 1::8 1:2:3:4:5:6:7:8 1:2:3:4:5:6:7 1::2::3"),
    ],
    ids=range(2),
)
def test_a_format_agrees_with_python(fits, format, parse, texts):
    for text in texts.split():
        if fits({"type": "string", "format": format}, f'"{text}"'):
            parse(text)
        else:
            with pytest.raises(ValueError, match=r"range|::|parts"):
                parse(text)


def test_a_pattern_may_ask_for_any_scheme(fits):
    assert fits({"format": "uri", "pattern": r"^com\.example:"}, '"com.example:start"')


def test_a_string_without_quotes_keeps_to_its_format(templates):
    caller = Caller(templates, "Qwen3-Coder")
    offered = tool("f", day={"type": "string", "format": "date"})
    assert caller.may_pass(offered, [("day", "2024-05-06")])
    assert not caller.may_pass(offered, [("day", "tomorrow")])
