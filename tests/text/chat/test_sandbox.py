"""A template is a stranger's program."""

import threading
import tracemalloc

import jinja2
import pytest

from ssd_local import Engine, PromptError
from ssd_local._deadline import Cancelled, cancelled_by
from ssd_local._text.chat.sandbox import budget
from ssd_local._text.chat.template import ChatTemplate

from support import tiny

ASKED = [{"role": "user", "content": "Hi"}]
FOR_EVER = "{% for a in range(99999) %}{% for b in range(99999) %}{% endfor %}{% endfor %}"
BIG = "{% set s = 'x' * 1000000 %}"


def again(statement, start="'x'", times=60):
    return (
        f"{{% set n = namespace(v={start}) %}}"
        f"{{% for _ in range({times}) %}}{{% set {statement} %}}{{% endfor %}}"
    )


# In memory these are 60 lists, and in print they are 2 ** 60.
TREE, OTHER_TREE = again("n.v = (n.v, n.v)") + "{% set t = n.v %}", again("n.v = (n.v, n.v)")
RUNAWAYS = {
    "loops": FOR_EVER,
    "filtered loops": FOR_EVER.replace("b in range(99999)", "b in range(99999) if false"),
    "a growing list": "{% set l = [0] %}{% for _ in l %}{{ l.append(0) or '' }}{% endfor %}",
    "recursion": "{% macro f(n) %}{{ f(n - 1) ~ f(n - 1) if n }}{% endmacro %}{{ f(40) }}",
    "output": BIG + "{% for _ in range(99999) %}{{ s }}{% endfor %}",
    "buffered output": BIG + "{% set t %}{% for _ in range(9999) %}{{ s }}{% endfor %}{% endset %}",
    "*": "{{ 'x' * 10000000000 }}",
    "* of a list": "{{ 10000000000 * [0] }}",
    "* of numbers": again("n.v = n.v * n.v", start=3),
    "**": "{{ 9 ** (9 ** 99) }}",
    "~": again("n.v = n.v ~ n.v"),
    "+": again("n.v = n.v + n.v"),
    "extend": again("_ = n.v.extend(n.v)", start="[0]"),
    "escapes": again("n.v = n.v | tojson", start="'\"'"),
    "center": "{{ 'x' | center(10000000000) }}",
    "ljust": "{{ 'x'.ljust(10000000000) }}",
    "mapped center": "{{ ['x'] | map('center', 10000000000) | list }}",
    "indent": "{{ ('\\n' * 99999) | indent(99999, blank=true) }}",
    "indented JSON": "{{ range(9999) | list | tojson(indent=5000) }}",
    "%": "{{ '%9999999999s' % 'x' }}",
    "% in a test": "{{ '%9999999999d' is odd }}",
    "% by name": BIG + "{{ ('%(s)s' * 9999) % {'s': s} }}",
    "format filter": "{{ ['%.9999999999f'] | format(1) }}",
    "format": "{{ '{:9999999999}'.format(1) }}",
    "format by number": BIG + "{{ ('{0}' * 9999).format(s) }}",
    "join filter": BIG + "{{ range(99999) | join(s) }}",
    "join": BIG + "{{ s.join(s) }}",
    "replace filter": BIG + "{{ s | replace('', s) }}",
    "replace": BIG + "{{ s.replace('x', s) }}",
    "strip": BIG + "{{ s.strip('y' * 1000000 + 'x') }}",
    "batch": "{{ [0] | batch(10000000000, 0) | list }}",
    "round": "{{ 1 | round(-10000000000) }}",
    "sum": "{{ ([[0]] * 50000) | sum(start=[]) }}",
    "printing a tree": TREE + "{{ t }}",
    "comparing trees": TREE + OTHER_TREE + "{{ t == n.v }}",
    "hashing a tree": TREE + "{{ {t: 0} | length }}",
    "looking a tree up": TREE + "{{ messages[0][t] }}",
    "a tree in a namespace": TREE + "{{ raise_exception(n) }}",
    "many characters": "{{ ('€' * 7000000) | list | length }}",
    "a huge source": "x" * 2_000_000,
    "a source of many parts": "{{ a }}" * 21_000,
}


@pytest.fixture
def little_memory(monkeypatch):
    monkeypatch.setattr(budget, "MOST_TEMPLATE_BYTES", 10 << 20)


@pytest.mark.parametrize("name", RUNAWAYS)
def test_a_runaway_is_stopped(name):
    with pytest.raises(PromptError, match=r"was stopped.*--chat-template"):
        ChatTemplate(RUNAWAYS[name]).render(ASKED)


@pytest.mark.parametrize(
    "made", ["s ~ 1", "s + 'y'", "s[1:]", "s | upper", "s.split('y', 1)[0][1:]"]
)
@pytest.mark.usefixtures("little_memory")
def test_only_the_memory_that_a_template_keeps_counts(made):
    assert ChatTemplate(BIG + again(f"n.v = [{made}]", times=20)).render(ASKED) == ""
    tracemalloc.start()
    try:
        with pytest.raises(PromptError, match="10 MiB of memory"):
            ChatTemplate(BIG + again(f"n.v = [n.v, {made}]")).render(ASKED)
        assert tracemalloc.get_traced_memory()[1] < 25 << 20
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    "source",
    [
        "{{ lipsum(999999999) }}",
        "{{ '\\t'.expandtabs(2000000000) }}",
        "{{ (1).to_bytes(9999999999, 'big') }}",
        "{{ '%*s' % (9999999999, '') }}",
        "{{ '{:{}}'.format(1, 9999999999) }}",
        "{{ [9999999999].sort(key='x'.center) }}",
        "{{ [0] | map('$stepped', -9999999999) | list }}",
        "{% autoescape 'x' | center(9999999999) %}{% endautoescape %}",
        again("n.v = (n.v,)", times=2000) + "{{ {n.v: 0} }}",
    ],
)
def test_what_has_no_known_cost_is_refused(source):
    with pytest.raises(PromptError, match="template failed"):
        ChatTemplate(source).render(ASKED)


def test_filters_methods_and_operators_give_what_they_give_in_jinja():
    source = """
        {{ '%-5s|%03d' % ('a', 7) }} {{ '{0:>4}{b}'.format(1, b=[2]) }} {{ 2 ** 70 // 3 - 1 }}
        {{ ['b', 'A'] | sort | join('-') | center(7) }} {{ 'a b'.rsplit(' ', 1) + [1] * 2 }}
        {{ messages | map(attribute='role') | unique | list }} {{ [[1], [2]] | sum(start=[]) }}
        {{ messages | selectattr('role', 'in', ['user']) | first | dictsort }} {{ 1 < 2 < 3 }}
        {{ 'a\nb' | indent(2, true) | title }} {{ 2.567 | round(1) }} {{ 3 is divisibleby 3 }}
        {% set d = dict(a=1) %}{% set _ = d.update({'b': (1, 2)}) %}{{ d.pop('a') ~ d ~ none }}
        {% for a, b in [(1, [(2, [])])] recursive %}{{ loop.cycle(a) }}{{ loop(b) }}{% endfor %}
        {% macro m(x) %}{{ caller() }}{{ varargs }}{% endmacro %}{% call m(*'ab') %}c{% endcall %}
        {% filter upper %}{% for c in 'abc' if c not in ('b',) %}{{ c }}{% endfor %}{% endfilter %}
        {{ range(5) | batch(2, 0) | list }} {{ messages | groupby('role') }} {{ 'abc'[::-1] }}
    """
    theirs = jinja2.Template(source, trim_blocks=True, lstrip_blocks=True)
    assert ChatTemplate(source).render(ASKED) == theirs.render(messages=ASKED)


def test_a_file_whose_template_runs_away_still_takes_plain_text(tmp_path):
    with Engine(tiny.write_model(tmp_path / "m.gguf", template=FOR_EVER)) as engine:
        with pytest.raises(PromptError, match="steps"):
            engine.generate(ASKED)
        assert len(engine.generate("Hi", max_tokens=2).tokens) == 2


def test_time_is_limited_and_a_cancelled_probe_is_not_remembered(tiny_target, monkeypatch):
    cancel = threading.Event()
    cancel.set()
    with Engine(tiny_target) as engine, monkeypatch.context() as patch:
        with pytest.raises(Cancelled), cancelled_by(cancel):
            engine.encode("Hi")
        patch.setattr(budget, "MOST_TEMPLATE_SECONDS", 0)
        with pytest.raises(PromptError, match="over 0 seconds"):
            engine.encode(ASKED)
        patch.undo()
        assert engine.decode(engine.encode(ASKED)) == "<|turn|>user: Hi\n<|turn|>"


def test_a_template_is_cancelled_while_it_runs():
    cancel = threading.Event()
    with pytest.raises(Cancelled), cancelled_by(cancel):
        ChatTemplate("{{ begin() }}" + FOR_EVER).render(ASKED, begin=cancel.set)


def test_a_long_chat_is_not_refused(templates, engine):
    turn = [{"role": role, "content": "word " * 300} for role in ("user", "assistant")]
    by_appending = (
        "{% set n = namespace(text='') %}{% for m in messages %}"
        "{% set n.text = n.text + m.content %}{% endfor %}{{ n.text }}"
    )
    for source in (templates["Qwen3.5-4B"], by_appending):
        assert ChatTemplate(source).render(turn * 600 + ASKED).count("word") == 360_000
    with pytest.raises(PromptError, match="50001 messages"):
        engine.encode(ASKED * 50_001)
    with pytest.raises(PromptError, match="6000000 characters"):
        engine.encode([{"role": "assistant", "content": "x" * 6_000_001}])
