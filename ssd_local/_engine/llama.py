"""llama-cpp-python's `Llama`, over an engine."""

import inspect
import os
import random
import secrets
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn, Self, Unpack

from .._devices.hardware import local_gpus
from .._errors import ModelError, quoted
from .._generation.reply import Reply
from .._loading.loaded_model import LoadedModel
from .._models import ModelName, locate
from .._models.header import Header
from .._native import llama_cpp
from .._options import CallOptions
from .._text.prompt import Prompt
from .completions import Completions, with_inline_thinking
from .engine import Engine
from .stream import Stream

Folder = str | os.PathLike[str] | None

_DEFAULT_SEED = 2**32 - 1
_CONTEXT_UNIT = 256  # llama.cpp rounds a context up to a multiple of this.
# These map ggml's numbers for the types of keys and of values to our cache types.
_CACHE_TYPES: dict[tuple[int, ...], str] = {(1, 1): "f16", (8, 8): "q8_0"}
# These tune only how that library computes. The engine makes such choices itself.
_TUNING = (
    *("n_batch", "n_ubatch", "n_threads_batch", "flash_attn", "use_mmap", "logits_all"),
    *("op_offload", "swa_full", "no_perf"),
)
_REMEDIES = {
    "chat_format": "leave it out for the file's own template, or give chat_template",
    "draft_model": "leave it out for the lookup, or give draft",
}


class _NoModelError(ModelError, ValueError):
    """Programs written for llama-cpp-python catch `ValueError`."""


class _UnsupportedError(NotImplementedError, AttributeError):
    """It is an `AttributeError` too, so that `hasattr` works."""


class Llama(Completions):
    """llama-cpp-python's constructor and everyday methods, with its defaults, over an `Engine`.

    It also takes `draft`, and the engine's other options. An argument or a method of that library
    that cannot be honoured raises, with its name.
    """

    def __init__(
        self,
        model_path: ModelName,
        *,
        n_gpu_layers: int = 0,
        seed: int = _DEFAULT_SEED,
        n_ctx: int = 512,
        n_threads: int | None = None,
        lora_path: ModelName | None = None,
        type_k: int | None = None,
        type_v: int | None = None,
        verbose: bool = True,
        draft: ModelName | None = None,
        **options: Any,
    ) -> None:
        given = _for_the_engine(options)
        types = tuple(1 if each is None else each for each in (type_k, type_v))
        if (cache_type := _CACHE_TYPES.get(types)) is None:
            raise ValueError("type_k and type_v must both be F16 (1), or both Q8_0 (8)")
        try:
            path = locate(Path(model_path))
            rounded = -(-n_ctx // _CONTEXT_UNIT) * _CONTEXT_UNIT if n_ctx else None
            usual = {
                "ctx_size": Header(path).number("context_length") if rounded is None else rounded,
                "threads": n_threads if n_threads and n_threads > 0 else None,
                "lora": lora_path or None,
                "cache_type": cache_type,
                **({} if given.keys() & {"device", "gpu_layers"} else _placement(n_gpu_layers)),
            }
            self.engine = Engine(path, draft, **usual | given)
            """Use this for all that `Llama` lacks."""
        except ModelError as error:
            raise _NoModelError(str(error)) from error
        self.model_path = os.fspath(model_path)
        self.metadata: dict[str, str] = self._model.target.metadata
        self.verbose = verbose
        self._seed = _or_fresh(seed or _DEFAULT_SEED)
        if verbose:
            print(
                f"ssd-local: loaded {path}, with {self.n_ctx()} tokens of context", file=sys.stderr
            )

    @classmethod
    def from_pretrained(
        cls,
        repo_id: str,
        filename: str,
        additional_files: Sequence[str] | None = None,
        local_dir: Folder = None,
        local_dir_use_symlinks: object = "auto",
        cache_dir: Folder = None,
        **options: Any,
    ) -> Self:
        """Fetches the file that matches `filename`, with all its shards."""
        from .._models.repository import obtain_files

        places = {"local_dir": local_dir, "cache_dir": cache_dir}
        places = {name: folder for name, folder in places.items() if folder is not None}
        try:
            path = obtain_files(repo_id, filename, additional_files or (), places)
        except ModelError as error:
            raise _NoModelError(str(error)) from error
        return cls(str(path), **options)

    def stream(self, prompt: Prompt, **options: Unpack[CallOptions]) -> Stream:
        """Works as `Engine.stream`, but draws each seed from the last, as llama-cpp-python does."""
        return Stream(self._start(prompt, with_inline_thinking(options)))

    def _start(self, prompt: Prompt, options: Mapping[str, Any]) -> Reply:
        if (seed := options.get("seed")) is None:
            seed = random.Random(self._seed).randrange(_DEFAULT_SEED)
        self._seed = seed
        return self.engine._start(prompt, {**options, "seed": seed})

    def tokenize(self, text: bytes, add_bos: bool = True, special: bool = False) -> list[int]:
        if not isinstance(text, bytes):
            raise TypeError(f"tokenize takes bytes, not {quoted(text)}; encode it")
        return self._model.encoder.tokenizer.tokenize(text, framed=add_bos, control_tokens=special)

    def detokenize(
        self, tokens: Sequence[int], prev_tokens: object = None, special: bool = False
    ) -> bytes:
        tokenizer = self._model.encoder.tokenizer
        ids = tokenizer.checked(tokens, "tokens")
        text = b"".join(tokenizer.piece(token, control_tokens=special) for token in ids)
        return text.removeprefix(b" ") if ids[:1] == [self.token_bos()] else text

    def n_ctx(self) -> int:
        return self.engine.ctx_size

    def n_vocab(self) -> int:
        return self._model.target.vocabulary.size

    def token_bos(self) -> int:
        return -1 if (token := self._model.target.vocabulary.bos) is None else token

    def token_eos(self) -> int:
        return -1 if (token := self._model.target.vocabulary.eos) is None else token

    def set_seed(self, seed: int) -> None:
        self._seed = _or_fresh(seed)

    def reset(self) -> None:
        self.engine.reset()

    def close(self) -> None:
        self.engine.close()

    @property
    def _model(self) -> LoadedModel:
        return self.engine._generator.model

    if not TYPE_CHECKING:

        def __getattr__(self, name: str) -> NoReturn:
            if hasattr(llama_cpp.Llama, name) and not name.startswith("_"):
                raise _UnsupportedError(f"Llama.{name} is not supported; use llama_cpp's for it")
            raise AttributeError(f"'Llama' object has no attribute {name!r}")


def _or_fresh(seed: int) -> int:
    return secrets.randbits(32) if seed == -1 else seed


def _for_the_engine(options: Mapping[str, Any]) -> dict[str, Any]:
    """Leaves out that library's other arguments, which may only have their defaults."""
    theirs = inspect.signature(llama_cpp.Llama).parameters
    for name in sorted(options.keys() & theirs.keys() - {*_TUNING}):
        if options[name] != theirs[name].default:
            remedy = _REMEDIES.get(name, "leave it out")
            raise ValueError(f"{name}={quoted(options[name])} is not supported; {remedy}")
    return {name: value for name, value in options.items() if name not in theirs}


def _placement(n_gpu_layers: int) -> dict[str, Any]:
    """With no GPU, that library runs on the CPU whatever it is asked."""
    if n_gpu_layers == 0 or not local_gpus():
        return {"device": "cpu"}
    return {} if n_gpu_layers < 0 else {"gpu_layers": n_gpu_layers}
