"""SmolLM3 and Granite. tests/data/README.md says where the expected values come from."""

import json

import gguf
import pytest
import tokenizers

from ssd_local import Engine, ModelError
from ssd_local._models import locate
from ssd_local._models.convert import convert
from ssd_local._progress import ignore_progress

from support import checkpoints
from support.checkpoints import SAMPLE, write_granite3_moe, write_granite4, write_smollm3
from support.fingerprint import expected, fingerprint
from support.hub import FolderHub
from support.reference import GREEDY, ROUNDING, llama, shortfall

# llama.cpp's converter writes these, and llama.cpp runs the same model without them.
IDLE = (".attention.rope_pattern", ".rope.scaling.finetuned", ".ssm.", "granite.expert_")


@pytest.fixture(autouse=True)
def own_home(tmp_path, monkeypatch):
    monkeypatch.setenv("SSD_LOCAL_HOME", str(tmp_path / "home"))


def converted(folder, quantization="F16"):
    return convert(FolderHub(folder), quantization, ignore_progress)


def as_we_spell(reference):
    """We give the size of a head though it is the usual one, and one count for all layers."""
    ours = {key: value for key, value in reference.items() if not any(i in key for i in IDLE)}
    (family,) = (key.split(".")[0] for key in ours if key.endswith(".block_count"))
    head_size = ours[f"{family}.rope.dimension_count"]
    ours |= {f"{family}.attention.{part}_length": head_size for part in ("key", "value")}
    if isinstance(counts := ours[f"{family}.attention.head_count_kv"], list):
        (ours[f"{family}.attention.head_count_kv"],) = set(counts)
    return ours


@pytest.mark.parametrize(
    "name", ["smollm3", "granite3", "granite3_moe", "granite3_shared", "granite4"]
)
def test_it_converts_as_llama_cpp_converts_it(tmp_path, name):
    folder = getattr(checkpoints, f"write_{name}")(tmp_path / name)
    path = converted(folder)
    assert fingerprint(path) == as_we_spell(expected(name))
    original = tokenizers.Tokenizer.from_file(str(folder / "tokenizer.json"))
    assert llama(path).tokenize(SAMPLE.encode()) == original.encode(SAMPLE).ids


@pytest.mark.parametrize(("write", "count"), [(write_smollm3, 1), (write_granite4, 2)])
def test_a_known_word_skips_the_merges_only_where_the_tokenizer_says_so(tmp_path, write, count):
    folder = write(tmp_path / "model")
    description = json.loads((file := folder / "tokenizer.json").read_bytes())
    description["model"]["merges"].remove(["Ġ", "t"])
    file.write_text(json.dumps(description))
    original = tokenizers.Tokenizer.from_file(str(file)).encode(" t").ids
    assert len(original) == count
    assert llama(converted(folder)).tokenize(b" t") == original


def test_a_dense_granite4_is_as_wide_as_its_shared_expert(tmp_path):
    path = converted(write_granite4(tmp_path / "narrow", shared_intermediate_size=32))
    assert llama(path).metadata["granite.feed_forward_length"] == "32"


def test_mxfp4_is_for_the_experts_alone(tmp_path):
    path = converted(write_granite3_moe(tmp_path / "moe"), "MXFP4_MOE")
    types = {tensor.name: tensor.tensor_type.name for tensor in gguf.GGUFReader(path).tensors}
    assert {name for name in types if types[name] == "MXFP4"} == {
        f"blk.0.ffn_{role}_exps.weight" for role in ("gate", "up", "down")
    }
    assert types["blk.0.ffn_gate_inp.weight"] == "F32"
    with Engine(path) as engine:
        tokens = engine.generate([1, 2, 3], max_tokens=8, **GREEDY).tokens
    assert shortfall(path, [1, 2, 3], tokens) < ROUNDING


@pytest.mark.parametrize(
    ("write", "config", "quantization", "reason"),
    [
        (write_granite4, {"layer_types": ["mamba"]}, "Q4_0", "Mamba layers.*GGUF repository"),
        (write_granite4, {"layer_types": None}, "Q4_0", "Mamba layers"),
        (write_granite4, {"position_embedding_type": "nope"}, "Q4_0", "no rotary positions"),
        (write_granite4, {}, "MXFP4_MOE", "no experts.*Choose Q8_0"),
        (write_smollm3, {"no_rope_layers": [1, 0, 1, 0]}, "Q4_0", "every fourth"),
        (write_smollm3, {"no_rope_layers": None, "no_rope_layer_interval": 2}, "Q4_0", "fourth"),
        (write_smollm3, {"use_sliding_window": True}, "Q4_0", "sliding window"),
        (write_smollm3, {"mlp_bias": True}, "Q4_0", "biases"),
        (write_smollm3, {"rope_scaling": {"rope_type": "llama3"}}, "Q4_0", "llama3 method"),
    ],
)
def test_variants_are_refused_before_any_long_download(
    tmp_path, write, config, quantization, reason
):
    hub = FolderHub(write(tmp_path / "variant", **config))
    with pytest.raises(ModelError, match=reason):
        convert(hub, quantization, ignore_progress)
    assert hub.downloads == ["config.json"]


def test_a_sampling_setting_that_is_no_number_is_reported_before_the_weights(tmp_path):
    hub = FolderHub(folder := write_smollm3(tmp_path / "odd"))
    (folder / "generation_config.json").write_text('{"temperature": "warm"}')
    with pytest.raises(ModelError, match=r"damaged.*'warm'"):
        convert(hub, "F16", ignore_progress)
    assert "model.safetensors" not in hub.downloads


@pytest.mark.slow
def test_the_real_granite4_converts_and_answers(tmp_path, monkeypatch):
    monkeypatch.setenv("SSD_LOCAL_HOME", str(tmp_path))
    path = locate("ibm-granite/granite-4.0-350m:BF16")
    reference = as_we_spell(expected("granite4_350m"))
    del reference["granite.attention.head_count_kv"]  # a list, too long to be kept whole
    assert fingerprint(path).items() >= reference.items()
    question = [{"role": "user", "content": "What is the capital of France?"}]
    with Engine(path, threads=1) as engine:
        reply = engine.generate(question, max_tokens=32, temperature=0)
    assert ("Paris" in reply.text, reply.finish_reason) == (True, "stop")
    path.unlink()
