"""Hugging Face, through huggingface_hub and its cache, with failures explained."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path, PureWindowsPath
from typing import Any

import huggingface_hub
from huggingface_hub import constants, errors
from huggingface_hub.utils import httpx  # type: ignore[attr-defined]
from tqdm import tqdm

from .._errors import ModelError
from .._progress import OnProgress, Progress
from . import downloads

_LISTING_TIMEOUT_SECONDS = 30


def _reporting_bar(name: str, on_progress: OnProgress) -> type:
    """huggingface_hub reports only to a class like tqdm."""

    class Bar(tqdm):  # type: ignore[type-arg]
        def __init__(self, *args: Any, **options: Any) -> None:
            super().__init__(*args, **{**options, "disable": True})
            self.update(0)

        def update(self, n: float | None = 1) -> None:
            self.n += n or 0
            if self.total:
                on_progress(Progress("download", name, int(self.n), int(self.total)))

        # Having these two methods stops the Xet downloader from making a second bar.
        def update_transfer(self, _: int) -> None:
            pass

        def set_transfer_postfix_str(self, *_: object, **__: object) -> None:
            pass

    return Bar


def _leads_out(file: str) -> bool:
    path = PureWindowsPath(file)  # which knows both kinds of slash
    return bool(path.anchor) or ".." in path.parts


def cached_snapshots(repository: str, revision: str | None) -> Iterator[tuple[Path, list[str]]]:
    """Each cached revision's folder and finished files, the newest first; or only that one's."""
    cache = Path(constants.HF_HUB_CACHE, f"models--{repository.replace('/', '--')}")
    if revision and not _leads_out(revision):
        with suppress(OSError, ValueError):  # Other programs note a branch's commit here.
            revision = (cache / "refs" / revision).read_text().strip()
    folders = [folder for folder in cache.glob("snapshots/*") if revision in (None, folder.name)]
    for folder in sorted(folders, key=lambda path: path.stat().st_mtime, reverse=True):
        files = [file for file in folder.rglob("*") if file.is_file()]
        yield folder, [file.relative_to(folder).as_posix() for file in files]


class Hub:
    """One revision of one repository."""

    def __init__(
        self, repository: str, on_progress: OnProgress, revision: str | None = None
    ) -> None:
        self.repository = repository
        self._on_progress = on_progress
        with self._explaining():
            info = huggingface_hub.model_info(
                repository, revision=revision, timeout=_LISTING_TIMEOUT_SECONDS
            )
        self.revision = info.sha
        self.files = [sibling.rfilename for sibling in info.siblings or []]

    def download(self, files: Iterable[str], **places: Any) -> Path:
        """Returns the folder that holds them, under their own names.

        `places` are huggingface_hub's `cache_dir` and `local_dir`. Files there are the caller's.
        """
        folder = Path()
        for file in files:
            if _leads_out(file):
                raise ModelError(
                    f"{self.repository} names a file outside itself, {file!r}. Do not use it."
                )
            known = huggingface_hub.try_to_load_from_cache(
                self.repository, file, revision=self.revision
            )
            with self._explaining():
                path = huggingface_hub.hf_hub_download(
                    self.repository,
                    file,
                    revision=self.revision,
                    tqdm_class=_reporting_bar(f"{self.repository}/{file}", self._on_progress),
                    **places,
                )
            if not places and not isinstance(known, str):
                downloads.record(self.repository, Path(path))
            folder = Path(path).parents[file.count("/")]
        return folder

    @contextmanager
    def _explaining(self) -> Iterator[None]:
        name = self.repository
        try:
            yield
        except errors.GatedRepoError as error:
            raise ModelError(
                f"{name} is gated. Accept its terms on Hugging Face, then run `hf auth login`."
            ) from error
        except (errors.RepositoryNotFoundError, errors.HFValidationError) as error:
            raise ModelError(
                f"There is no file or Hugging Face repository called {name}. "
                "Check the spelling; for a private repository, run `hf auth login`."
            ) from error
        except errors.OfflineModeIsEnabled as error:
            raise ModelError(
                f"{name} is not on this machine, and HF_HUB_OFFLINE is set. Unset it to fetch it."
            ) from error
        # A proxy's page is no JSON, and Xet's own errors are RuntimeErrors.
        except (
            OSError,
            ValueError,
            RuntimeError,
            httpx.HTTPError,
            errors.XetDownloadError,
        ) as error:
            reason = str(error).strip().partition("\n")[0] or type(error).__name__
            raise ModelError(
                f"{name} could not be fetched: {reason.rstrip('.')}. "
                "Check the connection and the free disk space, and try again."
            ) from error
