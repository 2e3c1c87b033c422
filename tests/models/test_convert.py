"""tests/data/README.md says where the expected values come from."""

import os
from pathlib import Path

import pytest
import sentencepiece
import tokenizers

from ssd_local._models import locate, store
from ssd_local._native import core

from support.checkpoints import SAMPLE, write_llama2, write_llama3
from support.command import fail, succeed
from support.fingerprint import expected, fingerprint
from support.reference import llama


def pull(hub, name):
    return Path(succeed("pull", name, env=hub.env).strip())


@pytest.mark.slow
def test_smollm2_converts_as_llama_cpp_converts_it(tmp_path, monkeypatch):
    monkeypatch.setenv("SSD_LOCAL_HOME", str(tmp_path))
    converted = locate("HuggingFaceTB/SmolLM2-135M-Instruct:BF16")
    assert converted == tmp_path / "models/v1/HuggingFaceTB/SmolLM2-135M-Instruct-BF16.gguf"
    assert fingerprint(converted) == expected("smollm2")
    converted.unlink()


def test_llama3_style_converts_as_llama_cpp_converts_it(hub, tmp_path):
    hub.publish("acme/three", folder := write_llama3(tmp_path / "three"))
    converted = pull(hub, "acme/three:F16")
    assert fingerprint(converted) == expected("llama3")
    original = tokenizers.Tokenizer.from_file(str(folder / "tokenizer.json"))
    assert llama(converted).tokenize(SAMPLE.encode()) == original.encode(SAMPLE).ids


def test_llama2_style_converts_as_llama_cpp_converts_it(hub, tmp_path):
    hub.publish("acme/two", folder := write_llama2(tmp_path / "two"))
    converted = pull(hub, "acme/two:F16")
    assert fingerprint(converted) == expected("llama2")
    original = sentencepiece.SentencePieceProcessor(str(folder / "tokenizer.model"))
    assert llama(converted).tokenize(SAMPLE.encode()) == [1, *original.encode(SAMPLE)]


def test_a_converted_model_is_iq4_xs_and_needs_no_hub(hub, tmp_path):
    hub.publish("acme/three", write_llama3(tmp_path / "three"))
    converted = pull(hub, "acme/three")
    assert converted.name == "three-IQ4_XS.gguf"
    metadata = llama(converted).metadata
    assert (metadata["general.file_type"], metadata["ssd_local.format_version"]) == ("30", "1")
    hub.requests.clear()
    assert succeed("run", "Hi", "-m", "acme/three", "-n", 3, env=hub.env)
    assert hub.requests == []


@pytest.mark.parametrize(
    ("config", "reason"),
    [
        ({"architectures": ["GPT2LMHeadModel"]}, "GPT2LMHeadModel"),
        ({"quantization_config": {"bits": 4}}, "quantized already"),
        ({"rope_parameters": {"rope_type": "dynamic"}}, "dynamic"),
    ],
)
def test_other_models_are_pointed_to_gguf_before_any_long_download(hub, tmp_path, config, reason):
    hub.publish("acme/other", write_llama3(tmp_path / "other", **config))
    message = fail(1, "pull", "acme/other", env=hub.env)
    assert reason in message
    assert "GGUF repository" in message
    assert hub.downloads() == ["config.json"]


def test_an_unknown_way_to_split_words_is_refused(hub, tmp_path):
    hub.publish("acme/odd", write_llama3(tmp_path / "odd"))
    files = hub.repositories["acme/odd"]
    files["tokenizer.json"] = files["tokenizer.json"].replace(b"{1,3}", b"{1,2}")
    assert "tokenizer" in fail(1, "pull", "acme/odd", env=hub.env)


def test_a_failed_conversion_leaves_nothing(hub, tmp_path):
    hub.publish("acme/cut", write_llama2(tmp_path / "cut"))
    files = hub.repositories["acme/cut"]
    files["model.safetensors"] = files["model.safetensors"][:-99]
    assert "damaged" in fail(1, "pull", "acme/cut", env=hub.env)
    made = (hub.home / "ssd" / "models").rglob("*")
    assert [file for file in made if file.is_file() and file.stat().st_size] == []
    assert "model.safetensors" in succeed("rm", "acme/cut", env=hub.env)
    assert not any(hub.home.rglob("model.safetensors"))


def test_an_interrupted_quantization_leaves_nothing_and_can_be_repeated(hub, tmp_path):
    hub.publish("acme/two", write_llama2(tmp_path / "two"))
    source, final = pull(hub, "acme/two:F16"), tmp_path / "store" / "model.gguf"
    seen = []

    def make(scratch):
        assert list(scratch.iterdir()) == []
        core.quantize(os.fsencode(source), os.fsencode(scratch / "out"), 2, 2, on_tensor)
        return scratch / "out"

    def on_tensor(_):
        seen.append(final.exists())
        if len(seen) == 5:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        store.create_once(final, make)
    assert [file.suffix for file in final.parent.iterdir()] in ([], [".lock"])

    (final.parent / ".model.partial").mkdir()  # as a killed process leaves it
    (final.parent / ".model.partial" / "out").write_bytes(b"GGUF")
    store.create_once(final, make)
    assert seen == [False] * (5 + 12)
    assert llama(final).n_vocab() == 304
