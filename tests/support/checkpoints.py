"""Tiny safetensors checkpoints, in the styles that we convert and the default pair is not."""

import json
import shutil
from pathlib import Path

import numpy as np
import tokenizers
from safetensors.numpy import save_file
from tokenizers import pre_tokenizers, processors

from ssd_local._models.random_weights import byte_spellings

DATA = Path(__file__).parent.parent / "data"
SAMPLE = "It'S 1234567 (the) naïve 🦜 tokens\n\n  too"
LLAMA3_WORDS = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}|"
    r" ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)
_DENSE = {"mlp.gate_proj": (96, 64), "mlp.up_proj": (96, 64), "mlp.down_proj": (64, 96)}
_EXPERTS = {
    "block_sparse_moe.router.layer": (4, 64),
    "block_sparse_moe.input_linear": (4, 2 * 96, 64),
    "block_sparse_moe.output_linear": (4, 64, 96),
}
_ROUTING = {"num_local_experts": 4, "num_experts_per_tok": 2}
_MULTIPLIERS = {
    "attention_multiplier": 0.125,
    "embedding_multiplier": 12,
    "residual_multiplier": 0.25,
    "logits_scaling": 6.0,
}


def write_llama3(folder, **config):
    """Byte-level BPE, scaled rotary frequencies, float16, two shards, a padded vocabulary."""
    folder.mkdir()
    tokenizer = _byte_level_tokenizer(_llama3_words("isolated"), ignore_merges=True)
    tokenizer.post_processor = processors.TemplateProcessing(
        single="<|begin|> $A", special_tokens=[("<|begin|>", tokenizer.token_to_id("<|begin|>"))]
    )
    _save_tokenizer(folder, tokenizer)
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


def write_smollm3(folder, **config):
    """Four layers, the last without positions, and settings for sampling."""
    config = {
        "architectures": ["SmolLM3ForCausalLM"],
        "model_type": "smollm3",
        "num_hidden_layers": 4,
        "no_rope_layers": [1, 1, 1, 0],
        **config,
    }
    tokenizer = _byte_level_tokenizer(_llama3_words("isolated"), ignore_merges=True)
    _write_tied(folder, tokenizer, _DENSE, config)
    _write_json(
        folder / "generation_config.json",
        do_sample=True,
        temperature=0.6,
        top_k=20,
        top_p=1,
        min_p=None,
        repetition_penalty=1.05,
    )
    return folder


def write_granite3(folder, block=_DENSE, **config):
    """Words split as by GPT-2."""
    config = {"architectures": ["GraniteForCausalLM"], "model_type": "granite", **config}
    tokenizer = _byte_level_tokenizer(pre_tokenizers.ByteLevel(add_prefix_space=False))
    return _write_tied(folder, tokenizer, block, _MULTIPLIERS | config)


def write_granite3_moe(folder):
    return write_granite3(
        folder,
        _EXPERTS,
        architectures=["GraniteMoeForCausalLM"],
        model_type="granitemoe",
        **_ROUTING,
    )


def write_granite3_shared(folder):
    """Experts, beside one that every token uses."""
    return write_granite3(
        folder,
        _EXPERTS | _shared_expert(32),
        architectures=["GraniteMoeSharedForCausalLM"],
        model_type="granitemoeshared",
        shared_intermediate_size=32,
        **_ROUTING,
    )


def write_granite4(folder, **config):
    """The hybrid class with no Mamba layer and no experts, so that the shared one does it all."""
    config = {
        "architectures": ["GraniteMoeHybridForCausalLM"],
        "model_type": "granitemoehybrid",
        "layer_types": ["attention"],
        "position_embedding_type": "rope",
        "shared_intermediate_size": 96,
        "num_local_experts": 0,
        "num_experts_per_tok": 0,
        "mamba_d_conv": 4,
        "mamba_d_head": 16,
        "mamba_d_state": 16,
        "mamba_expand": 2,
        "mamba_n_groups": 1,
        "mamba_n_heads": 8,
        **config,
    }
    tokenizer = _byte_level_tokenizer(_llama3_words("removed", invert=True))
    block = _shared_expert(config["shared_intermediate_size"])
    return _write_tied(folder, tokenizer, block, _MULTIPLIERS | config)


def write_smolvlm(folder):
    """A Llama, and an encoder of one layer."""
    text = json.loads((write_llama3(folder) / "config.json").read_text())
    vision = {
        "hidden_size": 32,
        "intermediate_size": 48,
        "num_attention_heads": 2,
        "model_type": "idefics3",
    }
    _write_json(
        folder / "config.json",
        architectures=["Idefics3ForConditionalGeneration"],
        text_config=text,
        vision_config=vision
        | {"image_size": 16, "patch_size": 4, "num_hidden_layers": 1, "layer_norm_eps": 1e-6},
    )
    normal = {"image_mean": [0.5, 0.4, 0.3], "image_std": [0.2, 0.3, 0.4]}
    _write_json(folder / "preprocessor_config.json", size={"longest_edge": 32}, **normal)

    layer = {"layer_norm1": (32,), "layer_norm2": (32,), "mlp.fc1": (48, 32), "mlp.fc2": (32, 48)}
    layer |= {f"self_attn.{name}_proj": (32, 32) for name in ("q", "k", "v", "out")}
    biased = {f"encoder.layers.0.{name}": shape for name, shape in layer.items()}
    biased |= {"embeddings.patch_embedding": (32, 3, 4, 4), "post_layernorm": (32,)}
    shapes = {
        "connector.modality_projection.proj.weight": (64, 4 * 32),
        "vision_model.embeddings.position_embedding.weight": (16, 32),
        **{f"vision_model.{name}.weight": shape for name, shape in biased.items()},
        **{f"vision_model.{name}.bias": shape[:1] for name, shape in biased.items()},
    }
    random = np.random.RandomState(0)
    tensors = {f"model.{n}": random.randn(*shape).astype(np.float32) for n, shape in shapes.items()}
    tensors |= {
        n.replace("model.", "model.text_model."): t for n, t in _weights(272, np.float16).items()
    }
    for file in folder.glob("model*"):
        file.unlink()
    save_file(tensors, folder / "model.safetensors")
    return folder


def _shared_expert(size):
    return {"shared_mlp.input_linear": (2 * size, 64), "shared_mlp.output_linear": (64, size)}


def _write_tied(folder, tokenizer, block, config):
    """In float16, with the embeddings as the output's weights."""
    folder.mkdir()
    _save_tokenizer(folder, tokenizer, add_bos_token=False)
    ids = {"bos_token_id": 262, "eos_token_id": 263, "pad_token_id": 263}
    _write_config(folder, vocab_size=272, rope_theta=5e3, tie_word_embeddings=True, **ids, **config)
    tensors = _weights(272, np.float16, block, config.get("num_hidden_layers", 1))
    del tensors["lm_head.weight"]
    save_file(tensors, folder / "model.safetensors")
    return folder


def _llama3_words(behavior, invert=False):
    return pre_tokenizers.Sequence(
        [
            pre_tokenizers.Split(tokenizers.Regex(LLAMA3_WORDS), behavior, invert),
            pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False),
        ]
    )


def _byte_level_tokenizer(pre_tokenizer, **options):
    merges = [("1", "2"), ("12", "3"), ("123", "4"), ("Ġ", "t"), ("'", "S"), ("(", "t")]
    vocabulary = [*byte_spellings(), *map("".join, merges)]
    tokenizer = tokenizers.Tokenizer(
        tokenizers.models.BPE({token: id for id, token in enumerate(vocabulary)}, merges, **options)
    )
    tokenizer.pre_tokenizer = pre_tokenizer
    tokenizer.decoder = tokenizers.decoders.ByteLevel()
    tokenizer.add_special_tokens(["<|begin|>", "<|end|>"])
    tokenizer.add_tokens(["<think>"])
    return tokenizer


def _save_tokenizer(folder, tokenizer, **config):
    tokenizer.save(str(folder / "tokenizer.json"))
    _write_json(
        folder / "tokenizer_config.json",
        tokenizer_class="PreTrainedTokenizerFast",
        bos_token="<|begin|>",
        eos_token="<|end|>",
        clean_up_tokenization_spaces=False,
        **config,
    )
    (folder / "chat_template.jinja").write_text("{{ bos_token }}{{ messages[0].content }}")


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


def _weights(vocabulary, dtype, block=_DENSE, layers=1):
    layer = {
        "input_layernorm": (64,),
        "post_attention_layernorm": (64,),
        "self_attn.q_proj": (64, 64),
        "self_attn.k_proj": (32, 64),
        "self_attn.v_proj": (32, 64),
        "self_attn.o_proj": (64, 64),
        **block,
    }
    shapes = {
        "model.embed_tokens": (vocabulary, 64),
        "model.norm": (64,),
        "lm_head": (vocabulary, 64),
        **{f"model.layers.{i}.{name}": layer[name] for i in range(layers) for name in layer},
    }
    random = np.random.RandomState(0)
    return {
        f"{name}.weight": (random.randint(-64, 64, shape) / 128).astype(dtype)
        for name, shape in shapes.items()
    }


def _write_json(path, **fields):
    path.write_text(json.dumps(fields))
