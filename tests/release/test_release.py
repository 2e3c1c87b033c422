"""Holds this commit to what each release's manual shows, and to the files that it stores."""

import functools
import hashlib
import json
import os
import shutil
from pathlib import Path

import pytest

from ssd_local import Engine
from ssd_local._chat import keyboard, saved

from support import command
from support.reference import GREEDY, ROUNDING, shortfall
from support.surface import PARTS, write_models

RELEASES = sorted(path.parent for path in Path(__file__).parent.glob("*/python.json"))
pytestmark = pytest.mark.parametrize("release", RELEASES, ids=lambda folder: folder.name)

# Each of these has its upgrade step in CHANGELOG.md.
CHANGED = {
    "/options/reasoning was None, and is 'separate'",
    "/options/ctx_size was 4096, and is 'auto'",
}


@pytest.fixture(scope="module")
def describe(tmp_path_factory):
    """Describes one part of what this commit offers, once for all the releases."""
    models = write_models(tmp_path_factory.mktemp("release"))
    return functools.cache(lambda part: PARTS[part](models))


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
    elif where.endswith("/multiple") and now:
        return  # A flag that may now be repeated still works once.
    elif then is not None and then != now and not (nullable and now is None):
        yield f"{where} was {then}, and is {now}"


@pytest.mark.parametrize("part", PARTS)
def test_what_it_offered_is_still_there(release, part, describe):
    recorded = json.loads((release / f"{part}.json").read_text())
    then = {name: each for name, each in recorded.items() if not name.startswith("seed ")}
    assert then
    nullable = part == "json_output"  # which figures exist depends on timing
    assert set(breaks(then, describe(part), nullable)) - CHANGED == set()


def test_no_argument_has_become_required(release, describe):
    then = json.loads((release / "python.json").read_text())["classes"]
    now = describe("python")["classes"]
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


def test_the_downloads_that_it_recorded_can_be_removed(release, home, tmp_path, monkeypatch):
    records = list(home.glob("downloads/v1/*.json"))
    if release.name == "0.1.0":
        assert not records
        return
    monkeypatch.setenv("HF_HUB_CACHE", str(cache := tmp_path.resolve() / "hub"))
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    files = [restore_download(record, cache) for record in records]
    assert {file.suffix for file in files} >= {".gguf", ".safetensors"}
    for name in ("acme/two", next(file for file in files if file.suffix == ".gguf")):
        command.succeed("rm", name)
    assert [file for file in files if file.exists()] == []


def restore_download(record, cache):
    """Moves a record to this machine's cache, and writes a file of the size and time it names."""
    text = record.read_text().replace("HF_HUB_CACHE", cache.as_posix())
    fields = json.loads(text)
    file = Path(fields["path"])
    blob = file.parents[2] / "blobs" / record.stem
    for folder in (file.parent, blob.parent):
        folder.mkdir(parents=True, exist_ok=True)
    blob.write_bytes(bytes(fields["bytes"]))
    file.symlink_to(blob)
    os.utime(file, ns=(fields["modified"],) * 2)
    record.unlink()
    record.with_stem(hashlib.sha256(os.fsencode(file)).hexdigest()[:16]).write_text(text)
    return file
