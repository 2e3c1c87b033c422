import json
from dataclasses import fields

import pytest

from ssd_local import Engine, Result, Stats
from ssd_local._bench.measure import measure
from ssd_local._bench.report import Row, format_table
from ssd_local._bench.settings import list_settings
from ssd_local._models import Pair
from ssd_local._options import Loading, Sampling, Speculation

from support.command import fail, succeed


def result(tokens, **figures):
    blank = {field.name: 0 for field in fields(Stats)}
    return Result(
        "", tokens, "length", 0, Stats(**blank | figures | {"generated_tokens": len(tokens)})
    )


def test_the_command_compares_modes_and_lookaheads(tiny_target, tiny_draft, tmp_path):
    (tmp_path / "prompts.txt").write_text("one\ntwo\n")
    arguments = ["bench", "-m", tiny_target, "-d", tiny_draft, "-f", tmp_path / "prompts.txt"]
    printed = succeed(*arguments, "--mode", "ar,ssd", "-k", "1,3", "--json")
    baseline, plain, short, long = json.loads(printed)["settings"]
    assert (baseline["kernels"], baseline["speedup"], plain["kernels"]) == ("stock", 1, "auto")
    assert (short["setting"], long["setting"]) == ("ssd -k 1", "ssd -k 3")
    assert plain["tokens_per_round"] == 1 < short["tokens_per_round"] <= 2
    assert short["same_tokens"] is long["same_tokens"] is True
    assert "lookahead" in fail(2, *arguments, "-k", "2,0")


def test_settings_take_turns_and_nothing_stays_cached(tiny_target, tiny_draft, monkeypatch):
    order = []
    generate = Engine.generate

    def spy(self, prompt, **options):
        order.append((prompt[0]["content"], options["mode"]))
        return generate(self, prompt, **options)

    monkeypatch.setattr(Engine, "generate", spy)
    settings = list_settings("stock", Speculation(), ["sd"], None, has_draft=True)
    pair = Pair(tiny_target, tiny_draft)
    runs = measure(pair, Loading(), settings, Sampling(max_tokens=5), ["a", "b"], repeats=1)
    assert order[-4:] == [("a", "ar"), ("a", "sd"), ("b", "sd"), ("b", "ar")]
    assert [r.stats.cached_prompt_tokens for results in runs.values() for r in results] == [0] * 4


def test_speed_is_total_tokens_over_total_time():
    plain, overlapped = list_settings("stock", Speculation(), ["ssd"], None, has_draft=True)
    runs = {
        plain: [result([1] * 11, mode="ar", tokens_per_second=speed) for speed in (5, 20)],
        overlapped: [
            result([1] * 11, mode="ssd", tokens_per_second=16, cache_hits=3, cache_misses=1),
            result(
                [2] * 11, mode="ssd", tokens_per_second=16, drafted_tokens=10, accepted_tokens=6
            ),
        ],
    }
    rows = Row.compare(runs)
    assert rows[0].tokens_per_second == pytest.approx(8)
    assert format_table(rows).splitlines()[2].split() == (
        ["ssd", "16.0", "2.00x", "0.00", "s", "0.60", "0.75", "NO"]
    )
