"""Speculative speculative decoding for GGUF models."""

import logging
from typing import TYPE_CHECKING

from ._errors import DeviceError, Error, GenerationError, ModelError, PromptError
from ._result import Chunk, Result, Stats

if TYPE_CHECKING:
    from ._engine import Engine
    from ._stream import Stream

__all__ = [
    "Chunk",
    "DeviceError",
    "Engine",
    "Error",
    "GenerationError",
    "ModelError",
    "PromptError",
    "Result",
    "Stats",
    "Stream",
]

logging.getLogger(__name__).addHandler(logging.NullHandler())

if not TYPE_CHECKING:
    # These load llama.cpp, which `ssd-local --help` should neither wait for nor depend on.
    def __getattr__(name: str) -> type:
        if name == "Engine":
            from ._engine import Engine

            return Engine
        if name == "Stream":
            from ._stream import Stream

            return Stream
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
