"""Says what a file is when it is not the GGUF that it should be."""

import re
from pathlib import Path

from .._errors import ModelError

QUANTIZATION = re.compile(r"(?:UD-)?(?:[IT]?Q\d\w*|B?FP?(?:16|32)|(?:MX|NV)FP4\w*)$")
SHARD = re.compile(r"-(\d{5})-of-(\d{5})$")


def first_shard(path: Path) -> Path:
    """Any shard stands for its whole model, which llama.cpp opens by the first."""
    shard = SHARD.search(path.stem)
    if shard is None or int(shard[1]) == 1 or not path.is_file():
        return path
    first = _shard(path, 1)
    if not first.exists():
        raise ModelError(f"{path} is one part of a split model. Put {first.name} beside it.")
    return first


def shards(first: Path) -> list[Path]:
    """Returns those of a model's files that are there."""
    shard = SHARD.search(first.stem)
    others = (_shard(first, number) for number in range(2, 1 + int(shard[2]) if shard else 0))
    return [path for path in (first, *others) if path.exists()]


def _shard(path: Path, number: int) -> Path:
    return path.with_stem(SHARD.sub(rf"-{number:05}-of-\2", path.stem))


def check_gguf(path: Path) -> None:
    if problem := _problem(path):
        raise ModelError(f"{path} {problem}")


def _problem(path: Path) -> str | None:
    try:
        if path.is_dir():
            inside = sorted(path.glob("*.gguf"))
            example = f", such as {inside[0]}" if inside else ""
            return f"is a folder. Name a .gguf file{example}."
        if path.exists() and not path.is_file():
            return "is a pipe or a device. Name a .gguf file."
        with path.open("rb") as file:
            start = file.read(512)
    except (FileNotFoundError, ValueError):
        return "does not exist. Check the path, or name a Hugging Face repository as owner/repo."
    except OSError as error:
        return f"cannot be read: {error.strerror}. Check the path and its permissions."

    if start.startswith(b"GGUF"):
        return None
    if not start:
        return "is empty. Download it again."
    if start.startswith(b"version https://git-lfs"):
        return "is a Git LFS pointer, not the model. Run `git lfs pull` in its repository."
    if b"<html" in start.lower() or b"<!doctype html" in start.lower():
        return "is an HTML page, not the model. Download it again from the file's own link."
    if start[8:10] == b'{"':
        return "is a safetensors file. Name its repository as owner/repo to have it converted."
    return "is not a GGUF file. Name a .gguf file, or download this one again."
