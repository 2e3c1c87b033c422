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
from .sidecars import heads_named_for, projectors_for, repository_folder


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
        left = _leftovers(source.name) if isinstance(source, Repository) else None
        return left if left and left.files else None
    path = in_its_real_folder(found)
    fetched = [file for _, file in downloads.fetched()]
    if path in fetched:
        whole = SHARD.sub("", path.stem)
        shards = (file for file in fetched if file.parent == path.parent)
        own = [file for file in shards if SHARD.sub("", file.stem) == whole]
        return Removal([], own + _unused_sidecars(own, fetched))
    if repository := _converted_from(path):
        left = _leftovers(repository, but_for=path)
        return Removal([path, *{*left.converted} - {path}], left.fetched)
    remedy = (
        f"If it should go, run: hf cache rm model/{source.name}"
        if isinstance(source, Repository)
        else "If it should go, delete it yourself."
    )
    raise ModelError(f"ssd-local has no record of making {found}, so it stays. {remedy}")


def _unused_sidecars(shards: list[Path], fetched: list[Path]) -> list[Path]:
    """Returns the heads and projectors that came with this model, and serve no other file of it."""

    def sidecars(model: Path) -> list[Path]:
        near = (file for file in files if file.parent in model.parents[:2])
        return heads_named_for(model, near) + projectors_for(model, files)

    folder = repository_folder(shards[0]) or shards[0].parent
    files = [file for file in fetched if file.is_relative_to(folder)]
    own = [file for file in sidecars(shards[0]) if file not in shards]
    others = (each for each in folder.rglob("*.gguf") if each not in (*shards, *own))
    still_used = {file for other in others for file in sidecars(other)}
    return [file for file in own if file not in still_used]


def _leftovers(repository: str, but_for: Path | None = None) -> Removal:
    """The checkpoint and the projector go with the last conversion."""
    if any(each != but_for and each.exists() for each in _conversions(repository)):
        return Removal([], [])
    projector = in_its_real_folder(store.projector_path(repository))
    files = (file for owner, file in downloads.fetched() if owner == repository)
    return Removal(
        [projector] if _converted_from(projector) else [],
        [file for file in files if file.suffix.lower() != ".gguf"],
    )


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
    if not is_marked or path.is_symlink():
        return None
    places = *_conversions(repository), in_its_real_folder(store.projector_path(repository))
    return repository if path in places else None
