"""SmolLM3: Llama, with no rotary positions in every fourth layer."""

from typing import Any

import gguf

from ..checkpoint import UnsupportedError
from .llama import Llama

_INTERVAL = 4  # fixed in llama.cpp, which reads no setting for it


class SmolLM3(Llama):
    kind = gguf.MODEL_ARCH.SMOLLM3
    _rope_types = ("default", "linear")
    _default_rope_base = 2_000_000.0

    def __init__(self, config: dict[str, Any]) -> None:
        super().__init__(config)
        layers = config["num_hidden_layers"]
        interval = config.get("no_rope_layer_interval", _INTERVAL)
        # Despite its name, no_rope_layers holds a 1 for each layer that has positions.
        rotary = config.get("no_rope_layers") or _rotary_layers(layers, interval)
        if rotary[:layers] != _rotary_layers(layers, _INTERVAL):
            raise UnsupportedError("its layers without positions are not every fourth one")
        if config.get("use_sliding_window") or "sliding_attention" in (
            config.get("layer_types") or []
        ):
            raise UnsupportedError("it has a sliding window, which llama.cpp's SmolLM3 lacks")
        if config.get("attention_bias") or config.get("mlp_bias"):
            raise UnsupportedError("it has biases, which llama.cpp's SmolLM3 lacks")


def _rotary_layers(layers: int, interval: int) -> list[bool]:
    without = range(interval - 1, layers, interval)
    return [layer not in without for layer in range(layers)]
