"""The models that a server offers. Their files are all here, so a request fetches nothing."""

from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal, NamedTuple, Self

from .._devices.footprint import footprint_of
from .._devices.hardware import Hardware
from .._devices.machine import Machine
from .._devices.placement import RAM, Memory, candidates, memory_of
from .._encoding.encoder import Encoder
from .._engine.opening import open_generator
from .._errors import ModelError
from .._generation.generator import Generator
from .._loading.fit import best_fit
from .._loading.loader import read_model
from .._loading.projector import projector_for
from .._loading.setup import Setup
from .._models import ModelName, Pair, is_automatic, locate
from .._models.discovery import gguf_files
from .._models.gguf_file import check_gguf
from .._models.header import Header
from .._models.heads import with_own_head
from .._models.names import parse_name
from .._options import ENCODER_OPTIONS
from .._progress import OnProgress

Kind = Literal["chat", "embedder", "reranker"]
Loaded = Generator | Encoder


class Plan(NamedTuple):
    memory: Memory
    load: Callable[[OnProgress], Loaded]


@dataclass(frozen=True)
class ListedModel:
    id: str
    setup: Setup
    """Each model in it is a path."""
    kind: Kind = "chat"
    projector: Path | None = None
    damage: str | None = None

    @classmethod
    def fetched(cls, id: str, setup: Setup, on_progress: OnProgress) -> Self:
        """A file that is damaged is still listed, and requests for it are told why it fails."""
        pair, loading, speculation = setup
        if isinstance(path := parse_name(pair.model), Path) and (problem := _damage_of(path)):
            return cls(id, setup._replace(pair=Pair(path, None)), damage=str(problem))

        def here(name: ModelName | None) -> ModelName | None:
            if name is None or name == "none" or is_automatic(name):
                return name
            return locate(name, on_progress)

        header = Header(locate(pair.model, on_progress))
        if header.is_encoder:
            kind: Kind = "reranker" if header.pooling == "rank" else "embedder"
            return cls(id, setup._replace(pair=Pair(header.path, None)), kind)
        pair = Pair(header.path, here(with_own_head(pair).draft))
        loading = loading.replace(lora=here(loading.lora), mmproj=here(loading.mmproj))
        projector = projector_for(header.path, loading.mmproj)
        return cls(id, Setup(pair, loading, speculation), "chat", projector)

    def plan(self, machine: Machine) -> Plan:
        """It gets the context that it would have alone on `machine`. Raises `ModelError`."""
        pair, loading, _ = self.setup
        check_gguf(path := Path(pair.model))
        if self.kind != "chat":
            footprint = footprint_of(Header(path), None)
            split = candidates(machine, footprint, None, loading)[0].target
            return Plan(memory_of(footprint, split), self.load)
        target = read_model(path)
        is_named = pair.draft is not None and not is_automatic(pair.draft)
        drafts = [read_model(Path(pair.draft or ""), target)] if is_named else []
        fit = best_fit(machine, target, drafts, loading, self.projector is not None)
        more = self.projector.stat().st_size if self.projector else 0
        more += target.size // 2 if is_automatic(pair.draft) else 0  # No larger one is chosen.
        fixed = self.setup._replace(loading=loading.replace(ctx_size=fit.context))
        return Plan(fit.memory + Counter({RAM: more}), replace(self, setup=fixed).load)

    def load(self, on_progress: OnProgress) -> Loaded:
        if self.kind == "chat":
            return open_generator(self.setup, on_progress)
        options = {name: self.setup.loading[name] for name in ENCODER_OPTIONS}
        pooling: Literal["rank"] | None = "rank" if self.kind == "reranker" else None
        return Encoder(self.setup.pair.model, options, on_progress, pooling)


def machine_for(models: list[ListedModel]) -> Machine:
    loading = models[0].setup.loading
    has_draft = any(model.setup.pair.draft is not None for model in models)
    with Hardware(loading.device_requests(has_draft), loading.workers) as hardware:
        return hardware.machine


def models_in(folder: Path) -> list[Path]:
    """Leaves out projectors, heads, adapters and the like."""

    def is_a_model(path: Path) -> bool:
        with suppress(ModelError):
            check_gguf(path)
            header = Header(path)
            return header.is_encoder or header.what_else() is None
        return path.is_file()

    if not (found := list(filter(is_a_model, gguf_files(folder)))):
        raise ModelError(f"{folder} holds no model. Put .gguf files in it, or name another folder.")
    return found


def _damage_of(path: Path) -> ModelError | None:
    try:
        if path.is_file():
            check_gguf(path)
            Header(path)
    except ModelError as error:
        return error
    return None
