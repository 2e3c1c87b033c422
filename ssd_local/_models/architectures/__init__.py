"""How each family's settings and tensors are spelt in GGUF."""

from typing import Any

from ..checkpoint import UnsupportedError
from .granite import Granite, GraniteHybrid
from .llama import Llama
from .smollm3 import SmolLM3

__all__ = ["Llama", "architecture_of"]

_FAMILIES: dict[str, type[Llama]] = {
    "LlamaForCausalLM": Llama,
    "SmolLM3ForCausalLM": SmolLM3,
    "GraniteForCausalLM": Granite,
    "GraniteMoeForCausalLM": Granite,
    "GraniteMoeSharedForCausalLM": Granite,
    "GraniteMoeHybridForCausalLM": GraniteHybrid,
}


def architecture_of(config: dict[str, Any]) -> Llama:
    """Raises UnsupportedError for what llama.cpp would not run as transformers does."""
    name = (config.get("architectures") or [config.get("model_type", "unknown")])[0]
    if name not in _FAMILIES:
        raise UnsupportedError(f"its architecture is {name}, not Llama, SmolLM3 or Granite")
    return _FAMILIES[name](config)
