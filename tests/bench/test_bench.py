import json
import re
import shlex
from dataclasses import fields, replace
from html.parser import HTMLParser

import numpy as np
import pytest

from ssd_local import Result, Stats
from ssd_local._bench.comparison import Comparison, recommend
from ssd_local._bench.conditions import describe_machine
from ssd_local._bench.engines import Engines, MeasuredReply
from ssd_local._bench.fidelity import Fidelity
from ssd_local._bench.figures import Row, Speed
from ssd_local._bench.measure import Bench
from ssd_local._bench.prompts import Task
from ssd_local._bench.settings import list_settings
from ssd_local._bench.simulation import SimulatedCosts
from ssd_local._bench.table import as_text
from ssd_local._devices.hardware import Hardware
from ssd_local._options import Loading, Sampling

from support.command import fail, succeed
from support.reference import reference_logits

AWKWARD = '_<script>alert("$x^$")</script> 鸚鵡'


def engines_for(target, *drafts):
    return Engines(Hardware([]), target, drafts, Loading())


def reply(speed=10, draft_size=0, **figures):
    blank = {field.name: 0 for field in fields(Stats)}
    stats = Stats(**blank | figures | {"generated_tokens": 11, "tokens_per_second": speed})
    return MeasuredReply(Result("", [1] * 11, "length", 0, stats), [0], draft_size=draft_size)


def names(**sweeps):
    return [setting.name for setting in list_settings(Loading(), {"draft": ["d.gguf"], **sweeps})]


@pytest.fixture
def arguments(tiny_target, tiny_draft, tmp_path):
    records = [{"prompt": "one", "category": AWKWARD}, {"prompt": "two"}, {"prompt": "three"}]
    (tmp_path / "p.jsonl").write_text("\n".join(map(json.dumps, records)))
    return ["bench", "-m", tiny_target, "-d", tiny_draft, "-f", tmp_path / "p.jsonl", "-n", 24]


@pytest.mark.slow
def test_the_command_sweeps_and_its_recommendation_runs(arguments):
    figures = json.loads(succeed(*arguments, "--mode", "ar,sd", "-k", "1,3", "--json"))
    baseline, plain, short, long = figures["settings"]
    assert (baseline["kernels"], baseline["speedup"], plain["kernels"]) == ("stock", 1, "auto")
    assert (short["setting"], long["setting"]) == ("sd -k 1", "sd -k 3")
    assert plain["tokens_per_round"] == 1 < short["tokens_per_round"] <= 2
    assert plain["relative_flops"] == plain["target_evaluations_per_token"] == 1
    assert short["relative_flops"] > short["target_evaluations_per_token"] >= 1
    assert short["same_tokens"] is long["same_tokens"] is True
    assert list(short["by_category"]) == [AWKWARD, "other"]
    assert short["peak_memory_bytes"] > 1e7

    program, *command = shlex.split(figures["recommended"])
    assert program == "ssd-local"
    assert len(json.loads(succeed(*command, "-n", 3, "--json", "Hi"))["tokens"]) == 3


def test_top_k_shows_where_it_differs_and_what_it_costs(arguments):
    printed = succeed(
        *arguments,
        "--baseline",
        "sd",
        "--mode",
        "sd",
        "--acceptance",
        "coupled,top-k",
        "--accept-top-k",
        8,
    )
    assert re.search(r"top-k .* NO$", printed, re.M)
    assert float(re.search(r"logit margin of (\S+)\.$", printed, re.M)[1]) > 0
    assert float(re.search(r"changes the output. It costs (\S+) nats", printed)[1]) > 0
    assert "top-k" not in printed.partition("Recommended")[2]


def test_the_margin_is_the_targets_own(tiny_target):
    bench, task, sampling = (
        Bench(engines_for(tiny_target), Loading(), None),
        Task("one"),
        Sampling(max_tokens=5, temperature=0),
    )
    plain = bench.plain_reply(task, sampling)
    other = replace(plain, result=replace(plain.result, tokens=[*plain.tokens[:2], 7]))
    fidelity = Fidelity(bench, [task], sampling)
    assert not list(fidelity.differences([plain]))

    (found,) = fidelity.differences([plain, other])
    logits = reference_logits(tiny_target, plain.prompt + plain.tokens[:2])[-1]
    assert (found.prompt, found.position, found.token) == (1, 3, 7)
    assert found.logit_margin == pytest.approx(logits.max() - logits[7], rel=0.05)


@pytest.mark.slow
def test_the_report_is_whole_labelled_and_keeps_text_as_text(arguments, tmp_path):
    report = tmp_path / "a report.html"
    printed = succeed(*arguments, "--simulate-target-ms", 1, "--report", report)
    rows = [line for line in printed.splitlines() if re.match(r"(ar|s?sd|auto) ", line)]
    assert len(rows) == 8
    assert all("simulated" in row for row in rows)

    tags, texts, links = [], [], []
    parser = HTMLParser()
    parser.handle_data = texts.append
    parser.handle_starttag = lambda tag, attributes: (
        tags.append(tag),
        links.extend(value for name, value in attributes if name.endswith(("href", "src"))),
    )
    parser.feed(report.read_text("utf-8"))
    assert tags.count("svg") == 4
    assert "script" not in tags
    assert {link[0] for link in links} == {"#"}
    assert {AWKWARD, "Speed by task (simulated)", "Timeline (simulated)"} <= set(texts)


def test_a_simulated_curve_is_scaled_joined_and_continued():
    assert SimulatedCosts(10, "1:2,3:4,4:8").milliseconds(6) == [10, 15, 20, 40, 60, 80]
    assert SimulatedCosts(10, "1:7").milliseconds(3) == [10] * 3
    for curve in ["", "1", "1:2:3", "1:0", "1:nan", "1:inf", "1:2,1:3", "1:2,2:1", "1:1,2:1e300"]:
        with pytest.raises(ValueError, match="--simulate-curve takes"):
            SimulatedCosts(10, curve)


@pytest.mark.parametrize("stop", [(), ("a", "e", "t")])
def test_a_simulation_replays_the_real_tokens_to_a_real_draft(tiny_target, tiny_draft, stop):
    bench, sampling = (
        Bench(engines_for(tiny_target, tiny_draft), Loading(), SimulatedCosts(0.1)),
        Sampling(max_tokens=60, seed=3, stop=stop),
    )
    settings = list_settings(Loading(), {"draft": [tiny_draft]})
    runs = bench.take_turns(settings, [Task("one")], sampling)
    real = engines_for(tiny_target).reply(bench.plain, "one", sampling)
    assert [replies[0].tokens for replies in runs.values()] == [real.tokens] * 4
    assert runs[settings[1]][0].result.stats.draft_evaluations > 0


@pytest.mark.parametrize(
    ("wrong", "message"),
    [
        (["-k", "2,0"], "lookahead must be"),
        (["--saguaro-c", "0.5"], "--acceptance rejection"),
        (["--mode", "sd", "--branches", "2"], "--branches applies to none"),
        (["--simulate-target-ms", "nan"], "above 0"),
        (["--simulate-target-ms", "9", "--acceptance", "rejection"], "only --acceptance coupled"),
        (["--simulate-curve", "1:1"], "need --simulate-target-ms"),
        (["--simulate-target-ms", "9", "--simulate-row-ms", "-1"], "from 0 to"),
        (["--simulate-target-ms", "9", "--simulate-curve", "2:1,4:2"], "begin at one token"),
        (["--report", "missing/report.html"], "not a folder"),
    ],
)
def test_a_mistake_is_found_before_any_model_loads(wrong, message):
    assert message in fail(2, "bench", "-m", "a.gguf", "-d", "b.gguf", *wrong)


def test_a_value_goes_only_to_the_settings_that_it_affects():
    assert names(mode=["ar", "sd", "ssd"], branches=[2, 4]) == [
        *("ar", "sd", "ssd --branches 2", "ssd --branches 4")
    ]
    assert names(mode=["sd"], acceptance=["coupled", "rejection"], saguaro_c=[0.5, 1.0]) == [
        "sd --acceptance coupled",
        "sd --acceptance rejection --saguaro-c 0.5",
        "sd --acceptance rejection --saguaro-c 1",
    ]
    assert names(draft=["x/a.gguf", None], mode=["ssd", "auto"]) == [
        *("ssd -d a.gguf", "auto -d a.gguf", "auto -d none")
    ]
    with pytest.raises(ValueError, match="needs a draft"):
        names(draft=[None], mode=["ssd"])


def test_settings_take_turns_and_nothing_stays_cached(tiny_target, tiny_draft, monkeypatch):
    order = []
    real_reply = Engines.reply

    def spy(self, setting, prompt, *rest):
        order.append((prompt, setting.name))
        return real_reply(self, setting, prompt, *rest)

    monkeypatch.setattr(Engines, "reply", spy)
    settings = list_settings(Loading(), {"draft": [tiny_draft], "mode": ["ar", "sd"]})
    bench = Bench(engines_for(tiny_target, tiny_draft), Loading(), None)
    runs = bench.take_turns(settings, [Task("a"), Task("b")], Sampling(max_tokens=5))
    assert order[-4:] == [("a", "ar"), ("a", "sd"), ("b", "sd"), ("b", "ar")]
    assert {r.result.stats.cached_prompt_tokens for rs in runs.values() for r in rs} == {0}


def test_the_figures_are_totals_over_totals():
    (setting,) = list_settings(Loading(), {"draft": ["d.gguf"], "mode": ["ssd"]})
    work = {"draft_size": 0.1, "target_evaluations": 15, "draft_evaluations": 40}
    replies = [
        reply(16, cache_hits=3, cache_misses=1, **work),
        reply(16, drafted_tokens=10, accepted_tokens=6, **work),
    ]
    row = Row.of(setting, replies, [reply(5), reply(20)], [Task("", "a"), Task("", "b")], False)
    assert (row.speedup, row.acceptance, row.hit_rate) == pytest.approx((2, 0.6, 0.75))
    assert (row.draft_evaluations_per_token, row.relative_flops) == pytest.approx((4, 1.9))
    assert row.by_category["b"].speedup == pytest.approx(0.8)


def test_the_interval_covers_the_true_ratio_although_the_machine_drifts():
    random = np.random.default_rng(1)
    covered = 0
    for _ in range(100):
        pace = random.uniform(10, 30, 32)
        slow, fast = (pace * gain * random.lognormal(0, 0.05, 32) for gain in (1, 1.2))
        low, high = Speed.against([*map(reply, slow)], [*map(reply, fast)]).speedup_interval
        assert high - low < 0.1
        covered += low < 1.2 < high
    assert 85 < covered < 100


@pytest.mark.parametrize(("auto_speed", "expected"), [(19.6, "auto"), (18, "sd")])
def test_auto_is_recommended_unless_it_clearly_loses(auto_speed, expected):
    sd, auto = list_settings(Loading(), {"draft": ["d.gguf"], "mode": ["sd", "auto"]})
    assert recommend({sd: [reply(20)], auto: [reply(auto_speed)]}).name == expected


def test_it_says_when_noise_hides_the_answer():
    plain, other = list_settings(Loading(), {"draft": ["d.gguf"], "mode": ["ar", "sd"]})

    def doubts(speeds, others_share=0):
        baseline, replies, tasks = [reply()] * len(speeds), [*map(reply, speeds)], [Task("a", "b")]
        rows = [
            Row.of(*run, baseline, tasks, False) for run in ((plain, baseline), (other, replies))
        ]
        comparison = Comparison(rows, plain.name, None, None, "", describe_machine(), others_share)
        assert "llama-cpp-python 0.3" in as_text(comparison)
        return as_text(comparison).count("NOISY")

    assert doubts([20, 21, 20, 22]) == 0
    assert (
        doubts([88, 88]) == doubts([20, 88, 12, 40]) == doubts([20, 21, 20], others_share=0.5) == 1
    )
