import pytest

from ssd_local import Engine, ModelError

from support import tiny


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda data: b"", "is empty"),
        (lambda data: data[:-999], "cut off, with"),
        (lambda data: data[:200], "header is damaged or cut off"),
        (lambda data: data[:4] + b"\xff" * 999, "header is damaged"),
        (lambda data: b"version https://git-lfs.github.com/spec/v1\n", "Git LFS pointer"),
        (lambda data: b"\n<!DOCTYPE html><title>Sign in", "HTML page"),
        (lambda data: bytes(8) + b'{"a"', "safetensors"),
        (lambda data: b"PK\3\4", "not a GGUF"),
    ],
)
def test_a_broken_file_is_explained(tiny_target, tmp_path, damage, message):
    broken = tmp_path / "broken.gguf"
    broken.write_bytes(damage(tiny_target.read_bytes()))
    for model, draft in ((broken, None), (tiny_target, broken)):
        with pytest.raises(ModelError, match=f"broken.gguf.*{message}"):
            Engine(model, draft=draft)


@pytest.mark.parametrize(
    ("right", "wrong", "message"),
    [(b"llama", b"ll\xffma", "unknown model architecture"), (b"attn_q", b"attn_z", "attn_q")],
)
def test_so_is_one_that_only_loading_shows_to_be(tiny_target, tmp_path, right, wrong, message):
    broken = tmp_path / "broken.gguf"
    broken.write_bytes(tiny_target.read_bytes().replace(right, wrong, 1))
    with pytest.raises(ModelError, match=f"broken.gguf.*{message}"):
        Engine(broken)


def test_a_folder_is_explained(tiny_target):
    with pytest.raises(ModelError, match=r"is a folder.*such as .*\.gguf"):
        Engine(tiny_target.parent)


def test_a_split_model_loads_from_any_shard(engine, tmp_path):
    tiny.write_model(tmp_path / "split.gguf", tensors_per_shard=8)
    first, second, third = sorted(tmp_path.iterdir())
    for shard in (first, second):
        with Engine(shard) as split:
            assert split.model_path == str(first)
            assert split.generate("Hi", seed=1).tokens == engine.generate("Hi", seed=1).tokens
    third.unlink()
    with pytest.raises(ModelError, match=r"00003-of-00003\.gguf is missing"):
        Engine(first)
    first.unlink()
    with pytest.raises(ModelError, match="Put split-00001-of-00003"):
        Engine(second)


@pytest.mark.parametrize("mode", ["sd", "ssd"])
def test_padding_may_differ_either_way(tiny_target, tmp_path, caplog, mode):
    padded = tiny.write_model(tmp_path / "padded.gguf", padding=100)
    for target, draft in ((padded, tiny_target), (tiny_target, padded)):
        with Engine(target, draft=draft) as engine:
            plain, result = (engine.generate("Hi", seed=1, mode=m) for m in ("ar", mode))
        assert result.tokens == plain.tokens
        assert (max(result.tokens) > tiny.TURN) == (target == padded)
        assert result.stats.accepted_tokens > 0
    assert "failed" not in caplog.text


@pytest.mark.parametrize(
    ("architecture", "details", "message"),
    [
        ("gemma4-assistant", {}, "a Gemma 4 assistant head"),
        ("dflash", {}, "a DFlash head"),
        ("clip", {"general__type": "mmproj"}, "an mmproj file"),
        ("llama", {"general__type": "adapter", "adapter__type": "lora"}, "a LoRA adapter"),
        ("bert", {"bert__attention__causal": False}, "an embedding model"),
        ("qwen3", {"qwen3__pooling_type": 3}, "an embedding model"),
        ("llama", {"tensors": []}, "a vocabulary with no weights"),
    ],
)
def test_a_file_of_another_kind_is_explained(tiny_target, tmp_path, architecture, details, message):
    other = tiny.write_header(tmp_path / "other.gguf", architecture, **details)
    for model, draft in ((other, None), (tiny_target, other)):
        is_a_stray_head = draft and message.endswith("head")
        remedy = "Name the head that was made" if is_a_stray_head else "Name a whole language model"
        with pytest.raises(ModelError, match=f"other.gguf is {message}.*{remedy}"):
            Engine(model, draft=draft)
