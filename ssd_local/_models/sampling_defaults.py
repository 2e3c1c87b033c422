"""How the sampling settings that a checkpoint recommends are spelt in GGUF."""

from collections.abc import Callable
from typing import Any

SAMPLING_FILE = "generation_config.json"

# GGUF keys, by their names in generation_config.json. If two share a key, the later one wins.
_SETTINGS: dict[str, tuple[str, Callable[[Any], object]]] = {
    "sequence": ("sequence", str),
    "temperature": ("temp", float),
    "top_k": ("top_k", int),
    "top_p": ("top_p", float),
    "min_p": ("min_p", float),
    "xtc_probability": ("xtc_probability", float),
    "xtc_threshold": ("xtc_threshold", float),
    "penalty_last_n": ("penalty_last_n", int),
    "repetition_penalty": ("penalty_repeat", float),
    "penalty_repeat": ("penalty_repeat", float),
    "mirostat": ("mirostat", int),
    "mirostat_tau": ("mirostat_tau", float),
    "mirostat_eta": ("mirostat_eta", float),
}


def sampling_defaults(config: dict[str, Any]) -> dict[str, object]:
    return {
        f"general.sampling.{key}": kind(config[name])
        for name, (key, kind) in _SETTINGS.items()
        if config.get(name) is not None
    }
