"""From a picture's file to its pixels, by Pillow."""

import base64
import io
import math
from functools import cache

from PIL import Image, ImageFile, ImageOps, UnidentifiedImageError

from .._content import Picture
from .._errors import PromptError
from .._limits import MOST_FILE_BYTES, MOST_PIXELS

# Pillow knows many more, and runs other programs for some of them.
_FORMATS = ("JPEG", "PNG", "WEBP", "GIF", "BMP", "TIFF", "AVIF", "HEIF")
# llama.cpp's projectors look at about this many at most, and a larger picture is first shrunk.
_USEFUL_PIXELS = 2048 * 2048
_THINNEST = 200  # A thinner strip is stretched, or a projector might shrink it to nothing.
_REMEDY = "Save it again as JPEG, PNG or WebP."


def picture_in(data: bytes, source: str) -> Picture | None:
    """Returns `None` for any other kind of file. Raises `PromptError` if it cannot be decoded."""
    try:
        kind = _open(data).get_format_mimetype()
    except Image.DecompressionBombError:
        raise _too_large(source) from None
    except Exception:  # A text may begin as a picture would, and then fail in any way.
        return None
    decode(data, source)
    return Picture(f"data:{kind};base64,{base64.b64encode(data).decode()}")


def file_of(picture: Picture, source: str) -> bytes:
    try:
        return base64.b64decode(picture.url.partition(",")[2])
    except ValueError as error:
        raise PromptError(f"{source} is not valid base64: {error}. Encode it again.") from None


def decode(data: bytes, source: str) -> Image.Image:
    """Returns it in RGB as a viewer shows it: upright, and on white where it is transparent."""
    if len(data) > MOST_FILE_BYTES:
        raise PromptError(f"{source} holds over {MOST_FILE_BYTES >> 20} MiB. Give a smaller one.")
    try:
        image: Image.Image = _open(data)
        if image.width * image.height > MOST_PIXELS:
            raise _too_large(source)
        image.draft(None, _useful_size(image))  # A JPEG is then decoded at a fraction of its size.
        ImageOps.exif_transpose(image, in_place=True)
        image = _on_white(image)
        return image.resize(_useful_size(image), Image.Resampling.LANCZOS)
    except PromptError:
        raise
    except Image.DecompressionBombError:
        raise _too_large(source) from None
    except UnidentifiedImageError:
        raise PromptError(f"{source} is not a picture in a known format. {_REMEDY}") from None
    except Exception as error:  # Each format's decoder has errors of its own.
        raise PromptError(f"{source} is a damaged picture: {error}. {_REMEDY}") from error


def _open(data: bytes) -> ImageFile.ImageFile:
    _register_heif()
    return Image.open(io.BytesIO(data), formats=_FORMATS)


@cache
def _register_heif() -> None:
    import pi_heif

    pi_heif.register_heif_opener()


def _on_white(image: Image.Image) -> Image.Image:
    if image.mode.startswith("I;16"):  # Pillow would clip these greys, and not scale them.
        image = image.convert("I").point(lambda grey: grey / 257)
    if image.has_transparency_data:
        white = Image.new("RGBA", image.size, "white")
        image = Image.alpha_composite(white, image.convert("RGBA"))
    return image.convert("RGB")


def _useful_size(image: Image.Image) -> tuple[int, int]:
    width, height = (max(side, max(image.size) / _THINNEST) for side in image.size)
    scale = min(1, math.sqrt(_USEFUL_PIXELS / (width * height)))
    return int(width * scale), int(height * scale)


def _too_large(source: str) -> PromptError:
    return PromptError(f"{source} has over {MOST_PIXELS // 10**6} million pixels. Scale it down.")
