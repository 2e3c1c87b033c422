"""GGUF repositories, on a stand-in hub."""

from pathlib import Path

import huggingface_hub
import pytest
from huggingface_hub import constants

from ssd_local import ModelError
from ssd_local._models import locate, locate_here

from support import tiny
from support.command import fail, run, start, succeed


@pytest.fixture
def hub(hub, tmp_path):
    folder = tmp_path / "repository"
    (folder / "big").mkdir(parents=True)
    tiny.write_model(folder / "tiny-Q4_K_M.gguf")
    tiny.write_model(folder / "big" / "tiny-Q8_0.gguf", tensors_per_shard=11)
    hub.publish("acme/tiny-GGUF", folder)
    return hub


def test_the_default_quantization_is_fetched_once_and_then_needs_no_hub(hub):
    done = run("pull", "acme/tiny-GGUF", env=hub.env)
    path = Path(done.stdout.splitlines()[-1])
    assert path.read_bytes() == hub.repositories["acme/tiny-GGUF"]["tiny-Q4_K_M.gguf"]
    assert hub.downloads() == ["tiny-Q4_K_M.gguf"]
    assert "Downloading acme/tiny-GGUF/tiny-Q4_K_M.gguf" in done.stderr

    hub.requests.clear()
    assert succeed("run", "Hi", "-m", "acme/tiny-GGUF", "-n", 3, env=hub.env)
    assert hub.requests == []


def test_every_shard_is_fetched(hub):
    name = "acme/tiny-GGUF:q8_0"
    first = Path(succeed("pull", name, env=hub.env).strip())
    assert first.name == "tiny-Q8_0-00001-of-00002.gguf"
    first.with_name("tiny-Q8_0-00002-of-00002.gguf").unlink()
    assert succeed("run", "Hi", "-m", name, "-n", 3, env=hub.env)


def test_a_download_that_was_killed_does_not_look_finished(hub):
    hub.stall = True
    with start("pull", "acme/tiny-GGUF", env=hub.env) as process:
        assert hub.stalled.wait(60)
        process.kill()
    assert list(hub.home.rglob("*.gguf")) == []
    offline = hub.env | {"HF_HUB_OFFLINE": "1"}
    assert "not on this machine" in fail(1, "pull", "acme/tiny-GGUF", env=offline)

    hub.stall = False
    assert succeed("run", "Hi", "-m", "acme/tiny-GGUF", "-n", 3, env=hub.env)


@pytest.mark.slow
def test_what_the_hub_lacks_is_explained(hub):
    assert "offers Q4_K_M, Q8_0" in fail(1, "pull", "acme/tiny-GGUF:Q2_K", env=hub.env)
    assert "Check the spelling" in fail(1, "pull", "acme/missing", env=hub.env)
    hub.gated.add("acme/tiny-GGUF")
    assert "gated" in fail(1, "pull", "acme/tiny-GGUF", env=hub.env)
    hub.page = b"<html>Log in first</html>"
    assert "Check the connection" in fail(1, "pull", "acme/tiny-GGUF", env=hub.env)
    hub.shutdown()
    hub.server_close()
    assert "Check the connection" in fail(1, "pull", "acme/tiny-GGUF", env=hub.env)


def test_links_and_files_are_fetched_and_a_head_is_never_the_model(hub, tmp_path):
    head = tiny.write_header(tmp_path / "head.gguf", "eagle3").read_bytes()
    hub.repositories["acme/tiny-GGUF"]["eagle3-Q4_K_M.gguf"] = head

    def pull(name):
        return Path(succeed("pull", name, env=hub.env).strip()).name

    assert pull("acme/tiny-GGUF:eagle3-Q4_K_M.gguf") == "eagle3-Q4_K_M.gguf"
    assert pull("hf.co/acme/tiny-GGUF") == "tiny-Q4_K_M.gguf"
    link = "https://huggingface.co/acme/tiny-GGUF/blob/main/big/tiny-Q8_0-00002-of-00002.gguf"
    assert pull(link) == "tiny-Q8_0-00001-of-00002.gguf"
    assert "tiny-Q4_K_M.gguf" in fail(1, "pull", "acme/tiny-GGUF:other.gguf", env=hub.env)


@pytest.fixture
def here(hub, monkeypatch):
    """The hub, for this process."""
    for name, value in hub.env.items():
        monkeypatch.setenv(name, value)
    address = hub.url + "/{repo_id}/resolve/{revision}/{filename}"
    monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", address)
    monkeypatch.setattr(constants, "HF_HUB_CACHE", hub.env["HF_HUB_CACHE"])
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
    monkeypatch.setattr(huggingface_hub, "model_info", huggingface_hub.HfApi(hub.url).model_info)
    return hub


def test_the_nearest_quantization_is_fetched_and_then_needs_no_hub(here):
    del here.repositories["acme/tiny-GGUF"]["tiny-Q4_K_M.gguf"]
    path = locate("acme/tiny-GGUF")
    assert path.name == "tiny-Q8_0-00001-of-00002.gguf"
    here.requests.clear()
    assert (locate("acme/tiny-GGUF"), here.requests) == (path, [])


def test_another_cached_quantization_is_used_only_without_a_hub(here, monkeypatch, caplog):
    other = locate("acme/tiny-GGUF:Q8_0")
    with monkeypatch.context() as offline:
        offline.setattr(constants, "HF_HUB_OFFLINE", True)
        assert locate("acme/tiny-GGUF") == other
        assert other.name in caplog.text
        with pytest.raises(ModelError, match="not on this machine"):
            locate("acme/tiny-GGUF:Q4_K_M")
    assert locate("acme/tiny-GGUF").name == "tiny-Q4_K_M.gguf"


@pytest.mark.parametrize("ending", ["blob/v1.0/tiny-Q4_K_M.gguf", "tree/v1.0"])
def test_a_branch_is_found_offline_and_is_not_taken_for_another(here, ending):
    here.branches["v1.0"] = commit = "ab" * 20
    address = f"https://huggingface.co/acme/tiny-GGUF/{ending}"
    path = locate(address)
    assert path.parent.name == commit
    assert locate_here(address.replace("v1.0", "v2.0")) is None
    assert locate("acme/tiny-GGUF").parent.name != commit
    here.requests.clear()
    assert (locate(address), here.requests) == (path, [])


def test_a_branch_that_another_program_fetched_is_found(here):
    here.branches["dev"] = commit = "cd" * 20
    path = huggingface_hub.hf_hub_download("acme/tiny-GGUF", "tiny-Q4_K_M.gguf", revision="dev")
    assert commit in path
    assert locate_here("hf.co/acme/tiny-GGUF/tree/dev") == Path(path)
