"""`ssd-local placements`, on workers."""

import json
from dataclasses import replace

import pytest
from click.testing import CliRunner

from ssd_local._bench.engines import Engines
from ssd_local._cli.placements import placements

from support import kit
from support.workers import running_worker


@pytest.fixture
def on_small_random_weights(monkeypatch, tmp_path):
    kit.shrink(monkeypatch)
    monkeypatch.setenv("SSD_LOCAL_HOME", str(tmp_path))
    yield lambda *flags: CliRunner().invoke(placements, ["--random-weights", "-n", "24", *flags])
    assert not list(tmp_path.rglob("*.gguf"))


@pytest.mark.slow
def test_every_placement_is_run(on_small_random_weights):
    with running_worker() as first, running_worker() as second:
        done = on_small_random_weights("--rpc", f"{first.address},{second.address}", "--json")
    assert done.exit_code == 0, done.output
    shown = json.loads(done.stdout)
    assert shown["exact"]
    assert shown["random_weights"]
    assert [trial["placement"].split(" (")[0] for trial in shown["placements"]] == [
        "target on RPC0, draft on CPU",
        "target on RPC0, draft on RPC0",
        "target on RPC0, draft on RPC1",
        "target on RPC0 + RPC1",
        "target on CPU + RPC0",
        "target on CPU, draft on RPC0",
        "target on CPU, draft on CPU",
    ]
    for trial in shown["placements"]:
        ar, sd, ssd = trial["runs"]
        assert [run["figures"]["mode"] for run in (ar, sd, ssd)] == ["ar", "sd", "ssd"]
        assert 0.1 < sd["figures"]["acceptance"] < 1
        if trial["placement"].count("RPC0") == 2:
            assert ssd["overlap"] is None
        else:
            assert ar["overlap"] == sd["overlap"] == 0 < ssd["overlap"]


@pytest.mark.parametrize("cache_type", ["f16", "q8_0"])
@pytest.mark.parametrize("model", kit.PLACEMENTS)
def test_the_kits_models_are_exact_on_a_worker(monkeypatch, tmp_path, caplog, model, cache_type):
    monkeypatch.setenv("SSD_LOCAL_STEADY_SHAPES", "1")
    with running_worker() as worker:
        kit.check(monkeypatch, tmp_path, model, "--cache-type", cache_type, "--rpc", worker.address)
    assert not caplog.records


def test_a_wrong_token_fails_it(on_small_random_weights, monkeypatch):
    real_reply = Engines.reply

    def spoilt(self, setting, *rest):
        reply = real_reply(self, setting, *rest)
        tokens = [*reply.tokens[:-1], 7] if setting.name == "ssd" else reply.tokens
        return replace(reply, result=replace(reply.result, tokens=tokens))

    monkeypatch.setattr(Engines, "reply", spoilt)
    done = on_small_random_weights()
    assert done.exit_code == 1
    assert done.stdout.startswith("RANDOM WEIGHTS in the shapes of big with small")
    assert "ssd differs at token 24 of prompt 1: id 7 for" in done.stdout
    assert "more than a near-tie" in str(done.exception)


def test_a_placement_that_the_machine_cannot_run_is_refused(on_small_random_weights):
    done = on_small_random_weights("--only", "cpu", "--only", "one-gpu")
    assert "too few GPUs for one-gpu" in str(done.exception)
    assert "Choose among: cpu." in str(done.exception)
