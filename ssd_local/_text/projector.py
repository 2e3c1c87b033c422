"""From the pictures of a prompt to the tokens that stand for them."""

import hashlib
import threading
from collections import OrderedDict
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from .._content import Picture
from .._deadline import check_cancellation
from .._errors import PromptError
from .._limits import MOST_PICTURES
from .._native import core

_KEPT_BYTES = 128 << 20  # Beside the latest prompt's, so many bytes of pixels stay decoded.


class _Decoded(NamedTuple):
    bitmap: core.Bitmap
    size: int


class Projector:
    """Loads a model's encoder of pictures when it is first needed. Any thread may call it."""

    def __init__(self, load: Callable[[], core.Projector], stamp: str) -> None:
        """`stamp` tells this projector's file from any other, whose cached rows would be wrong."""
        self._load = load
        self._stamp = stamp
        self._lock = threading.Lock()
        self._native: core.Projector | None = None
        self._decoded: OrderedDict[bytes, _Decoded] = OrderedDict()
        """A conversation sends the same pictures with every turn. The latest is last."""

    def loaded(self) -> core.Projector:
        with self._lock:
            self._native = self._native or self._load()
            return self._native

    def lay_out(self, pictures: Sequence[Picture]) -> Iterator[core.Picture]:
        """They must be all of one prompt's, in order."""
        native = self.loaded()
        for index, picture in enumerate(pictures):
            check_cancellation()
            source = f"Picture {index + 1}"
            try:
                yield native.lay_out(self._bitmap(picture, source, len(pictures)), index)
            except RuntimeError as error:
                raise PromptError(
                    f"{source} does not suit this model: {error}. Crop it, or scale it."
                ) from error

    def _bitmap(self, picture: Picture, source: str, in_prompt: int) -> core.Bitmap:
        key = hashlib.sha256(picture.url.encode(errors="replace")).digest()
        with self._lock:
            found = self._decoded.pop(key, None)
        found = found or self._decode(picture, source)
        with self._lock:
            kept = self._decoded
            kept[key] = found
            while len(kept) > in_prompt and (
                len(kept) > MOST_PICTURES or sum(each.size for each in kept.values()) > _KEPT_BYTES
            ):
                kept.popitem(last=False)
        return found.bitmap

    def _decode(self, picture: Picture, source: str) -> _Decoded:
        from .pictures import decode, file_of  # Pillow is slow to import.

        image = decode(file_of(picture, source), source)
        pixels = image.tobytes()
        digest = hashlib.sha256(f"{self._stamp} {image.size}".encode())
        digest.update(pixels)
        bitmap = core.Bitmap(*image.size, pixels, int.from_bytes(digest.digest()[:8]))
        return _Decoded(bitmap, len(pixels))
