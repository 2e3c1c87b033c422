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


def qwen3moe(layer):
    layer.norms(WIDTH, "attn", "ffn")
    layer.norms(HEAD, "attn_q", "attn_k")
    layer.attention()
    layer.add("ffn_gate_inp.weight", 4, WIDTH, gain=4)
    layer.matrices((4, 64, WIDTH), "ffn_up_exps", "ffn_gate_exps")
    layer.matrices((4, WIDTH, 64), "ffn_down_exps")


def gemma3(layer):
    llama(layer)
    layer.norms(WIDTH, "post_attention", "post_ffw")
    layer.norms(HEAD, "attn_q", "attn_k")


def lfm2(layer):
    layer.norms(WIDTH, "attn", "ffn")
    layer.feed_forward()
    if layer.index % 2:
        layer.attention()
        layer.norms(HEAD, "attn_q", "attn_k")
    else:
        layer.add("shortconv.conv.weight", WIDTH, 3)
        layer.matrices((3 * WIDTH, WIDTH), "shortconv.in_proj")
        layer.matrices((WIDTH, WIDTH), "shortconv.out_proj")


def qwen35(layer):
    layer.norms(WIDTH, "attn", "post_attention")
    layer.feed_forward()
    if layer.index % 2:
        layer.attention(queries=2 * WIDTH)
        layer.norms(HEAD, "attn_q", "attn_k")
    else:
        layer.matrices((2 * WIDTH, WIDTH), "attn_qkv")
        layer.matrices((WIDTH, WIDTH), "attn_gate", "ssm_out")
        layer.matrices((4, WIDTH), "ssm_alpha", "ssm_beta")
        layer.add("ssm_conv1d.weight", 2 * WIDTH, 4)
        layer.add("ssm_dt.bias", 4)
        layer.norms(HEAD, "ssm")
        layer.decay(4)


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
_ALTERNATING = {"attention.head_count_kv": [0, 2]}
FAMILIES = {
    "llama": (llama, {}),
    "qwen3moe": (
        qwen3moe,
        {"expert_count": 4, "expert_used_count": 2, "expert_feed_forward_length": 64},
    ),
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
FORKING = ["llama", "qwen3moe", "gemma3"]
RECURRENT = ["lfm2", "qwen35", "mamba", "jamba"]  # the first two keep snapshots
