"""llama-cpp-python's `Llama`, over an engine."""

import os
import random
import secrets
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cached_property, partial
from itertools import takewhile
from pathlib import Path
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any, NoReturn, Self, Unpack

import numpy as np

from ..._closing import Closing
from ..._encoding.encoder import Encoder
from ..._errors import ModelError, quoted
from ..._generation.reply import Reply
from ..._loading.loaded_model import LoadedModel
from ..._models import ModelName, locate
from ..._models.header import Header
from ..._native import core, llama_cpp
from ..._openai.responses import Json
from ..._options import ENCODER_OPTIONS, CallOptions
from ..._text.prompt import Prompt
from ..._text.tokenizer import Tokenizer
from ..completions import Completions, with_inline_thinking
from ..engine import Engine
from ..stream import Stream
from .arguments import cache_options, engine_options, pooling_for
from .chat_formats import HandledChat, Handler, handler_for, handlers_options

Folder = str | os.PathLike[str] | None

_DEFAULT_SEED = 2**32 - 1


class _NoModelError(ModelError, ValueError):
    """Programs written for llama-cpp-python catch `ValueError`."""


class _UnsupportedError(NotImplementedError, AttributeError):
    """It is an `AttributeError` too, so that `hasattr` works."""


@contextmanager
def _loading() -> Iterator[None]:
    try:
        yield
    except ModelError as error:
        raise _NoModelError(str(error)) from error


class Llama(Completions, Closing):
    """llama-cpp-python's constructor and methods, with its defaults, over an `Engine`.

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
        embedding: bool = False,
        pooling_type: int = -1,
        last_n_tokens_size: int = 64,
        chat_format: str | None = None,
        chat_handler: Handler | None = None,
        verbose: bool = True,
        draft: ModelName | None = None,
        **options: Any,
    ) -> None:
        self.model_path = os.fspath(model_path)
        self.verbose = verbose
        self.chat_format, self.chat_handler = chat_format, chat_handler
        self._penalty_window = last_n_tokens_size
        self.cache: object = None
        self._seed = _or_fresh(seed or _DEFAULT_SEED)
        self._last_text: Sequence[Sequence[int]] = ()
        self._embeds, self._pooling = embedding, pooling_for(pooling_type)
        self._draft = draft
        self._engine: Engine | None = None
        handler_for(chat_format, chat_handler)
        options = handlers_options(chat_handler) | options
        options |= {"n_gpu_layers": n_gpu_layers, "n_ctx": n_ctx, "n_threads": n_threads}
        options |= {"lora_path": lora_path, "type_k": type_k, "type_v": type_v}
        with _loading():
            self._header = Header(locate(Path(model_path)))
            self._options = engine_options(options, self._header)
            if not (embedding and self._header.is_encoder):
                self._engine = Engine(self._header.path, draft, **self._options)
        target = self._model.target if self._engine else self._embedder.native
        self.metadata: dict[str, str] = target.metadata
        self.context_params = SimpleNamespace(n_ctx=self.n_ctx())  # LlamaIndex reads this.
        if verbose:
            loaded = f"loaded {self._header.path}, with {self.n_ctx()} tokens of context"
            print(f"ssd-local: {loaded}", file=sys.stderr)

    @property
    def engine(self) -> Engine:
        """Use this for all that `Llama` lacks."""
        if self._engine is None:
            raise _NoModelError(f"{self.model_path} only embeds. Name a model that writes text.")
        return self._engine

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
        from ..._models.repository import obtain_files

        places = {"local_dir": local_dir, "cache_dir": cache_dir}
        places = {name: folder for name, folder in places.items() if folder is not None}
        with _loading():
            path = obtain_files(repo_id, filename, additional_files or (), places)
        return cls(str(path), **options)

    def stream(self, prompt: Prompt, **options: Unpack[CallOptions]) -> Stream:
        """Works as `Engine.stream`, but draws each seed from the last, as llama-cpp-python does."""
        return Stream(self._start(prompt, with_inline_thinking(options)))

    def _start(self, prompt: Prompt, options: Mapping[str, Any]) -> Reply:
        if (seed := options.get("seed")) is None:
            seed = random.Random(self._seed).randrange(_DEFAULT_SEED)
        self._seed = seed
        reply = self.engine._start(prompt, {**options, "seed": seed})
        self._last_text = reply.prompt, reply.tokens
        return reply

    def _chat(self, arguments: Json, options: Json) -> Any:
        if (handler := handler_for(self.chat_format, self.chat_handler)) is None:
            return super()._chat(arguments, options)
        complete = partial(self.create_completion, **options)
        return HandledChat(self._model.encoder, complete, arguments).run(handler)

    def embed(
        self,
        input: str | list[str],
        normalize: bool = False,
        truncate: bool = True,
        return_count: bool = False,
    ) -> Any:
        """Returns a list of numbers for a text, or one for each of a list of texts."""
        texts = [input] if isinstance(input, str) else input
        inputs = self._embedder.texts.singles(texts, "input", truncate)
        rows = self._embedder.vectors(inputs, normalize, None).tolist()
        output = rows[0] if isinstance(input, str) else rows
        return (output, sum(len(each.tokens) for each in inputs)) if return_count else output

    def create_embedding(self, input: str | list[str], model: str | None = None) -> Json:
        rows, tokens = self.embed([input] if isinstance(input, str) else input, return_count=True)
        data = [{"object": "embedding", "embedding": r, "index": i} for i, r in enumerate(rows)]
        usage = {"prompt_tokens": tokens, "total_tokens": tokens}
        return {"object": "list", "data": data, "model": model or self.model_path, "usage": usage}

    def save_state(self) -> Any:
        """Returns a `LlamaState` with the tokens of the last prompt and reply, and the seed."""
        text = (token for part in self._last_text for token in part)
        tokens = np.array([*takewhile(lambda token: token >= 0, text)], np.intc)  # No picture fits.
        no_scores = np.empty((0, self.n_vocab()), np.single)
        return llama_cpp.LlamaState(tokens, no_scores, len(tokens), b"", 0, self._seed)

    def load_state(self, state: Any) -> None:
        """Restores the seed, and reads whatever of the state's tokens is no longer cached."""
        if tokens := state.input_ids[: state.n_tokens].tolist():
            self.engine.prefill(tokens[: self.n_ctx() - 1])
        self._seed, self._last_text = state.seed, (tokens,)

    def set_cache(self, cache: object) -> None:
        """Loads the model again, with a prefix cache or a folder of prompts of that capacity."""
        options = self._options | cache_options(cache, self._header)
        self.engine.close()  # There may be no room for both.
        try:
            with _loading():
                self._engine = Engine(self._header.path, self._draft, **options)
        except ValueError:
            self._engine = Engine(self._header.path, self._draft, **self._options)
            raise
        self.cache = cache

    def tokenize(self, text: bytes, add_bos: bool = True, special: bool = False) -> list[int]:
        if not isinstance(text, bytes):
            raise TypeError(f"tokenize takes bytes, not {quoted(text)}; encode it")
        if not self._engine:
            return self._embedder.texts.all_tokens(text.decode(errors="replace"), add_bos, special)
        return self._tokenizer.tokenize(text, framed=add_bos, control_tokens=special)

    def detokenize(
        self, tokens: Sequence[int], prev_tokens: object = None, special: bool = False
    ) -> bytes:
        ids = self._tokenizer.checked(tokens, "tokens")
        text = b"".join(self._tokenizer.piece(token, control_tokens=special) for token in ids)
        return text.removeprefix(b" ") if ids[:1] == [self.token_bos()] else text

    def n_ctx(self) -> int:
        return self._engine.ctx_size if self._engine else self._embedder.context

    def n_embd(self) -> int:
        return self._header.number("embedding_length")

    def n_vocab(self) -> int:
        return self._vocabulary.size

    def token_bos(self) -> int:
        return -1 if (token := self._vocabulary.bos) is None else token

    def token_eos(self) -> int:
        return -1 if (token := self._vocabulary.eos) is None else token

    def set_seed(self, seed: int) -> None:
        self._seed = _or_fresh(seed)

    def reset(self) -> None:
        self._last_text = ()
        if self._engine:
            self._engine.reset()

    def close(self) -> None:
        for model in filter(None, (self._engine, vars(self).get("_embedder"))):
            model.close()

    @cached_property
    def _embedder(self) -> Encoder:
        if not self._embeds:
            raise RuntimeError("Pass embedding=True to Llama before you ask for embeddings.")
        if self._pooling is None and self._header.pooling is None:
            raise _NoModelError(
                f"{self.model_path} names no pooling, and a vector for each token is not "
                "supported. Name an embedder, or pass pooling_type=1 for the mean."
            )
        if any(self._options[name] for name in ("lora", "rope", "mlock")):
            raise ValueError(
                "lora_path, use_mlock and the rope arguments are not supported for embeddings; "
                "leave them out"
            )
        options = {name: self._options.get(name) for name in ENCODER_OPTIONS}
        with _loading():
            return Encoder(self._header.path, options, pooling=self._pooling)

    @property
    def _model(self) -> LoadedModel:
        return self.engine._generator.model

    @property
    def _vocabulary(self) -> core.Vocabulary:
        return (self._model.target if self._engine else self._embedder.native).vocabulary

    @property
    def _tokenizer(self) -> Tokenizer:
        return self._model.encoder.tokenizer if self._engine else self._embedder.texts.tokenizer

    if not TYPE_CHECKING:

        def __getattr__(self, name: str) -> NoReturn:
            if hasattr(llama_cpp.Llama, name) and not name.startswith("_"):
                raise _UnsupportedError(f"Llama.{name} is not supported; use llama_cpp's for it")
            raise AttributeError(f"'Llama' object has no attribute {name!r}")


def _or_fresh(seed: int) -> int:
    return secrets.randbits(32) if seed == -1 else seed
