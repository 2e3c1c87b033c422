"""Places and loads an encoder, and runs it."""

import os
import threading
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from .._closing import Closing
from .._deadline import check_cancellation
from .._devices.footprint import footprint_of
from .._devices.hardware import Hardware
from .._devices.kernel_choice import prefer_our_kernels
from .._devices.placement import candidates
from .._errors import Error, ModelError, quoted
from .._models import ModelName, locate
from .._models.header import POOLINGS, Header
from .._native import core, forwarding_log
from .._options import ENCODER_OPTIONS, Loading
from .._progress import OnProgress, checked_callback
from .texts import EncoderInput, Texts, strips_accents

# A text is read in one pass, whose memory grows with the square of its length.
_LONGEST_AUTOMATIC = 8192
_TOKENS_BETWEEN_CHECKS = 4096


Pooling = Literal["mean", "cls", "last"]


class Encoder(Closing):
    """It is a reranker if `pooling` is "rank", and else an embedder. Any thread may call it."""

    def __init__(
        self,
        model: ModelName,
        options: Mapping[str, Any],
        on_progress: OnProgress | None = None,
        pooling: Pooling | Literal["rank"] | None = None,
    ) -> None:
        if not isinstance(model, str | os.PathLike) or model == "":
            raise ValueError(f"model must be a path or a name, not {model!r}")
        if unknown := sorted(options.keys() - {*ENCODER_OPTIONS}):
            raise TypeError(f"{unknown[0]} is not one of the options: {', '.join(ENCODER_OPTIONS)}")
        loading = Loading().updated(options)
        header = Header(locate(model, checked_callback(on_progress)))
        if not header.is_encoder and (what := header.what_else()):
            raise ModelError(f"{header.path} is {what}. Name an embedder or a reranker instead.")
        if setting := header.impossible_setting():
            raise ModelError(f"{header.path} is damaged: {setting}. Fetch the file again.")
        asked = _LONGEST_AUTOMATIC if loading.ctx_size == "auto" else loading.ctx_size
        self.context: int = min(asked, header.number("context_length") or asked)
        self.path = header.path
        self.ranks = pooling == "rank"
        native = _load(header, loading, self.context, _pooling_for(header, pooling))
        self.width = native.width
        self._opened: tuple[core.Encoder, Texts] | None
        self._opened = native, Texts(header, native.vocabulary, self.context)
        self._lock = threading.Lock()

    @property
    def native(self) -> core.Encoder:
        return self._open()[0]

    @property
    def texts(self) -> Texts:
        return self._open()[1]

    def vectors(
        self, inputs: Sequence[EncoderInput], normalize: bool, dimensions: int | None
    ) -> NDArray[np.float32]:
        if dimensions is not None and not (
            type(dimensions) is int and 0 < dimensions <= self.width
        ):
            raise ValueError(f"dimensions must be from 1 to {self.width}, not {quoted(dimensions)}")
        rows = np.ascontiguousarray(self._run(inputs)[:, :dimensions])
        if normalize:
            lengths = np.linalg.norm(rows, axis=1, keepdims=True)
            np.divide(rows, lengths, out=rows, where=lengths > 0)
        return rows

    def scores(self, pairs: Sequence[EncoderInput]) -> NDArray[np.float32]:
        return self._run(pairs)[:, 0].copy()

    def close(self) -> None:
        self._opened = None

    def _open(self) -> tuple[core.Encoder, Texts]:
        if (opened := self._opened) is None:
            raise Error("This model is closed. Load it again.")
        return opened

    def _run(self, inputs: Sequence[EncoderInput]) -> NDArray[np.float32]:
        rows = np.empty((len(inputs), self.width), np.float32)
        for part in _parts_of(inputs):
            with self._lock:
                check_cancellation()
                try:
                    rows[part] = self.native.encode(inputs[part])
                except (RuntimeError, MemoryError) as error:
                    raise ModelError(
                        f"{self.path} failed: {error}. Try a smaller ctx_size (--ctx-size)."
                    ) from error
        if not np.isfinite(rows).all():
            raise ModelError(f"{self.path} gave no finite numbers. Fetch the file again.")
        return rows


def _pooling_for(header: Header, asked: str | None) -> str:
    if asked == "rank" != header.pooling:
        raise ModelError(f"{header.path} is no reranker: it has no layer that scores. Name one.")
    if asked is None and header.pooling == "rank":
        raise ModelError(f"{header.path} is a reranker. Use Reranker, or name an embedder.")
    if pooling := asked or header.pooling:
        return pooling
    raise ModelError(
        f"{header.path} names no pooling, so it may be no embedder. Name one, or set pooling "
        "(--pooling) to mean, cls or last."
    )


def _parts_of(inputs: Sequence[EncoderInput]) -> Iterator[slice]:
    begin = tokens = 0
    for end, each in enumerate(inputs, 1):
        tokens += len(each.tokens)
        if tokens >= _TOKENS_BETWEEN_CHECKS or end == len(inputs):
            yield slice(begin, end)
            begin, tokens = end, 0


def _load(header: Header, loading: Loading, context: int, pooling: str) -> core.Encoder:
    with Hardware([loading.device_request("target")]) as hardware:
        split = candidates(hardware.machine, footprint_of(header, None), None, loading)[0].target
        offloads = [core.Offload(hardware.handle(to), count) for to, count in split.offloads]
        threads = hardware.machine.cores.threads(loading.threads) if split.uses_cpu else 1
    weights = core.WeightsSettings(
        os.fsencode(header.path), offloads, keeps_accents=strips_accents(header)
    )
    ours = loading.kernels == "auto" and not offloads and prefer_our_kernels()
    try:
        with forwarding_log():
            settings = core.ContextSettings(context, threads=threads)
            return core.Encoder(weights, settings, ours, POOLINGS[pooling])
    except (RuntimeError, MemoryError) as error:
        raise ModelError(
            f"{header.path} does not load: {error}. Fetch the file again, or choose another model."
        ) from error
