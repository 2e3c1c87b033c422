"""The ways to name a model."""

import os
import re
import tomllib
from dataclasses import dataclass
from functools import cache
from importlib import resources
from pathlib import Path

from .._directories import expand_home
from .._errors import ModelError

ModelName = str | os.PathLike[str]

DEFAULT_PAIR = "smollm2"
NO_DRAFT = "none"
_REPOSITORY = re.compile(r"(\w[\w.-]*/\w[\w.-]*)(?::(\w[\w.-]*))?", re.ASCII)


@dataclass(frozen=True)
class Pair:
    model: ModelName
    draft: ModelName | None
    takes_own_head: bool = False
    """No draft was named or dropped, so an MTP head in the model's file would be its draft."""


@dataclass(frozen=True)
class KnownPair:
    model: str
    draft: str
    run: bool
    """Whether we have run it."""


@dataclass(frozen=True)
class Repository:
    name: str
    quantization: str | None


@cache
def catalogue() -> dict[str, KnownPair]:
    entries = tomllib.loads(
        resources.files("ssd_local").joinpath("catalogue.toml").read_text("utf-8")
    )
    return {name: KnownPair(**entry) for name, entry in entries.items()}


def choose_pair(model: ModelName | None, draft: ModelName | None) -> Pair:
    """Replaces the catalogue's names, and applies the defaults."""
    for option, name in (("model", model), ("draft", draft)):
        if name is not None and (not isinstance(name, str | os.PathLike) or name == ""):
            raise ValueError(f"{option} must be a path or a name, not {name!r}")
    model = DEFAULT_PAIR if model is None else model
    pair = _listed(model) or Pair(model, None, takes_own_head=True)
    if draft is None:
        return pair
    if draft == NO_DRAFT:
        return Pair(pair.model, None)
    listed = _listed(draft)
    return Pair(pair.model, listed.draft if listed else draft)


def is_automatic(draft: ModelName | None) -> bool:
    return draft == "auto" and not Path("auto").is_file()


def parse_name(name: ModelName) -> Path | Repository:
    if is_automatic(name):
        raise ModelError(
            "'auto' chooses only a draft, and only for a reply. Name a model here; "
            "`ssd-local models` lists those on this machine."
        )
    path = expand_home(name)
    if not isinstance(name, str) or os.path.lexists(path) or name.lower().endswith(".gguf"):
        return path
    if match := _REPOSITORY.fullmatch(name):
        return Repository(match[1], match[2] and match[2].upper())
    raise ModelError(
        f"There is no model called {name!r}. Name a .gguf file, a Hugging Face repository as "
        f"owner/repo or owner/repo:Q4_K_M, or one of these pairs: {', '.join(catalogue())}."
    )


def _listed(name: ModelName) -> Pair | None:
    known = catalogue().get(name) if isinstance(name, str) else None
    return Pair(known.model, known.draft) if known else None
