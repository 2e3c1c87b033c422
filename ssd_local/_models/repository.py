"""Chooses among what a Hugging Face repository holds, and what of it is here already."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from fnmatch import fnmatchcase
from itertools import chain
from pathlib import Path
from typing import Any

from .._errors import ModelError
from .._progress import OnProgress, ignore_progress
from . import store
from .gguf_file import SHARD
from .names import Repository

GGUF_DEFAULT = "Q4_K_M"
CONVERTED_DEFAULT = "Q4_0"
_QUANTIZATION = re.compile(r"(?:UD-)?(?:[IT]?Q\d\w*|B?FP?(?:16|32)|MXFP4\w*)$")
_NOT_MODELS = ("MMPROJ", "IMATRIX")
_HEAD = r"(?:MTP|EAGLE\d?|DFLASH\d?)(?![A-Z])"


def find_here(repository: Repository) -> Path | None:
    if repository.file is None and (converted := _converted_path(repository)).is_file():
        return converted
    # The cache may hold only the head of a repository that has a model too.
    found = (shards[0] for shards in cached_shards(repository))
    return next((path for path in found if repository.file or not _is_a_head(path)), None)


def cached_shards(repository: Repository) -> Iterator[list[Path]]:
    from .hub import cached_snapshots

    for folder, files in cached_snapshots(repository.name, repository.revision):
        if shards := choose_in(files, repository):
            yield [folder / shard for shard in shards]


def obtain(repository: Repository, on_progress: OnProgress) -> Path:
    if found := find_here(repository):
        return found

    from .hub import Hub

    try:
        hub = Hub(repository.name, on_progress, repository.revision)
    except ModelError:
        if head := next(cached_shards(repository), None):
            return head[0]
        raise
    if shards := choose_in(hub.files, repository):
        return hub.download(shards) / shards[0]
    if repository.file:
        files = ", ".join(shards[0] for shards in _whole_files(hub.files).values())
        raise ModelError(
            f"{repository.name} has no file {repository.file}. Its GGUF files: {files or 'none'}."
        )
    if offered := sorted({_label(stem) for stem in _whole_models(hub.files)}):
        raise ModelError(
            f"{repository.name} has no {repository.quantization or GGUF_DEFAULT} file. "
            f"It offers {', '.join(offered)}; name one as {repository.name}:{offered[0]}."
        )
    if repository.revision:
        raise ModelError(f"Only the main branch is converted. Name it as {repository.name}.")

    from .convert import convert

    converted = _converted_path(repository)
    convert(hub, repository.quantization or CONVERTED_DEFAULT, converted, on_progress)
    return converted


def obtain_files(name: str, file: str, others: Sequence[str], places: Mapping[str, Any]) -> Path:
    """Returns the model's. Each file is a pattern. For `places`, see `Hub.download`."""
    if not isinstance(file, str):
        raise ValueError("filename must be a file's name, or a pattern such as '*Q4_K_M.gguf'")
    repository = Repository(name, None, file)
    if not others and not places:
        return obtain(repository, ignore_progress)

    from .hub import Hub

    hub = Hub(name, ignore_progress)
    shards = choose_in(hub.files, repository)
    more = [[each for each in hub.files if fnmatchcase(each, other)] for other in others]
    for pattern, found in zip([file, *others], [shards, *more], strict=True):
        if not found:
            raise ModelError(f"{name} has no file {pattern}. It has {', '.join(hub.files)}.")
    return hub.download(chain(*more, shards), **places) / shards[0]


def choose_in(files: Iterable[str], repository: Repository) -> list[str]:
    """The shards of the model that is named, in order; empty if there is none."""
    if (name := repository.file) is None:
        return choose_gguf(files, repository.quantization or GGUF_DEFAULT)
    models = _whole_files(files).values()
    matches = [shards for shards in models if name in shards] or [
        shards for shards in models if any(fnmatchcase(shard, name) for shard in shards)
    ]
    if len(matches) > 1:
        listed = ", ".join(shards[0] for shards in matches)
        raise ModelError(f"Several files of {repository.name} match {name}. Name one: {listed}.")
    return matches[0] if matches else []


def choose_gguf(files: Iterable[str], quantization: str) -> list[str]:
    models = _whole_models(files)
    ending = re.compile(rf"(^|[-./_]){re.escape(quantization)}$")
    matches = [stem for stem in models if ending.search(stem.upper())]
    return models[min(matches, key=lambda stem: (len(stem), stem))] if matches else []


def _converted_path(repository: Repository) -> Path:
    return store.converted_path(repository.name, repository.quantization or CONVERTED_DEFAULT)


def _whole_files(files: Iterable[str]) -> dict[str, list[str]]:
    groups: defaultdict[tuple[str, int], list[str]] = defaultdict(list)
    for file in sorted(files):
        stem, _, extension = file.rpartition(".")
        if extension.lower() == "gguf":
            shard = SHARD.search(stem)
            groups[SHARD.sub("", stem), int(shard[2]) if shard else 1].append(file)
    return {stem: shards for (stem, count), shards in groups.items() if len(shards) == count}


def _whole_models(files: Iterable[str]) -> dict[str, list[str]]:
    """Heads count only in a repository that has nothing else."""
    found = {
        stem: shards
        for stem, shards in _whole_files(files).items()
        if not any(word in stem.upper() for word in _NOT_MODELS)
    }
    least = min(map(_likeness_to_a_head, found), default=0)
    return {stem: shards for stem, shards in found.items() if _likeness_to_a_head(stem) == least}


def _likeness_to_a_head(stem: str) -> int:
    """A whole model that has a head of its own may say so in the middle of its name."""
    marks = (rf"(?<![A-Z]){_HEAD}", rf"(^|/){_HEAD}|(?<![A-Z]){_HEAD}[-_.]?(HEAD|ONLY|DRAFT)")
    return sum(bool(re.search(mark, stem.upper())) for mark in marks)


def _is_a_head(path: Path) -> bool:
    if not _likeness_to_a_head(f"{path.parent.name}/{path.stem}"):
        return False
    from .header import Header

    return Header(path).what_else() is not None


def _label(stem: str) -> str:
    match = _QUANTIZATION.search(stem.upper())
    return match[0] if match else stem.rpartition("/")[2]
