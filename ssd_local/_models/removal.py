"""Removes what we fetched or converted, and nothing else."""

from dataclasses import dataclass
from pathlib import Path

import huggingface_hub

from .._errors import ModelError
from . import downloads, store
from .convert import QUANTIZATIONS
from .downloads import in_its_real_folder
from .gguf_file import SHARD
from .header import Header
from .names import ModelName, Repository, parse_name
from .repository import cached_shards, find_here
from .sidecars import heads_named_for


@dataclass(frozen=True)
class Removal:
    converted: list[Path]
    fetched: list[Path]

    @property
    def files(self) -> list[Path]:
        return self.converted + self.fetched

    def carry_out(self) -> None:
        for path in self.converted:
            path.unlink()
        if self.fetched:
            # The library knows which contents other revisions and repositories still share.
            cache = huggingface_hub.scan_cache_dir()
            revisions = (revision for repo in cache.repos for revision in repo.revisions)
            files = (file for revision in revisions for file in revision.files)
            ours = [file for file in files if in_its_real_folder(file.file_path) in self.fetched]
            cache.delete_files(*ours).execute()
        for path in self.fetched:
            if path.exists():
                raise ModelError(f"{path} could not be removed. Check HF_HOME and its permissions.")
            downloads.forget(path)


def plan_removal(name: ModelName) -> Removal | None:
    """None if the model is not on this machine. Raises `ModelError` if it is not ours."""
    source = parse_name(name)
    if isinstance(source, Repository):
        found = find_here(source) or next(cached_shards(source), [None])[0]
    else:
        found = source if source.is_file() else None
    if found is None:  # a conversion may have failed, or been deleted by hand
        left = _unused_checkpoint(source.name) if isinstance(source, Repository) else []
        return Removal([], left) if left else None
    path = in_its_real_folder(found)
    fetched = [file for _, file in downloads.fetched()]
    if path in fetched:
        whole = SHARD.sub("", path.stem)
        shards = (file for file in fetched if file.parent == path.parent)
        own = [file for file in shards if SHARD.sub("", file.stem) == whole]
        return Removal([], own + _unused_heads(own, fetched))
    if repository := _converted_from(path):
        return Removal([path], _unused_checkpoint(repository, but_for=path))
    remedy = (
        f"If it should go, run: hf cache rm model/{source.name}"
        if isinstance(source, Repository)
        else "If it should go, delete it yourself."
    )
    raise ModelError(f"ssd-local has no record of making {found}, so it stays. {remedy}")


def _unused_heads(shards: list[Path], fetched: list[Path]) -> list[Path]:
    """Returns the heads that came with this model, and that serve no other file of it."""
    near = (file for file in fetched if file.parent in shards[0].parents[:2])
    return [
        head
        for head in heads_named_for(shards[0], near)
        if not any(
            other not in shards and heads_named_for(other, [head])
            for other in head.parent.rglob("*.gguf")
        )
    ]


def _unused_checkpoint(repository: str, but_for: Path | None = None) -> list[Path]:
    if any(each != but_for and each.exists() for each in _conversions(repository)):
        return []
    files = (file for owner, file in downloads.fetched() if owner == repository)
    return [file for file in files if file.suffix.lower() != ".gguf"]


def _conversions(repository: str) -> list[Path]:
    return [in_its_real_folder(store.converted_path(repository, each)) for each in QUANTIZATIONS]


def _converted_from(path: Path) -> str | None:
    """The repository, if the file says that we converted it, and lies where we put it."""
    try:
        header = Header(path)
    except ModelError:
        return None
    repository = header.text("general.source.huggingface.repository")
    is_marked = header.has("ssd_local.format_version") and repository.count("/") == 1
    is_in_place = is_marked and not path.is_symlink() and path in _conversions(repository)
    return repository if is_in_place else None
