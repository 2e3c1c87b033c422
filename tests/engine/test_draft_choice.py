"""`draft="auto"`."""

import json
import logging
import shutil

import pytest

from ssd_local import Engine
from ssd_local._devices.draft_trials import DraftTrial, draft_trial_file

from support import command, tiny


@pytest.fixture
def folder(tmp_path, monkeypatch, caplog):
    """The only place with models."""
    caplog.set_level(logging.INFO, "ssd_local")
    for name in ("HOME", "HF_HUB_CACHE", "OLLAMA_MODELS", "SSD_LOCAL_HOME", "LLAMA_CACHE"):
        monkeypatch.setenv(name, str(tmp_path / "home"))
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path / "home"))
    (tmp_path / "models").mkdir()
    return tmp_path / "models"


@pytest.fixture
def target(folder):
    return tiny.write_model(folder / "target.gguf", kind=tiny.Type.F32)


@pytest.fixture
def free_steps(monkeypatch):
    """So that acceptance decides, and not the clock."""
    monkeypatch.setattr(DraftTrial, "speedup", property(lambda trial: 0.8 + trial.acceptance))


def load(target, **options):
    """Whether it measured, and whether a reply had a draft."""
    stages = set()
    with Engine(target, "auto", on_progress=lambda p: stages.add(p.stage), **options) as engine:
        stats = engine.generate("Hi", max_tokens=9, mode="ssd").stats
    return "measure" in stages, stats.draft_evaluations > 0


def test_the_best_file_is_chosen_and_measured_once(folder, target, free_steps, caplog):
    good = tiny.write_model(
        folder / "good.gguf", kind=tiny.Type.Q8_0, controls=["<a>", "<b>", "<c>"]
    )
    poor = tiny.write_model(folder / "poor.gguf", noise=3)
    shutil.copy(target, folder / "large.gguf")
    (folder / "cut.gguf").write_bytes(poor.read_bytes()[:-99])
    tiny.write_model(folder / "broken.gguf", norm=float("nan"))

    assert load(target) == (True, True)
    assert f"The draft is {good}, the best of 2 here" in caplog.text
    assert "broken.gguf is left out" in caplog.text
    trials = [draft_trial_file(target, path).read() for path in (good, poor)]
    assert trials[0].acceptance > 0.5 > trials[1].acceptance
    assert [trial.looks_ahead for trial in trials] == [True, False]

    (folder / "broken.gguf").unlink()
    assert load(target) == (False, True)
    assert load(target, threads=1) == (True, True)
    tiny.write_model(good, noise=3)
    assert load(target, threads=1) == (True, False)
    assert "No draft pays, not even" in caplog.text


def test_the_listing_shows_the_same_verdicts(folder, target):
    draft = tiny.write_model(folder / "draft.gguf")
    before = json.loads(command.succeed("models", "-m", target, "--json"))["models"]
    assert [(entry["name"], entry["speedup"]) for entry in before if entry["can_draft"]] == [
        ("draft.gguf", None)
    ]
    command.succeed("run", "-m", target, "-d", "auto", "-n", 2, "Hi")
    assert str(draft_trial_file(target, draft).read()) in command.succeed("models", "-m", target)


def test_with_no_other_file_the_target_runs_alone(target, caplog):
    assert load(target, mode="ssd") == (False, False)
    assert "No file here can draft for target.gguf" in caplog.text
    assert "only for a reply" in command.fail(1, "bench", "-m", target, "-d", "auto")
    assert "chosen at load" in command.succeed("doctor", "-m", target, "-d", "auto")


def test_a_target_with_no_template_is_asked_in_plain_text(folder, free_steps):
    target = tiny.write_model(folder / "base.gguf", kind=tiny.Type.F32, template=None)
    tiny.write_model(folder / "draft.gguf", kind=tiny.Type.Q8_0)
    assert load(target) == (True, True)


@pytest.mark.parametrize("damage", ["", "[]", '{"acceptance": 1}'])
def test_a_damaged_measurement_is_made_again(folder, target, damage):
    tiny.write_model(folder / "draft.gguf")
    load(target)
    (saved,) = folder.parent.rglob("draft-*.json")
    assert json.loads(saved.read_text())["version"] == 1
    saved.write_text(damage)
    assert load(target)[0]


def test_a_file_called_auto_is_still_a_file(folder, target, monkeypatch):
    tiny.write_model(folder / "auto")
    monkeypatch.chdir(folder)
    assert load(target) == (False, True)


def test_the_prediction_is_the_usual_formula():
    # Two guesses: 1 + 0.5 + 0.25 tokens, in 1 + 2 * (0.05 + 0.05) passes.
    assert DraftTrial(0.5, 0.05, 0.05, False, "").speedup == pytest.approx(1.75 / 1.2)
    assert DraftTrial(0.5, 0.05, 0.05, True, "").speedup == pytest.approx(1.75 / 1.25)
