"""How the sampling settings that a checkpoint recommends are spelt in GGUF."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import gguf

from .._options import Sampling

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
# Our options, by their GGUF keys.
_OPTIONS = {
    "temp": "temperature",
    "top_k": "top_k",
    "top_p": "top_p",
    "min_p": "min_p",
    "penalty_repeat": "repeat_penalty",
}


def recommended_sampling(metadata: Callable[[str], str | None]) -> Sampling:
    """A value that is out of range leaves our own default."""
    sampling = Sampling()
    for key, name in _OPTIONS.items():
        if (text := metadata(f"general.sampling.{key}")) is not None:
            with suppress(ValueError):
                value = max(0, int(text)) if name == "top_k" else float(text)
                sampling = sampling.replace(**{name: value})
    return sampling


class SamplingDefaults:
    def __init__(self, config: dict[str, Any]) -> None:
        self._values = {
            key: kind(config[name])
            for name, (key, kind) in _SETTINGS.items()
            if config.get(name) is not None
        }

    def describe(self, writer: gguf.GGUFWriter) -> None:
        for key, value in self._values.items():
            writer.add_key_value(
                f"general.sampling.{key}", value, gguf.GGUFValueType.get_type(value)
            )
