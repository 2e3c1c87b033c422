"""Gives each loaded model its own folder of read prompts, named after all that shapes them."""

import hashlib
import logging
import os
from pathlib import Path

from .._devices.measurements import processor_kind
from .._models.gguf_file import shards
from .._native import core, llama_cpp
from .._prompt_folder import PromptFolder
from .loaded_model import LoadedModel

_SETTINGS_OF_LLAMA_CPP = ("LLAMA_", "GGML_")

logger = logging.getLogger("ssd_local")


def stamp(*files: Path | None) -> str:
    """It changes whenever one of the files is written or replaced. Take it before reading them."""
    statuses = (part.stat() for file in files if file for part in shards(file))
    return ascii([(s.st_ino, s.st_size, s.st_mtime_ns, s.st_ctime_ns) for s in statuses])


def _build() -> object:
    """A frozen program unpacks its libraries anew for each run, so their times say nothing."""
    folder = os.environ.get("LLAMA_CPP_LIB_PATH") or Path(llama_cpp.__file__).with_name("lib")
    sizes = sorted((file.name, file.stat().st_size) for file in Path(folder).glob("*"))
    return hashlib.sha256(Path(core.__file__).read_bytes()).hexdigest(), sizes


def open_stores(model: LoadedModel) -> tuple[core.DiskStore | None, core.DiskStore | None]:
    """Returns the target's and the draft's."""
    options = model.options
    if options.cache_dir is None or options.cache_bytes == 0:
        return None, None
    folder = PromptFolder(options.cache_dir)
    try:
        folder.create()
    except OSError as error:
        logger.warning(
            "Prompts cannot be kept in %s: %s. Name another cache_dir (--cache-dir).",
            *(folder.path, error.strerror),
        )
        return None, None

    variables = sorted(v for v in os.environ.items() if v[0].startswith(_SETTINGS_OF_LLAMA_CPP))

    program = _build(), processor_kind(), variables

    def store(role: str, native: core.Model | None) -> core.DiskStore | None:
        split = model.placement.target if role == "target" else model.placement.draft
        if native is None or split is None or native.is_head:
            return None
        name, origin = model.origins[role]
        devices = [str(split), *(device.description for device, _ in split.offloads)]
        identity = role, origin, native.saved_form, devices, program
        digest = hashlib.sha256(ascii(identity).encode()).hexdigest()[:24]
        return core.DiskStore(os.fsencode(folder.shelf(name, digest)), options.cache_bytes)

    return store("target", model.target), store("draft", model.draft)
