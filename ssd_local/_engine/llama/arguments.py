"""From the arguments of llama-cpp-python's constructor to the options of our models."""

import inspect
from collections.abc import Mapping
from typing import Any

from ..._devices.footprint import dry_run
from ..._devices.hardware import local_gpus
from ..._errors import quoted
from ..._models.header import POOLINGS, Header
from ..._native import core, llama_cpp
from ..._options.loading import ROPE_SETTINGS

_THEIRS = inspect.signature(llama_cpp.Llama).parameters
_CONTEXT_UNIT = 256  # llama.cpp rounds a context up to a multiple of this.
# These map ggml's numbers for the types of keys and of values to our cache types.
_CACHE_TYPES: dict[tuple[int, ...], str] = {(1, 1): "f16", (8, 8): "q8_0"}
# These tune only how that library computes. The engine makes such choices itself.
_TUNING = (
    *("n_batch", "n_ubatch", "n_threads_batch", "flash_attn", "use_mmap", "logits_all"),
    *("op_offload", "swa_full", "no_perf"),
)
_IGNORED_THERE_TOO = ("n_parts", "f16_kv")  # LangChain passes these.
_TRANSLATED = (
    *("n_gpu_layers", "n_ctx", "n_threads", "lora_path", "type_k", "type_v", "use_mlock"),
    *("draft_model", *ROPE_SETTINGS),
)
_MOST_CACHED_TOKENS = 65_536


def engine_options(arguments: Mapping[str, Any], header: Header) -> dict[str, Any]:
    """The engine's own options are passed on, and win."""
    given = {name: each.default for name, each in _THEIRS.items()} | dict(arguments)
    changed = {name for name in _THEIRS if given[name] != _THEIRS[name].default}
    if refused := sorted(changed - {*_TUNING, *_TRANSLATED}):
        raise ValueError(f"{refused[0]}={quoted(given[refused[0]])} is not supported; leave it out")
    lookup = llama_cpp.llama_speculative.LlamaPromptLookupDecoding
    if not isinstance(given["draft_model"], lookup | None):
        raise ValueError("draft_model must be a LlamaPromptLookupDecoding; or name a file as draft")
    types = tuple(1 if given[name] is None else given[name] for name in ("type_k", "type_v"))
    if types not in _CACHE_TYPES:
        raise ValueError("type_k and type_v must both be F16 (1), or both Q8_0 (8)")

    others = given.keys() - {*_THEIRS, *_IGNORED_THERE_TOO}
    own = {name: given[name] for name in others if given[name] is not None}
    rounded = -(-(given["n_ctx"] or 0) // _CONTEXT_UNIT) * _CONTEXT_UNIT
    return {
        "ctx_size": rounded or header.number("context_length"),
        "threads": max(0, given["n_threads"] or 0) or None,
        "lora": given["lora_path"] or None,
        "cache_type": _CACHE_TYPES[types],
        "mlock": given["use_mlock"],
        "rope": {n: given[n] for n in ROPE_SETTINGS if n in changed and given[n] is not None},
        **({} if own.keys() & {"device", "gpu_layers"} else _placement(given["n_gpu_layers"])),
        **own,
    }


def _placement(n_gpu_layers: int) -> dict[str, Any]:
    """With no GPU, that library runs on the CPU whatever it is asked."""
    if n_gpu_layers == 0 or not local_gpus():
        return {"device": "cpu"}
    return {} if n_gpu_layers < 0 else {"gpu_layers": n_gpu_layers}


def pooling_for(pooling_type: int) -> Any:
    """`None` stands for the file's own."""
    known = {-1: None} | {number: name for name, number in POOLINGS.items() if name != "rank"}
    if pooling_type not in known:
        raise ValueError(
            f"pooling_type={quoted(pooling_type)} is not supported; give 1 for the mean, 2 for the "
            "first token or 3 for the last, or use Reranker"
        )
    return known[pooling_type]


def cache_options(cache: object, header: Header) -> dict[str, Any]:
    """The engine keeps the prompts in its own way, where and within what size `cache` says."""
    if isinstance(cache, llama_cpp.llama_cache.LlamaDiskCache):
        return {"cache_dir": cache.cache.directory, "cache_bytes": int(cache.capacity_bytes)}
    if isinstance(cache, llama_cpp.llama_cache.LlamaRAMCache):
        run = dry_run(header, core.ContextSettings(_CONTEXT_UNIT))
        tokens = int(cache.capacity_bytes) * _CONTEXT_UNIT // max(1, sum(run.caches if run else ()))
        return {"prefix_cache": min(tokens, _MOST_CACHED_TOKENS)}
    if cache is not None:
        raise ValueError(
            f"set_cache takes a LlamaRAMCache or a LlamaDiskCache, not {quoted(cache)}"
        )
    return {}
