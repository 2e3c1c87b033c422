"""The settings and the layers' tensors of tiny models, for an architecture of each kind."""

import numpy as np

WIDTH, HIDDEN, HEAD = 128, 288, 32
WINDOW = 2  # shorter than a proposal, so that llama.cpp would reuse cells that are still needed


class Layer:
    """Adds tensors through `put(name, shape, gain)`; a gain of None makes a norm."""

    def __init__(self, index, put):
        self.index = index
        self._put = put

    def add(self, name, *shape, gain=1.0):
        self._put(f"blk.{self.index}.{name}", shape, gain)

    def matrices(self, shape, *names):
        for name in names:
            self.add(f"{name}.weight", *shape)

    def norms(self, size, *names):
        for name in names:
            self.add(f"{name}_norm.weight", size, gain=None)

    def attention(self, queries=WIDTH):
        self.matrices((queries, WIDTH), "attn_q")
        self.matrices((WIDTH // 2, WIDTH), "attn_k", "attn_v")
        self.matrices((WIDTH, WIDTH), "attn_output")

    def feed_forward(self):
        self.matrices((HIDDEN, WIDTH), "ffn_up", "ffn_gate")
        self.matrices((WIDTH, HIDDEN), "ffn_down")

    def decay(self, *shape):
        self._put(f"blk.{self.index}.ssm_a", shape, np.full(shape, -0.1))


def llama(layer):
    layer.norms(WIDTH, "attn", "ffn")
    layer.attention()
    layer.feed_forward()


def experts(layer):
    layer.add("ffn_gate_inp.weight", 4, WIDTH, gain=4)
    layer.matrices((4, 64, WIDTH), "ffn_up_exps", "ffn_gate_exps")
    layer.matrices((4, WIDTH, 64), "ffn_down_exps")


def qwen3moe(layer):
    layer.norms(WIDTH, "attn", "ffn")
    layer.norms(HEAD, "attn_q", "attn_k")
    layer.attention()
    experts(layer)


def qwen3vl(layer):
    llama(layer)
    layer.norms(HEAD, "attn_q", "attn_k")


def granitemoe(layer):
    layer.norms(WIDTH, "attn", "ffn")
    layer.attention()
    experts(layer)
    layer.matrices((96, WIDTH), "ffn_up_shexp", "ffn_gate_shexp")
    layer.matrices((WIDTH, 96), "ffn_down_shexp")


def glm4moe(layer):
    layer.norms(WIDTH, "attn", "post_attention")
    layer.attention()
    experts(layer)
    layer.add("exp_probs_b.bias", 4)


def deepseek2(layer):
    """Its attention is latent: a cell holds one short key for all the heads, and no value."""
    layer.norms(WIDTH, "attn", "ffn")
    layer.norms(64, "attn_q_a", "attn_kv_a")
    layer.add("attn_q_a.weight", 64, WIDTH)
    layer.add("attn_q_b.weight", 4 * 2 * HEAD, 64)
    layer.add("attn_kv_a_mqa.weight", 64 + HEAD, WIDTH)
    layer.add("attn_k_b.weight", 4, 64, HEAD)
    layer.add("attn_v_b.weight", 4, HEAD, 64)
    layer.matrices((WIDTH, WIDTH), "attn_output")
    experts(layer)
    layer.matrices((64, WIDTH), "ffn_up_shexp", "ffn_gate_shexp")
    layer.matrices((WIDTH, 64), "ffn_down_shexp")


def mimo2(layer):
    layer.norms(WIDTH, "attn", "ffn")
    layer.matrices((2 * WIDTH, WIDTH), "attn_qkv")
    layer.matrices((WIDTH, WIDTH), "attn_output")
    layer.feed_forward()


def gpt_oss(layer):
    layer.norms(WIDTH, "attn", "post_attention")
    layer.attention()
    experts(layer)
    layer.add("attn_sinks.weight", 4, gain=6)
    layer.add("attn_output.bias", WIDTH)
    layer.add("ffn_gate_inp.bias", 4)
    for name, size in (("up", 64), ("gate", 64), ("down", WIDTH)):
        layer.add(f"ffn_{name}_exps.bias", 4, size, gain=4)


def gemma2(layer):
    llama(layer)
    layer.norms(WIDTH, "post_attention", "post_ffw")


def gemma3(layer):
    gemma2(layer)
    layer.norms(HEAD, "attn_q", "attn_k")


def gemma4(layer):
    gemma2(layer)
    # Its attention has no scale of its own.
    layer.add("attn_q_norm.weight", HEAD, gain=np.full(HEAD, HEAD**-0.5))
    layer.norms(HEAD, "attn_k")
    layer.norms(WIDTH, "post")
    layer.matrices((HEAD, WIDTH), "inp_gate")
    layer.matrices((WIDTH, HEAD), "proj")


def lfm2(layer, feed_forward=Layer.feed_forward):
    layer.norms(WIDTH, "attn", "ffn")
    feed_forward(layer)
    if layer.index % 2:
        layer.attention()
        layer.norms(HEAD, "attn_q", "attn_k")
    else:
        layer.add("shortconv.conv.weight", WIDTH, 3)
        layer.matrices((3 * WIDTH, WIDTH), "shortconv.in_proj")
        layer.matrices((WIDTH, WIDTH), "shortconv.out_proj")


def lfm2moe(layer):
    lfm2(layer, feed_forward=experts)
    layer.add("exp_probs_b.bias", 4)


def qwen35(layer, feed_forward=Layer.feed_forward, gates=("ssm_alpha", "ssm_beta")):
    layer.norms(WIDTH, "attn", "post_attention")
    feed_forward(layer)
    if layer.index % 2:
        layer.attention(queries=2 * WIDTH)
        layer.norms(HEAD, "attn_q", "attn_k")
    else:
        layer.matrices((2 * WIDTH, WIDTH), "attn_qkv")
        layer.matrices((WIDTH, WIDTH), "attn_gate", "ssm_out")
        layer.matrices((8 // len(gates), WIDTH), *gates)
        layer.add("ssm_conv1d.weight", 2 * WIDTH, 4)
        layer.add("ssm_dt.bias", 4)
        layer.norms(HEAD, "ssm")
        layer.decay(4)


def qwen35moe(layer, **details):
    qwen35(layer, feed_forward=experts, **details)
    layer.add("ffn_gate_inp_shexp.weight", WIDTH)
    layer.matrices((HIDDEN, WIDTH), "ffn_up_shexp", "ffn_gate_shexp")
    layer.matrices((WIDTH, HIDDEN), "ffn_down_shexp")


def qwen3next(layer):
    qwen35moe(layer, gates=["ssm_ba"])


def mamba2(layer):
    inner, channels = 2 * WIDTH, 2 * WIDTH + 2 * 2 * 16
    layer.norms(WIDTH, "attn")
    layer.matrices((inner + channels + 8, WIDTH), "ssm_in")
    layer.matrices((channels, 4), "ssm_conv1d")
    layer.matrices((WIDTH, inner), "ssm_out")
    layer.add("ssm_conv1d.bias", channels)
    layer.add("ssm_dt.bias", 8)
    layer.add("ssm_d", 8, 1)
    layer.add("ssm_norm.weight", 2, inner // 2, gain=None)
    layer.decay(8, 1)


def nemotron_h(layer):
    if layer.index % 2:
        layer.norms(WIDTH, "attn")
        layer.attention()
    else:
        mamba2(layer)


def granitehybrid(layer):
    nemotron_h(layer)
    layer.norms(WIDTH, "ffn")
    layer.feed_forward()


def mamba(layer):
    inner = 2 * WIDTH
    layer.norms(WIDTH, "attn")
    layer.matrices((2 * inner, WIDTH), "ssm_in")
    layer.matrices((inner, 4), "ssm_conv1d")
    layer.matrices((8 + 2 * 16, inner), "ssm_x")
    layer.matrices((inner, 8), "ssm_dt")
    layer.matrices((WIDTH, inner), "ssm_out")
    for name in ("ssm_conv1d.bias", "ssm_dt.bias", "ssm_d"):
        layer.add(name, inner)
    layer.decay(inner, 16)


def jamba(layer):
    layer.norms(WIDTH, "ffn")
    layer.feed_forward()
    if layer.index % 2:
        layer.norms(WIDTH, "attn")
        layer.attention()
    else:
        mamba(layer)
        layer.norms(8, "ssm_dt")
        layer.norms(16, "ssm_b", "ssm_c")


_MAMBA = {
    "ssm.conv_kernel": 4,
    "ssm.inner_size": 2 * WIDTH,
    "ssm.state_size": 16,
    "ssm.time_step_rank": 8,
}
_MAMBA2 = _MAMBA | {"ssm.group_count": 2}
_ALTERNATING = {"attention.head_count_kv": [0, 2]}
_EXPERTS = {"expert_count": 4, "expert_used_count": 2, "expert_feed_forward_length": 64}
FAMILIES = {
    "llama": (llama, {}),
    "qwen3moe": (qwen3moe, _EXPERTS),
    "gemma3": (
        gemma3,
        {"attention.sliding_window": WINDOW, "attention.sliding_window_pattern": 2},
    ),
    "lfm2": (lfm2, {"shortconv.l_cache": 3, **_ALTERNATING}),
    "qwen35": (
        qwen35,
        {
            "full_attention_interval": 2,
            "rope.dimension_sections": [6, 5, 5, 0],
            "ssm.conv_kernel": 4,
            "ssm.inner_size": WIDTH,
            "ssm.state_size": HEAD,
            "ssm.time_step_rank": 4,
            "ssm.group_count": 2,
        },
    ),
    "mamba": (mamba, _MAMBA),
    "jamba": (jamba, {**_MAMBA, **_ALTERNATING}),
}
# These decode as one of the others does, but have operations of their own.
VARIANTS = {
    "granitemoe": (
        granitemoe,
        {
            **_EXPERTS,
            "feed_forward_length": 64,
            "expert_shared_feed_forward_length": 96,
            "logit_scale": 1.0,
        },
    ),
    "glm4moe": (glm4moe, _EXPERTS | {"expert_shared_count": 0}),
    "gpt-oss": (gpt_oss, {**_EXPERTS, "attention.sliding_window": 8}),
    "gemma2": (gemma2, {"attention.sliding_window": 8, "attn_logit_softcapping": 0.5}),
    "gemma4": (
        gemma4,
        {
            "attention.sliding_window": 8,
            "attention.sliding_window_pattern": [True, False],
            "attention.key_length_swa": HEAD,
            "attention.value_length_swa": HEAD,
            "embedding_length_per_layer_input": HEAD,
            "final_logit_softcapping": 30.0,
        },
    ),
    "qwen35moe": (qwen35moe, {**FAMILIES["qwen35"][1], **_EXPERTS}),
    "qwen3next": (qwen3next, {**FAMILIES["qwen35"][1], **_EXPERTS}),
    "lfm2moe": (lfm2moe, {**FAMILIES["lfm2"][1], **_EXPERTS, "expert_gating_func": 2}),
    "mamba2": (mamba2, _MAMBA2),
    "granitehybrid": (granitehybrid, {**_MAMBA2, **_ALTERNATING}),
    "nemotron_h": (
        nemotron_h,
        {**_MAMBA2, **_ALTERNATING, "feed_forward_length": 0, "attention.layer_norm_epsilon": 1e-5},
    ),
}
# These are only for the tests that name them.
OTHERS = {
    "qwen3vl": (qwen3vl, {"rope.dimension_sections": [6, 5, 5, 0]}),
    "deepseek2": (
        deepseek2,
        {
            **_EXPERTS,
            "expert_shared_count": 1,
            "attention.head_count_kv": 1,
            "attention.q_lora_rank": 64,
            "attention.kv_lora_rank": 64,
            "attention.key_length": 64 + HEAD,
            "attention.value_length": 64,
            "attention.key_length_mla": 2 * HEAD,
            "attention.value_length_mla": HEAD,
            "rope.dimension_count": HEAD,
        },
    ),
    "mimo2": (
        mimo2,
        {
            "expert_feed_forward_length": 64,
            "attention.sliding_window": 8,
            "attention.sliding_window_pattern": [False, True, True, True, True],
        },
    ),
    **{head: (None, {}) for head in ("eagle3", "dflash", "gemma4-assistant")},
}
ALL = FAMILIES | VARIANTS | OTHERS
FORKING = ["llama", "qwen3moe", "gemma3"]
RECURRENT = ["lfm2", "qwen35", "mamba", "jamba"]  # llama.cpp keeps snapshots for the first two.
# Our kernels hold the recurrent states of these.
PLANNED = [
    *("qwen35", "qwen35moe", "qwen3next", "lfm2", "lfm2moe"),
    *("mamba2", "granitehybrid", "nemotron_h"),
]
