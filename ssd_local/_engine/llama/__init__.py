"""llama-cpp-python's `Llama` over our engine, and that library's own helper classes."""

from ..._native import llama_cpp
from .llama import Llama

LlamaDiskCache = llama_cpp.llama_cache.LlamaDiskCache
LlamaGrammar = llama_cpp.llama_grammar.LlamaGrammar
LlamaPromptLookupDecoding = llama_cpp.llama_speculative.LlamaPromptLookupDecoding
LlamaRAMCache = llama_cpp.llama_cache.LlamaRAMCache
LlamaState = llama_cpp.LlamaState
LogitsProcessorList = llama_cpp.LogitsProcessorList
MinTokensLogitsProcessor = llama_cpp.MinTokensLogitsProcessor
StoppingCriteriaList = llama_cpp.StoppingCriteriaList

__all__ = [
    "Llama",
    "LlamaDiskCache",
    "LlamaGrammar",
    "LlamaPromptLookupDecoding",
    "LlamaRAMCache",
    "LlamaState",
    "LogitsProcessorList",
    "MinTokensLogitsProcessor",
    "StoppingCriteriaList",
]
