"""The ways to name a model."""

import os
import re
import tomllib
from dataclasses import dataclass
from functools import cache
from importlib import resources
from pathlib import Path
from urllib.parse import unquote

from .._directories import expand_home
from .._errors import ModelError

ModelName = str | os.PathLike[str]

DEFAULT_PAIR = "smollm2"
NO_DRAFT = "none"
_NAME = r"(?P<name>\w[\w.-]*/\w[\w.-]*)"
_CHOICE = r":(?:(?P<file>.+\.(?i:gguf))|(?P<quantization>\w[\w.-]*))"
_SITE = r"(?:https?://)?(?:www\.)?(?:hf|huggingface)\.co/"
_REPOSITORY = re.compile(rf"(?:{_SITE})?{_NAME}(?:{_CHOICE})?", re.ASCII)
_LINK = re.compile(
    rf"{_SITE}{_NAME}(?:/(?:blob|resolve|tree)/(?P<revision>[^/?#]+)(?:/(?P<file>[^?#]+\.(?i:gguf)))?)?"
    r"/?(?:[?#].*)?",
    re.ASCII,
)


@dataclass(frozen=True)
class Pair:
    model: ModelName
    draft: ModelName | None
    takes_own_head: bool = False
    """No draft was named or dropped, so a head in the model's file or beside it would be."""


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
    file: str | None = None
    """Its path there, or a pattern that only it matches."""
    revision: str | None = None
    """None is the main branch."""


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
    if not isinstance(name, str) or os.path.lexists(path):
        return path
    if match := _LINK.fullmatch(name):
        file, revision = (unquote(match[part] or "") or None for part in ("file", "revision"))
        return Repository(match["name"], None, file, None if revision == "main" else revision)
    match = _REPOSITORY.fullmatch(name)
    if name.lower().endswith(".gguf") and not (match and match["file"]):
        return path
    if match:
        quantization = match["quantization"] and match["quantization"].upper()
        return Repository(match["name"], quantization, match["file"])
    raise ModelError(
        f"There is no model called {name!r}. Name a .gguf file, a Hugging Face repository as "
        f"owner/repo or owner/repo:Q4_K_M, or one of these pairs: {', '.join(catalogue())}."
    )


def _listed(name: ModelName) -> Pair | None:
    known = catalogue().get(name) if isinstance(name, str) else None
    return Pair(known.model, known.draft) if known else None
