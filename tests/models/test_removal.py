"""`rm` removes what we made, and can remove nothing else."""

import shutil
from pathlib import Path

import pytest

from support import checkpoints, command, heads, tiny
from support.command import fail, succeed


def contents(folder):
    files = (each for each in folder.rglob("*") if each.is_file() and each.stat().st_size > 2000)
    return {each.name for each in files}


@pytest.fixture
def pull(hub):
    return lambda name: Path(succeed("pull", name, env=hub.env).strip())


@pytest.mark.slow
def test_a_head_comes_with_its_model_and_goes_with_the_last_file_of_that(hub, pull, tmp_path):
    (folder := tmp_path / "repository").mkdir()
    for noise, kind in enumerate(["Q4_K_M", "Q8_0"]):
        tiny.write_model(folder / f"tiny-{kind}.gguf", layers=3, noise=noise)
    for noise, name in enumerate(["eagle3-tiny-F16", "eagle3-tiny-Q8_0", "eagle3-other-Q8_0"]):
        heads.write_eagle(folder / f"{name}.gguf", noise=noise)
    hub.publish("acme/tiny", folder)
    model = pull("acme/tiny")
    pull("acme/tiny:Q8_0")
    assert hub.downloads() == ["tiny-Q4_K_M.gguf", "eagle3-tiny-Q8_0.gguf", "tiny-Q8_0.gguf"]
    succeed("run", "Hi", "-m", "acme/tiny", "-n", 3, "--mode", "ssd", env=hub.env)

    for name, is_left in (("acme/tiny", True), ("acme/tiny:Q8_0", False)):
        succeed("rm", name, env=hub.env)
        assert model.with_name("eagle3-tiny-Q8_0.gguf").exists() == is_left


def test_only_our_own_downloads_go(hub, pull, tmp_path):
    (folder := tmp_path / "repository").mkdir()
    tiny.write_model(folder / "tiny-Q8_0.gguf", tensors_per_shard=11)
    tiny.write_model(folder / "tiny-Q4_0.gguf")
    tiny.write_model(folder / "tiny-Q5_0.gguf", noise=1)
    hub.publish("acme/tiny", folder)
    by_the_user = "import huggingface_hub as h; h.hf_hub_download('acme/tiny', 'tiny-Q4_0.gguf')"
    assert command.python(by_the_user, env=hub.env).returncode == 0
    replaced = pull("acme/tiny:Q5_0")
    tiny.write_model(replaced.resolve(), layers=1)
    before = contents(hub.home)

    pull("acme/tiny:Q8_0")
    assert succeed("rm", "acme/tiny:Q8_0", env=hub.env).count("Removed") == 2
    assert "not on this machine" in fail(1, "rm", "acme/tiny:Q8_0", env=hub.env)
    for name in ("acme/tiny:Q4_0", replaced):
        assert "so it stays" in fail(1, "rm", name, env=hub.env)
    assert contents(hub.home) == before


@pytest.mark.slow
def test_a_checkpoint_goes_with_its_last_conversion(hub, pull, tmp_path):
    hub.publish("acme/small", checkpoints.write_llama3(tmp_path / "small"))
    first, second = pull("acme/small"), pull("acme/small:Q8_0")
    own = tmp_path / "own.gguf"
    shutil.copy(first, own)
    beside = shutil.copy(first, first.with_name("mine-Q4_0.gguf"))
    (linked := first.with_name("small-Q5_0.gguf")).symlink_to(own)
    for name in (own, beside, "acme/small:Q5_0"):
        assert "so it stays" in fail(1, "rm", name, env=hub.env)
    linked.unlink()

    succeed("rm", second, env=hub.env)
    assert "model-00001-of-00002.safetensors" in contents(hub.home)
    succeed("rm", "acme/small", env=hub.env)
    assert (contents(hub.home), own.exists()) == ({"mine-Q4_0.gguf"}, True)
