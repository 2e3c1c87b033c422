"""Chooses among what a Hugging Face repository holds, and what of it is here already."""

import logging
import re
from collections import defaultdict
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from fnmatch import fnmatchcase
from itertools import chain
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING, Any

from .._errors import ModelError
from .._progress import OnProgress, ignore_progress
from . import pins, store
from .gguf_file import QUANTIZATION, SHARD
from .names import Repository
from .sidecars import heads_named_for, projectors_for

if TYPE_CHECKING:
    from .hub import Hub

GGUF_DEFAULT = "Q4_K_M"
_CONVERTED_SUBSTITUTE = "Q4_0"  # Such a file, if it is there, saves a download and a conversion.
_NOT_MODELS = ("MMPROJ", "IMATRIX")
_HEAD = r"(?:MTP|EAGLE\d?|DFLASH\d?|DSPARK)(?![A-Z])"
# In place of the default, the nearest type is taken, and a more exact one before a coarser one.
_NEAREST_FIRST = (
    *("Q4_K", "IQ4_XS", "IQ4", "MXFP4", "Q4", "Q5_K_M", "Q5", "Q6", "Q8"),
    *("Q3_K_M", "Q3", "F16", "FP16", "Q2", "32"),
)

logger = logging.getLogger("ssd_local")


def find_here(repository: Repository) -> Path | None:
    is_convertible = repository.file is None and repository.revision is None
    if is_convertible and (converted := _converted_path(repository)).is_file():
        return converted
    if (pinned := pins.pinned(repository)) and (shards := next(cached_shards(pinned), None)):
        return shards[0]
    # The cache may hold another branch's file, or only the head of a repository that has a model.
    others = () if repository.revision else {*pins.commits_of_other_revisions(repository.name)}
    found = (shards[0] for shards in cached_shards(repository, but_not_in=others))
    return next((path for path in found if repository.file or not _is_a_head(path)), None)


def cached_shards(
    repository: Repository, but_not_in: Container[str] = (), or_nearest: bool = False
) -> Iterator[list[Path]]:
    """From each cached commit that has the model, except those in `but_not_in`."""
    from .hub import cached_snapshots

    for folder, files in cached_snapshots(repository.name, repository.revision):
        if folder.name not in but_not_in and (shards := choose_in(files, repository, or_nearest)):
            yield [folder / shard for shard in shards]


def obtain(repository: Repository, on_progress: OnProgress) -> Path:
    if found := find_here(repository):
        return found

    from .hub import Hub

    try:
        hub = Hub(repository.name, on_progress, repository.revision)
    except ModelError as error:
        nearest = cached_shards(repository, or_nearest=True)
        if shards_here := next(chain(cached_shards(repository), nearest), None):
            logger.warning("%s Meanwhile %s is used.", error, shards_here[0])
            return shards_here[0]
        raise
    if shards := choose_in(hub.files, repository, or_nearest=True):
        folder = hub.download(shards)
        pins.pin(repository, folder.name, shards[0])
        if repository.file is None:
            _fetch_head(hub, folder, PurePosixPath(shards[0]))
            _fetch_projector(hub, PurePosixPath(shards[0]))
        return folder / shards[0]
    if repository.file:
        files = ", ".join(shards[0] for shards in _whole_files(hub.files).values())
        raise ModelError(
            f"{repository.name} has no file {repository.file}. Its GGUF files: {files or 'none'}."
        )
    if offered := sorted({_label(stem) for stem in _whole_models(hub.files)}):
        raise ModelError(
            f"{repository.name} has no {repository.quantization} file. "
            f"It offers {', '.join(offered)}; name one as {repository.name}:{offered[0]}."
        )
    if repository.revision:
        raise ModelError(f"Only the main branch is converted. Name it as {repository.name}.")

    from .convert import convert

    return convert(hub, repository.quantization, on_progress)


def _fetch_head(hub: "Hub", folder: Path, model: PurePosixPath) -> None:
    from .header import Header

    files = (PurePosixPath(file) for file in hub.files)
    near = (file for file in files if file.parent in model.parents[:2])
    try:
        if (heads := heads_named_for(model, near)) and not Header(folder / model).has_own_head:
            hub.download([str(heads[0])])
    except ModelError as error:
        logger.warning("%s goes without its head. %s", model, error)


def _fetch_projector(hub: "Hub", model: PurePosixPath) -> None:
    try:
        hub.download(map(str, projectors_for(model, map(PurePosixPath, hub.files))[:1]))
    except ModelError as error:
        logger.warning("%s goes without its projector, and takes no pictures. %s", model, error)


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


def choose_in(files: Sequence[str], repository: Repository, or_nearest: bool = False) -> list[str]:
    """The shards of the model that is named, in order; empty if there is none.

    `or_nearest` lets another quantization stand in for the default, but never for a named one.
    """
    if (name := repository.file) is None:
        shards = choose_gguf(files, repository.quantization or GGUF_DEFAULT)
        if shards or repository.quantization or not or_nearest:
            return shards
        offered = _whole_models(files)
        return offered[min(offered, key=_distance_from_default)] if offered else []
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


def _distance_from_default(stem: str) -> tuple[int, int, str]:
    label = _label(stem).upper()
    ranks = (rank for rank, kind in enumerate(_NEAREST_FIRST) if kind in label)
    return next(ranks, len(_NEAREST_FIRST)), len(stem), stem


def _converted_path(repository: Repository) -> Path:
    if repository.quantization:
        return store.converted_path(repository.name, repository.quantization)
    default, substitute, for_encoders = (
        store.converted_path(repository.name, each)
        for each in (store.DEFAULT, _CONVERTED_SUBSTITUTE, store.ENCODERS_DEFAULT)
    )
    if for_encoders.is_file() and _is_an_encoder(for_encoders):
        return for_encoders
    return substitute if substitute.is_file() and not default.is_file() else default


def _is_an_encoder(path: Path) -> bool:
    from .header import Header

    with suppress(ModelError):
        return Header(path).is_encoder
    return False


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
    match = QUANTIZATION.search(stem.upper())
    return match[0] if match else stem.rpartition("/")[2]
