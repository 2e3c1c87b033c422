"""How each family's settings and tensors are spelt in GGUF."""

from typing import Any

from ..checkpoint import UnsupportedError
from .base import Architecture, Contents
from .bert import Bert, XlmRoberta
from .granite import Granite, GraniteHybrid
from .llama import Llama
from .smollm3 import SmolLM3
from .smolvlm import SmolVlm

__all__ = ["Architecture", "Contents", "architecture_of"]

_ENCODER_TASKS = ("Model", "ForMaskedLM", "ForSequenceClassification")
_FAMILIES: dict[str, type[Architecture]] = {
    "LlamaForCausalLM": Llama,
    "SmolLM3ForCausalLM": SmolLM3,
    "Idefics3ForConditionalGeneration": SmolVlm,
    "SmolVLMForConditionalGeneration": SmolVlm,
    "GraniteForCausalLM": Granite,
    "GraniteMoeForCausalLM": Granite,
    "GraniteMoeSharedForCausalLM": Granite,
    "GraniteMoeHybridForCausalLM": GraniteHybrid,
    **{f"Bert{task}": Bert for task in _ENCODER_TASKS},
    **{f"XLMRoberta{task}": XlmRoberta for task in _ENCODER_TASKS},
}


def architecture_of(config: dict[str, Any]) -> Architecture:
    """Raises UnsupportedError for what llama.cpp would not run as transformers does."""
    name = (config.get("architectures") or [config.get("model_type", "unknown")])[0]
    if name not in _FAMILIES:
        raise UnsupportedError(
            f"its architecture is {name}, not Llama, SmolLM3, SmolVLM, Granite, BERT or XLM-RoBERTa"
        )
    return _FAMILIES[name](config)
