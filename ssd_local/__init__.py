"""Speculative speculative decoding for GGUF models."""

import importlib
import logging
from typing import TYPE_CHECKING

from ._errors import DeviceError, Error, GenerationError, ModelError, PromptError
from ._progress import Progress
from ._result import Chunk, Logprob, Result, Stats

if TYPE_CHECKING:
    from ._async_stream import AsyncStream
    from ._engine import Engine
    from ._stream import Stream

__all__ = [
    "AsyncStream",
    "Chunk",
    "DeviceError",
    "Engine",
    "Error",
    "GenerationError",
    "Logprob",
    "ModelError",
    "Progress",
    "PromptError",
    "Result",
    "Stats",
    "Stream",
]

logging.getLogger(__name__).addHandler(logging.NullHandler())

if not TYPE_CHECKING:
    # These load llama.cpp, which `ssd-local --help` should neither wait for nor depend on.
    def __getattr__(name: str) -> type:
        modules = {"AsyncStream": "._async_stream", "Engine": "._engine", "Stream": "._stream"}
        if name not in modules:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(importlib.import_module(modules[name], __name__), name)
