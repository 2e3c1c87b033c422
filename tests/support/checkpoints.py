"""Tiny safetensors checkpoints, in the two styles of Llama that the default pair is not."""

import json
import shutil
from pathlib import Path

import numpy as np
import tokenizers
from safetensors.numpy import save_file
from tokenizers import pre_tokenizers, processors

from ssd_local._models.random_weights import byte_spellings

DATA = Path(__file__).parent.parent / "data"
LLAMA3_WORDS = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}|"
    r" ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)


def write_llama3(folder, **config):
    """Byte-level BPE, scaled rotary frequencies, float16, two shards, a padded vocabulary."""
    folder.mkdir()
    merges = [("1", "2"), ("12", "3"), ("123", "4"), ("Ġ", "t"), ("'", "S"), ("(", "t")]
    vocabulary = [*byte_spellings(), *map("".join, merges)]
    tokenizer = tokenizers.Tokenizer(
        tokenizers.models.BPE({token: id for id, token in enumerate(vocabulary)}, merges)
    )
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence(
        [
            pre_tokenizers.Split(tokenizers.Regex(LLAMA3_WORDS), "isolated"),
            pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False),
        ]
    )
    tokenizer.decoder = tokenizers.decoders.ByteLevel()
    tokenizer.add_special_tokens(["<|begin|>", "<|end|>"])
    tokenizer.add_tokens(["<think>"])
    tokenizer.post_processor = processors.TemplateProcessing(
        single="<|begin|> $A", special_tokens=[("<|begin|>", len(vocabulary))]
    )
    tokenizer.save(str(folder / "tokenizer.json"))
    _write_json(
        folder / "tokenizer_config.json",
        tokenizer_class="PreTrainedTokenizerFast",
        bos_token="<|begin|>",
        eos_token="<|end|>",
        clean_up_tokenization_spaces=False,
    )
    (folder / "chat_template.jinja").write_text("{{ bos_token }}{{ messages[0].content }}")
    rope = {
        "rope_type": "llama3",
        "factor": 8.0,
        "low_freq_factor": 1.0,
        "high_freq_factor": 4.0,
        "original_max_position_embeddings": 128,
    }
    _write_config(folder, vocab_size=272, rope_theta=5000.0, rope_scaling=rope, **config)

    tensors = _weights(272, np.float16)
    shard_of = {
        name: f"model-0000{1 + i % 2}-of-00002.safetensors" for i, name in enumerate(tensors)
    }
    for shard in set(shard_of.values()):
        save_file({n: t for n, t in tensors.items() if shard_of[n] == shard}, folder / shard)
    _write_json(folder / "model.safetensors.index.json", weight_map=shard_of)
    return folder


def write_llama2(folder):
    """SentencePiece with an added token, linear scaling of positions, float32."""
    folder.mkdir()
    shutil.copy(DATA / "tokenizer.model", folder)
    _write_json(
        folder / "tokenizer_config.json",
        add_bos_token=True,
        added_tokens_decoder={"300": {"content": "<|im_end|>", "special": True}},
    )
    rope = {"type": "linear", "factor": 2.0}
    _write_config(
        folder, vocab_size=304, bos_token_id=1, eos_token_id=2, rope_theta=1e4, rope_scaling=rope
    )
    save_file(_weights(304, np.float32), folder / "model.safetensors")
    return folder


def _write_config(folder, **config):
    common = {
        "architectures": ["LlamaForCausalLM"],
        "model_type": "llama",
        "hidden_size": 64,
        "intermediate_size": 96,
        "num_hidden_layers": 1,
        "num_attention_heads": 4,
        "num_key_value_heads": 2,
        "max_position_embeddings": 1024,
        "rms_norm_eps": 1e-5,
    }
    _write_json(folder / "config.json", **{**common, **config})


def _weights(vocabulary, dtype):
    layer = {
        "input_layernorm": (64,),
        "post_attention_layernorm": (64,),
        "self_attn.q_proj": (64, 64),
        "self_attn.k_proj": (32, 64),
        "self_attn.v_proj": (32, 64),
        "self_attn.o_proj": (64, 64),
        "mlp.gate_proj": (96, 64),
        "mlp.up_proj": (96, 64),
        "mlp.down_proj": (64, 96),
    }
    shapes = {
        "model.embed_tokens": (vocabulary, 64),
        "model.norm": (64,),
        "lm_head": (vocabulary, 64),
        **{f"model.layers.0.{name}": shape for name, shape in layer.items()},
    }
    random = np.random.RandomState(0)
    return {
        f"{name}.weight": (random.randint(-64, 64, shape) / 128).astype(dtype)
        for name, shape in shapes.items()
    }


def _write_json(path, **fields):
    path.write_text(json.dumps(fields))
