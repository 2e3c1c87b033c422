"""Pictures as phones, cameras and screenshots save them."""

import base64
import struct
import zlib

import numpy as np
import pytest
from PIL import ExifTags, Image

from ssd_local import PromptError
from ssd_local._text.attachments import attachment
from ssd_local._text.pictures import decode

from support.checkpoints import DATA
from support.pictures import noise, saved

COLOURS = [[(255, 0, 0), (0, 255, 0)], [(0, 0, 255), (255, 255, 255)]]
QUARTERS = Image.fromarray(np.uint8(COLOURS)).resize((96, 64), Image.Resampling.NEAREST)
# Each undoes what a viewer must do for that value of the tag.
STORED_AS = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_90,
    8: Image.Transpose.ROTATE_270,
}


def assert_shows_the_quarters(data):
    image = decode(data, "f")
    assert (image.mode, image.size) == ("RGB", QUARTERS.size)
    middles = np.asarray(image, int)[16::32, 24::48]
    assert np.abs(middles - COLOURS).max() < 12


@pytest.mark.parametrize(
    ("format", "mode", "details"),
    [
        *[(format, "RGB", {}) for format in ("PNG", "JPEG", "WEBP", "AVIF", "BMP", "TIFF")],
        ("JPEG", "RGB", {"progressive": True}),
        ("JPEG", "CMYK", {}),
        ("PNG", "P", {}),
        *[
            (f, "RGB", {"save_all": True, "append_images": [noise(0, (96, 64))]})
            for f in ("GIF", "WEBP", "MPO")
        ],
    ],
)
def test_every_usual_format_gives_the_same_picture(format, mode, details):
    assert_shows_the_quarters(saved(QUARTERS.convert(mode), format, **details))


@pytest.mark.parametrize("orientation", STORED_AS)
@pytest.mark.parametrize("format", ["JPEG", "PNG", "WEBP", "TIFF", "AVIF"])
def test_it_is_turned_as_its_metadata_says(format, orientation):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    assert_shows_the_quarters(saved(QUARTERS.transpose(STORED_AS[orientation]), format, exif=exif))


def test_an_iphones_format_is_turned_once():
    assert_shows_the_quarters((DATA / "turned.heic").read_bytes())


@pytest.mark.parametrize(
    ("format", "mode"), [("PNG", "RGBA"), ("WEBP", "RGBA"), ("GIF", "RGBA"), ("PNG", "P")]
)
def test_what_is_transparent_is_white_and_not_the_colour_beneath(format, mode):
    image = QUARTERS.convert("RGBA")
    image.paste((0, 0, 0, 0), (48, 32, 96, 64))
    assert_shows_the_quarters(saved(image.quantize() if mode == "P" else image, format))


def test_sixteen_bits_of_grey_are_scaled():
    grey = Image.fromarray(np.full((4, 4), 100 * 257, np.uint16))
    assert decode(saved(grey), "f").getpixel((0, 0)) == (100, 100, 100)


def test_a_screenshot_keeps_every_pixel_and_a_photograph_its_shape():
    screen = noise(0, (2560, 1440))
    assert decode(saved(screen, "BMP"), "f").tobytes() == screen.tobytes()
    assert decode(saved(Image.new("RGB", (8000, 6000)), "JPEG"), "f").size == (2364, 1773)


def claiming(width, height):
    """A PNG that has a header for so many pixels, and none of them."""
    real = saved(QUARTERS)
    header = b"IHDR" + struct.pack(">II", width, height) + real[24:29]
    return real[:12] + header + struct.pack(">I", zlib.crc32(header)) + real[33:]


@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
@pytest.mark.parametrize(
    ("data", "words"),
    [
        *[(claiming(side, side), "over 80 million pixels") for side in (9000, 10_000, 2**30)],
        (saved(noise(0), "JPEG")[:-300], "a damaged picture"),
        (saved(noise(0))[:-300], "a damaged picture"),
    ],
    ids=lambda each: each if isinstance(each, str) else "",
)
def test_a_bad_picture_is_refused_by_name(tmp_path, data, words):
    (path := tmp_path / "photo.jpg").write_bytes(data)
    with pytest.raises(PromptError, match=f"photo.jpg .*{words}"):
        attachment(path)


def test_postscript_is_never_handed_to_another_program():
    with pytest.raises(PromptError, match="not a picture in a known format"):
        decode(saved(QUARTERS, "EPS"), "f")


def test_a_file_is_known_by_its_content(tmp_path):
    (path := tmp_path / "notes.txt").write_bytes(data := saved(QUARTERS, "WEBP"))
    assert attachment(path).url == f"data:image/webp;base64,{base64.b64encode(data).decode()}"
    for text in ("BMW makes cars, and has done so since 1928.", "II*"):
        (path := tmp_path / "a.png").write_text(text)
        assert attachment(path) == f"a.png:\n{text}"
