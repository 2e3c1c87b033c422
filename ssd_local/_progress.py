from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from ._errors import quoted


@dataclass(frozen=True)
class Progress:
    """How far a long step has come. Its last report has `done == total`."""

    stage: Literal["download", "convert", "quantize", "measure", "place", "load", "prompt"]
    name: str
    """Of the file or repository; empty for the prompt."""
    done: int
    """Bytes in `download`, tensors in `convert` and `quantize`, models in `measure`, placements in
    `place`, percent in `load`, else tokens."""
    total: int


OnProgress = Callable[[Progress], object]


def ignore_progress(_: Progress) -> None:
    pass


def checked_callback(on_progress: OnProgress | None) -> OnProgress:
    if on_progress is not None and not callable(on_progress):
        raise ValueError(
            f"on_progress must be a function of one argument, not {quoted(on_progress)}"
        )
    return ignore_progress if on_progress is None else on_progress
