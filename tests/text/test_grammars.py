import math
import re

import llama_cpp
import pytest
from llama_cpp import llama_grammar

from ssd_local import GenerationError

from support import tiny
from support.command import fail, succeed
from support.reference import llama

MODES = ["sd", "ssd", "auto"]
WORDS = 'root ::= (word (", " | "! ")){30} "end"\nword ::= [a-f]{2,5} | "日本"'


def test_every_mode_keeps_to_a_grammar_and_still_speculates(engine):
    options = {"grammar": WORDS, "seed": 2, "frequency_penalty": 0.3, "logit_bias": {97: 1.5}}
    plain = engine.generate("Hello", mode="ar", **options)
    assert plain.finish_reason == "stop"
    assert set(plain.text.removesuffix("end")) <= set("abcdef日本,! ")
    for mode in MODES:
        result = engine.generate("Hello", mode=mode, **options)
        assert result.tokens == plain.tokens
        assert mode == "auto" or result.stats.accepted_tokens > len(result.tokens) / 4


@pytest.mark.parametrize("acceptance", ["rejection", "top-k"])
def test_other_acceptances_keep_to_it_too(engine, acceptance):
    options = {"grammar": "root ::= [a-c]{40}", "acceptance": acceptance, "mode": "ssd"}
    result = engine.generate("Hello", seed=1, **options)
    assert len(result.text) == 40
    assert set(result.text) <= set("abc")


def test_a_grammar_picks_what_llama_cpp_python_picks(engine, tiny_target):
    grammar = llama_cpp.LlamaGrammar.from_string('root ::= ([A-Z] [0-9] "-"){6}')
    arguments = {"grammar": grammar, "temperature": 0, "max_tokens": 30}
    theirs = llama(tiny_target).create_completion("Hello", **arguments)
    assert engine.create_completion("Hello", **arguments)["choices"] == theirs["choices"]


@pytest.mark.parametrize("name", ["JSON_GBNF", "JSON_ARR_GBNF", "ARITHMETIC_GBNF", "CHESS_GBNF"])
def test_llama_cpps_own_grammars_are_taken(engine, name):
    assert engine.generate("Hi", grammar=getattr(llama_grammar, name), max_tokens=5).tokens


@pytest.mark.parametrize(
    ("grammar", "pattern"),
    [
        ('root ::= [a-z]+ "s"', "[a-z]+s"),  # which a greedy lexer could never end
        ('root ::= root "a" | "b"', "ba*"),
        ('root ::= ("a"{0,100}){100} "s"', "a*s"),
        ("root ::= " + " | ".join(f'"v{n}"' for n in range(15_000)), r"v\d+"),
    ],
    ids=range(4),
)
def test_a_grammar_means_what_it_says(engine, grammar, pattern):
    result = engine.generate("Hi", grammar=grammar, seed=1, logit_bias={115: 4, tiny.EOS: 9})
    assert result.finish_reason == "stop"
    assert re.fullmatch(pattern, result.text)


def test_a_grammar_may_name_tokens(engine):
    result = engine.generate("Hi", grammar='root ::= "a" <|turn|> <[98]> "<"', mode="sd")
    assert result.tokens == [97, tiny.TURN, 98, 60]


@pytest.mark.parametrize(
    ("grammar", "message"),
    [
        ("", "no rule 'root'"),
        ("root ::= word", "no rule 'word'"),
        ('root = "a"', "'::=' in line 1"),
        ('root ::= "a"\nother ::= "b', "line 2"),
        (r'root ::= "\d"', "line 1"),
        ('root ::= ("a"', r"'\)' in line 1, at its end"),
        ('root ::= "a"{3,2}', "repetitions"),
        ('root ::= "a"{0,500000}', "repetitions"),
        ("root ::= <nothing>", "not one token"),
        ("root ::= <[9-5]>", "range"),
        ('root ::= "a"\0', "NUL"),
        ("root ::= " + "(" * 999 + '"a"' + ")" * 999, "parentheses"),
        (b"root", "GBNF text"),
    ],
    ids=range(13),
)
def test_a_bad_grammar_is_explained_and_nothing_is_printed(engine, capfd, grammar, message):
    with pytest.raises(ValueError, match=message):
        engine.stream("Hi", grammar=grammar)
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize("mode", ["ar", *MODES])
def test_a_banned_token_never_comes(engine, mode):
    options = {"temperature": 0, "max_tokens": 60}
    banned = set(engine.generate("Hello", **options).tokens)
    bias = dict.fromkeys(banned, -math.inf)
    assert not banned & set(engine.generate("Hello", logit_bias=bias, mode=mode, **options).tokens)
    by_false = dict.fromkeys(banned, False)  # as llama-server takes it
    assert not banned & set(engine.generate("Hello", logit_bias=by_false, **options).tokens)
    assert engine.generate("Hello", logit_bias={"65": 100}, mode=mode, **options).text == "A" * 60


def test_a_dead_end_is_an_error_and_the_engine_goes_on(engine):
    with pytest.raises(GenerationError, match="leaves no token"):
        engine.generate("Hi", grammar='root ::= "xy"', logit_bias={121: -math.inf}, mode="ssd")
    assert engine.generate("Hi", grammar='root ::= "xy"', mode="ssd").text == "xy"


@pytest.mark.parametrize("bias", [{260: 1}, {-1: 1}, {1: math.nan}, {1: math.inf}, {1.5: 1}, 7])
def test_a_bad_bias_is_refused(engine, bias):
    with pytest.raises(ValueError, match="logit_bias"):
        engine.stream("Hi", logit_bias=bias)


def test_the_flags_take_files(tiny_target, tmp_path):
    file = tmp_path / "règle du jeu"
    command = ["run", "Hi", "-m", tiny_target]
    file.write_text('# Yes.\r\nroot ::= "sí"\r\n', encoding="utf-16")
    assert succeed(*command, "--grammar", file) == "sí\n"
    assert f"{file}: json_schema is not a valid" in fail(1, *command, "--json-schema", file)


@pytest.mark.parametrize("mode", ["sd", "ssd"])
def test_a_dead_end_that_is_only_guessed_does_not_cost_the_draft(engine, mode, caplog):
    """Only "!" may follow "z", and it is banned. The draft has "z" among its runners-up."""
    options = {"logit_bias": {ord("!"): -math.inf, ord("z"): -12}, "temperature": 0}
    options |= {"grammar": 'root ::= ([c-e] | "z!"){100}', "frequency_penalty": 0.1}
    plain = engine.generate("z" * 9, mode="ar", **options)
    result = engine.generate("z" * 9, mode=mode, **options)
    assert result.tokens == plain.tokens
    assert "failed" not in caplog.text
