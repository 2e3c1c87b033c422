"""Holds this commit to each recorded release. Things may be added, but never changed or removed."""

import json
import shutil
from pathlib import Path

import pytest

from ssd_local import Engine
from ssd_local._chat import keyboard, saved
from ssd_local._devices import kernel_choice
from ssd_local._native import core

from support import command
from support.reference import GREEDY, ROUNDING, needs_our_kernels, shortfall
from support.surface import PARTS, write_models

RELEASES = sorted(path.parent for path in Path(__file__).parent.glob("*/python.json"))
pytestmark = pytest.mark.parametrize("release", RELEASES, ids=lambda folder: folder.name)


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    return write_models(tmp_path_factory.mktemp("release"))


@pytest.fixture
def home(release, tmp_path, monkeypatch):
    monkeypatch.setenv("SSD_LOCAL_HOME", str(tmp_path / "home"))
    return shutil.copytree(release / "home", tmp_path / "home")


def breaks(then, now, nullable, where=""):
    """A field that was null may have a value now. Where `nullable`, the reverse may happen too."""
    if isinstance(then, dict) and isinstance(now, dict):
        for name in then:
            if name in now:
                yield from breaks(then[name], now[name], nullable, f"{where}/{name}")
            else:
                yield f"{where}/{name} is gone"
    elif isinstance(then, list) and isinstance(now, list):
        yield from breaks(then[0], now[0], nullable, f"{where}[]")
    elif then is not None and then != now and not (nullable and now is None):
        yield f"{where} was {then}, and is {now}"


@pytest.mark.parametrize("part", PARTS)
def test_what_it_offered_is_still_there(release, part, models):
    then = json.loads((release / f"{part}.json").read_text())
    assert then
    nullable = part == "json_output"  # which figures exist depends on timing
    assert list(breaks(then, PARTS[part](models), nullable)) == []


def test_no_argument_has_become_required(release, models):
    then = json.loads((release / "python.json").read_text())["classes"]
    now = PARTS["python"](models)["classes"]
    added = {
        (kind, member, name): described
        for kind in then
        for member in then[kind].keys() - {"bases"}
        for name, described in now[kind][member].items()
        if name not in then[kind][member]
    }
    assert [name for name, described in added.items() if "default" not in described] == []


def test_its_converted_model_is_found_offline_and_runs(release, home):
    path = home / "models" / "v1" / "acme" / "two-Q4_0.gguf"
    assert command.succeed("pull", "acme/two", env={"HF_HUB_OFFLINE": "1"}).strip() == str(path)
    prompt = [1, 40, 50, 60]
    with Engine("acme/two") as engine:
        tokens = engine.generate(prompt, **GREEDY, max_tokens=20).tokens
    assert tokens
    assert shortfall(path, prompt, tokens) <= 2 * ROUNDING
    assert path.read_bytes() == (release / "home" / path.relative_to(home)).read_bytes()


def test_its_saved_chat_opens_whole(release):
    system, user, assistant = saved.load(release / "chat.json").messages
    assert system == {"role": "system", "content": 'Réponds "vite".'}
    assert user == {"role": "user", "content": "Où est 東京?\nTwo lines."}
    assert assistant == json.loads((release / "chat.json").read_bytes())["messages"][2]


def test_its_typed_history_is_recalled(release, home):
    assert list(keyboard._history().load_history_strings()) == [
        *("/exit", "/save chat.json", "Où est 東京?\nTwo lines.", '/system Réponds "vite".')
    ]


@needs_our_kernels
def test_its_measurement_of_the_kernels_counts(release, home, monkeypatch):
    """The file's name depends on the processor, so its content goes under this one's name."""
    monkeypatch.delenv("SSD_LOCAL_KERNELS")
    monkeypatch.setattr(core, "time_kernels", lambda: (1, 9))
    (old,) = (home / "measurements" / "v1").iterdir()
    content = old.read_text()
    old.unlink()
    kernel_choice.prefer_our_kernels()
    (ours,) = old.parent.iterdir()
    ours.write_text(content)
    assert kernel_choice.prefer_our_kernels()
    assert json.loads(ours.read_text())["trials"] == [json.loads(content)["speedup"], 9]
