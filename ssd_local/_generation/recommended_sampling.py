"""The sampling settings that a model's file recommends."""

from collections.abc import Callable
from contextlib import suppress

from .._options import Sampling

# These map GGUF keys to our options.
_OPTIONS = {
    "temp": "temperature",
    "top_k": "top_k",
    "top_p": "top_p",
    "min_p": "min_p",
    "penalty_repeat": "repeat_penalty",
    "penalty_last_n": "repeat_last_n",
}


def recommended_sampling(metadata: Callable[[str], str | None]) -> Sampling:
    """A value that is out of range leaves our own default."""
    sampling = Sampling()
    for key, name in _OPTIONS.items():
        if (text := metadata(f"general.sampling.{key}")) is not None:
            with suppress(ValueError):
                value = type(sampling[name])(text)
                sampling = sampling.replace(**{name: max(0, value) if name == "top_k" else value})
    return sampling
