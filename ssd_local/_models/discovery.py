"""The GGUF files on this machine, wherever the usual programs keep them."""

import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

import platformdirs

from .._directories import data_directory, read_record
from .gguf_file import SHARD

_OLLAMA_MODEL = "application/vnd.ollama.image.model"


@dataclass(frozen=True)
class Found:
    path: Path
    source: str
    name: str


def discover(folders: Iterable[Path], beside: Path | None = None) -> list[Found]:
    """Each file once, however many links lead to it; of a split model, the first shard.

    The folder of the file `beside` is searched too, but not those within it.
    """
    from huggingface_hub import constants

    home = Path.home()
    places = [
        *((str(folder), folder) for folder in folders),
        ("ssd-local", data_directory() / "models"),
        ("Hugging Face", Path(constants.HF_HUB_CACHE)),
        (
            "llama.cpp",
            Path(os.environ.get("LLAMA_CACHE") or platformdirs.user_cache_dir("llama.cpp")),
        ),
        *(("LM Studio", folder) for folder in _lm_studio_folders(home)),
    ]
    found = [Found(path, source, path.name) for source, top in places for path in gguf_files(top)]
    if chosen := os.environ.get("OLLAMA_MODELS"):
        found += _ollama_models(Path(chosen))
    else:
        for owner in (home, Path("/usr/share/ollama")):
            found += _ollama_models(owner / ".ollama/models")
    if beside is not None:
        neighbours = gguf_files(beside.parent, nested=False)
        found += [Found(path, str(beside.parent), path.name) for path in neighbours]

    distinct: dict[str, Found] = {}
    for file in found:
        distinct.setdefault(os.path.realpath(file.path), file)
    return list(distinct.values())


def gguf_files(top: Path, nested: bool = True) -> Iterator[Path]:
    visited = set()
    for folder, inner, files in os.walk(top, followlinks=True):
        if (real := os.path.realpath(folder)) in visited:
            inner.clear()
            continue
        visited.add(real)
        inner[:] = sorted(name for name in inner if nested and not name.startswith("."))
        for path in (Path(folder, name) for name in sorted(files) if not name.startswith(".")):
            shard = SHARD.search(path.stem)
            if path.suffix.lower() == ".gguf" and not (shard and int(shard[1]) > 1):
                yield path


def _lm_studio_folders(home: Path) -> Iterator[Path]:
    for base in (home / ".lmstudio", home / ".cache/lm-studio"):
        yield base / "models"
        match read_record(base / "settings.json"):
            case {"downloadsFolder": str(moved)} if moved:
                yield Path(moved)


def _ollama_models(store: Path) -> Iterator[Found]:
    """Its files are named by their hashes, and manifests/REGISTRY/OWNER/MODEL/TAG lists them."""
    for folder, _, tags in sorted(os.walk(store / "manifests")):
        for manifest in (Path(folder, tag) for tag in sorted(tags)):
            record = read_record(manifest)
            layers = record.get("layers") if isinstance(record, dict) else ()
            for layer in layers if isinstance(layers, list) else ():
                if isinstance(layer, dict) and layer.get("mediaType") == _OLLAMA_MODEL:
                    blob = store / "blobs" / str(layer.get("digest")).replace(":", "-")
                    yield Found(blob, "Ollama", f"{manifest.parent.name}:{manifest.name}")
