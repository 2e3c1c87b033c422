"""`ssd-local models`."""

import json
import shutil

import pytest

from ssd_local._models.names import Repository, catalogue, parse_name

from support import command, tiny


@pytest.fixture
def home(tmp_path):
    return tmp_path / "home"


@pytest.fixture
def models(home):
    unset = ["LLAMA_CACHE", "XDG_CACHE_HOME"]
    env = {
        **dict.fromkeys(unset, ""),
        "HOME": str(home),
        "HF_HUB_CACHE": str(home / "hf"),
        "OLLAMA_MODELS": str(home / "ollama"),
        "SSD_LOCAL_HOME": str(home / "ssd"),
    }
    return lambda *arguments, run=command.succeed: run("models", *arguments, env=env)


def put(path, source):
    path.parent.mkdir(parents=True, exist_ok=True)
    return path.write_text(source) if isinstance(source, str) else shutil.copy(source, path)


def test_the_usual_places_are_searched(models, home, tiny_target, tmp_path):
    for name in (
        "ssd/models/v1/me/ours.gguf",
        "ssd/models/v1/me/.half.partial/unfinished.gguf",
        "hf/models--a--b/blobs/1234",
        ".cache/llama.cpp/theirs.GGUF",
        ".lmstudio/models/a/b/studio.gguf",
        "other disk/moved.gguf",
        "ollama/blobs/sha256-12",
    ):
        put(home / name, tiny_target)
    for revision in "12":
        (snapshot := home / "hf/models--a--b/snapshots" / revision).mkdir(parents=True)
        (snapshot / "hub.gguf").symlink_to("../../blobs/1234")
    put(home / ".lmstudio/settings.json", json.dumps({"downloadsFolder": str(home / "other disk")}))
    layers = [
        {"mediaType": f"application/vnd.ollama.image.{kind}", "digest": f"sha256:{digest}"}
        for kind, digest in (("model", 12), ("license", 34))
    ]
    put(home / "ollama/manifests/registry/library/wee/1b", json.dumps({"layers": layers}))
    put(home / "ollama/manifests/registry/library/wee/.DS_Store", "junk")
    (folder := tmp_path / "mes modèles").mkdir()
    tiny.write_model(folder / "split.gguf", tensors_per_shard=8)
    (folder / "loop").symlink_to(folder)

    listed = json.loads(models(folder, "--json"))["models"]
    assert [(entry["name"], entry["source"]) for entry in listed] == [
        ("split-00001-of-00003.gguf", str(folder)),
        ("ours.gguf", "ssd-local"),
        ("hub.gguf", "Hugging Face"),
        ("theirs.GGUF", "llama.cpp"),
        ("studio.gguf", "LM Studio"),
        ("moved.gguf", "LM Studio"),
        ("wee:1b", "Ollama"),
    ]
    assert {(entry["quantization"], entry["bytes"]) for entry in listed} == {("Q4_0", 219_712)}
    command.succeed("run", "-m", listed[-1]["path"], "-n", 1, "Hi")


def test_each_file_is_said_to_draft_or_why_not(models, tmp_path):
    target = tiny.write_model(tmp_path / "target.gguf", layers=3)
    tiny.write_model(tmp_path / "twin.gguf", layers=3)
    tiny.write_model(tmp_path / "padded.gguf", padding=9)
    tiny.write_model(tmp_path / "stranger.gguf", controls=["<s>", "<eos>", "<turn>"])
    tiny.write_model(tmp_path / "mamba.gguf", family="mamba")
    tiny.write_header(tmp_path / "eagle.gguf", "eagle3")
    (tmp_path / "cut.gguf").write_bytes(target.read_bytes()[:-999])
    (tmp_path / "gone.gguf").symlink_to("nowhere")

    listed = json.loads(models(tmp_path, "-m", target, "--json"))["models"]
    reasons = {entry["name"].removesuffix(".gguf"): entry["why_not"] for entry in listed}
    fit = [entry["name"] for entry in listed if entry["can_draft"]]
    assert fit == ["mamba.gguf", "padded.gguf", "stranger.gguf"]
    for name, reason in {
        "target": "is the target",
        "twin": "no smaller",
        "eagle": "EAGLE",
        "cut": "cut off",
        "gone": "does not exist",
    }.items():
        assert reason in reasons[name]
    can, cannot = models(tmp_path, "-m", target).split("Cannot:")
    assert "padded.gguf" in can
    assert "It is the target" in cannot


def test_an_empty_machine_lists_the_pairs_and_fetches_nothing(models):
    said = models()
    assert "No GGUF files" in said
    assert [line.split()[0] for line in said.splitlines() if "  run  " in line] == ["smollm2"]
    message = models("-m", "llama3", run=lambda *a, **k: command.fail(1, *a, **k))
    assert "not on this machine. Fetch it: ssd-local pull" in message


def test_the_catalogue_names_repositories():
    assert {"smollm2", "llama3", "qwen2.5", "qwen3", "gemma3"} <= catalogue().keys()
    for pair in catalogue().values():
        assert all(isinstance(parse_name(name), Repository) for name in (pair.model, pair.draft))
