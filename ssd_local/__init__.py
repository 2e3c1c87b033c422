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
from ._result import Chunk, Logprob, Result, Stats, Tally, ToolCall, ToolCallDelta

if TYPE_CHECKING:
    from ._engine.async_stream import AsyncStream
    from ._engine.encoders import Embedder, Reranker
    from ._engine.engine import Engine
    from ._engine.llama import (
        Llama,
        LlamaDiskCache,
        LlamaGrammar,
        LlamaPromptLookupDecoding,
        LlamaRAMCache,
        LlamaState,
        LogitsProcessorList,
        MinTokensLogitsProcessor,
        StoppingCriteriaList,
    )
    from ._engine.stream import Stream

__all__ = [
    "AsyncStream",
    "Chunk",
    "DeviceError",
    "Embedder",
    "Engine",
    "Error",
    "GenerationError",
    "Llama",
    "LlamaDiskCache",
    "LlamaGrammar",
    "LlamaPromptLookupDecoding",
    "LlamaRAMCache",
    "LlamaState",
    "LogitsProcessorList",
    "Logprob",
    "MinTokensLogitsProcessor",
    "ModelError",
    "Progress",
    "PromptError",
    "Reranker",
    "Result",
    "SchemaMismatchError",
    "Stats",
    "StoppingCriteriaList",
    "Stream",
    "Tally",
    "ToolCall",
    "ToolCallDelta",
]

logging.getLogger(__name__).addHandler(logging.NullHandler())

if not TYPE_CHECKING:
    # These load llama.cpp, which `ssd-local --help` should neither wait for nor depend on.
    def __getattr__(name: str) -> type:
        modules = {
            "AsyncStream": "async_stream",
            "Embedder": "encoders",
            "Engine": "engine",
            "Reranker": "encoders",
            "Stream": "stream",
        }
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        module = importlib.import_module(f"._engine.{modules.get(name, 'llama')}", __name__)
        return getattr(module, name)
