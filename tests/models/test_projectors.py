"""A projector is found, fetched, converted and removed with its model."""

from pathlib import Path

import pytest

from ssd_local._models import locate, store
from ssd_local._models.convert import convert
from ssd_local._models.removal import plan_removal
from ssd_local._models.sidecars import projector_beside
from ssd_local._progress import ignore_progress

from support import checkpoints, tiny
from support.command import succeed
from support.fingerprint import expected, fingerprint
from support.hub import FolderHub
from support.pictures import SMOLVLM, write_projector

CACHED = "models--acme--gem/snapshots/c0ffee"


@pytest.mark.parametrize(
    ("model", "others", "chosen"),
    [
        ("gem-4b-Q4_K_M", "mmproj-BF16 mmproj-F16 mmproj-F32 gem-4b-Q8_0", "mmproj-F16"),
        ("gem-4b-UD-Q4_K_XL", "mmproj-model-f16 mtp-gem-4b-Q8_0", "mmproj-model-f16"),
        ("Q8_0/gem-4b-Q8_0-00001-of-00002", "mmproj-F16 gem-4b-Q4_0", "mmproj-F16"),
        ("gem-4b-qat-Q4_0", "mmproj-gem-4b-f16", "mmproj-gem-4b-f16"),
        ("gem-4b.Q4_0", "gem-4b.mmproj-Q8_0 other-Q4_0", "gem-4b.mmproj-Q8_0"),
        ("Gem-4b-Q4_0", "mmproj-gem-4b-BF16 mmproj-F16", "mmproj-gem-4b-BF16"),
        ("gem-4b-Q4_0", "mmproj-F16 other-Q4_0", None),
        ("gem-4b-tuned-Q4_0", "mmproj-gem-4b-F16 gem-4b-Q4_0", None),
        ("gem-4b-Q4_0", "mmproj-other-F16", None),
        ("mine/gem-4b-Q4_0", "mmproj-F16", None),
        (
            f"{CACHED}/big/tuned-gem-4b-Q4_0",
            f"{CACHED}/aux/mmproj-gem-4b {CACHED}/x",
            "mmproj-gem-4b",
        ),
        (f"{CACHED}/gem-4b-Q4_0", f"{CACHED}/mmproj-gem-9b", None),
    ],
)
def test_one_is_taken_only_if_it_can_be_no_other_models(tmp_path, model, others, chosen):
    for name in (*others.split(), model):
        (path := tmp_path / f"{name}.gguf").parent.mkdir(parents=True, exist_ok=True)
        path.touch()
    assert getattr(projector_beside(path), "stem", None) == chosen


@pytest.mark.slow
def test_it_comes_with_its_model_and_goes_with_the_last_file_of_that(hub, tmp_path):
    (folder := tmp_path / "repository").mkdir()
    for noise, kind in enumerate(["Q4_K_M", "Q8_0"]):
        tiny.write_model(folder / f"tiny-{kind}.gguf", noise=noise)
    for kind in ("F32", "F16"):
        write_projector(folder / f"mmproj-{kind}.gguf", salt=kind)
    hub.publish("acme/tiny", folder)
    model = Path(succeed("pull", "acme/tiny", env=hub.env).strip())
    succeed("pull", "acme/tiny:Q8_0", env=hub.env)
    assert hub.downloads() == ["tiny-Q4_K_M.gguf", "mmproj-F16.gguf", "tiny-Q8_0.gguf"]
    for name, is_left in (("acme/tiny", True), ("acme/tiny:Q8_0", False)):
        succeed("rm", name, env=hub.env)
        assert (projector_beside(model) is not None) == is_left


def test_conversions_share_one_which_goes_with_the_last(tmp_path, monkeypatch):
    monkeypatch.setenv("SSD_LOCAL_HOME", str(tmp_path / "home"))
    hub = FolderHub(checkpoints.write_smolvlm(tmp_path / "small"))
    first, second = (convert(hub, kind, ignore_progress) for kind in ("F16", "Q8_0"))
    assert fingerprint(projector := projector_beside(first)) == expected("smolvlm_projector")
    assert store.converted_names() == ["acme/small:F16", "acme/small:Q8_0"]
    plan_removal(first).carry_out()
    assert plan_removal(second).files == [second, projector]


@pytest.mark.slow
def test_smolvlm_converts_as_llama_cpp_converts_it():
    path = locate(f"{SMOLVLM}:BF16")
    assert fingerprint(path) == expected("smolvlm_256m") | {"tokenizer.ggml.add_bos_token": False}
    assert fingerprint(projector_beside(path)) == expected("smolvlm_256m_projector")
