"""Speculative speculative decoding for GGUF models."""

import importlib
import logging
from typing import TYPE_CHECKING

from ._errors import (
    DeviceError,
    Error,
    GenerationError,
    ModelError,
    PromptError,
    SchemaMismatchError,
)
from ._progress import Progress
from ._result import Chunk, Logprob, Result, Stats, ToolCall, ToolCallDelta

if TYPE_CHECKING:
    from ._engine.async_stream import AsyncStream
    from ._engine.engine import Engine
    from ._engine.llama import Llama
    from ._engine.stream import Stream

__all__ = [
    "AsyncStream",
    "Chunk",
    "DeviceError",
    "Engine",
    "Error",
    "GenerationError",
    "Llama",
    "Logprob",
    "ModelError",
    "Progress",
    "PromptError",
    "Result",
    "SchemaMismatchError",
    "Stats",
    "Stream",
    "ToolCall",
    "ToolCallDelta",
]

logging.getLogger(__name__).addHandler(logging.NullHandler())

if not TYPE_CHECKING:
    # These load llama.cpp, which `ssd-local --help` should neither wait for nor depend on.
    def __getattr__(name: str) -> type:
        modules = {
            "AsyncStream": "async_stream",
            "Engine": "engine",
            "Llama": "llama",
            "Stream": "stream",
        }
        if name not in modules:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(importlib.import_module(f"._engine.{modules[name]}", __name__), name)
