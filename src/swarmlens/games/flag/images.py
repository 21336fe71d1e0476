"""A user's folder of images, as flags."""

import io
import unicodedata
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from swarmlens.errors import InputError
from swarmlens.games.flag.flags import CELL, HEIGHT, PALETTE, WIDTH, Pixels
from swarmlens.text import fold, quote, read_bytes

MAX_IMAGES = 300
MAX_IMAGE_BYTES = 20_000_000
MAX_IMAGE_PIXELS = 50_000_000
_SUFFIXES = (".png", ".jpg", ".jpeg", ".jpe", ".jfif", ".webp", ".gif", ".bmp", ".tif", ".tiff")
# Pictures that Pillow cannot tell by their contents.
_UNSUPPORTED = (".svg", ".svgz", ".heic", ".heif", ".avif", ".jxl", ".eps", ".ai", ".pdf", ".ico", ".xcf")


def read_folder(folder: Path) -> dict[str, bytes]:
    """Return each image's bytes, by its label: the file's name without the suffix."""
    paths = []
    for path in sorted(folder.glob("[!.]*")):
        if path.suffix.lower() in _SUFFIXES and not path.is_dir():
            paths.append(path)
        else:
            _check_holds_no_flag(path)
    if not 2 <= len(paths) <= MAX_IMAGES:
        raise InputError(f"pool {quote(folder)} has {len(paths)} images; it needs from 2 to {MAX_IMAGES}")
    by_label: dict[str, Path] = {}
    for path in paths:
        if not fold(path.stem) or not path.stem.isprintable():
            raise InputError(f"the name of {quote(path)} cannot serve as a label; rename it")
        if (other := by_label.setdefault(fold(path.stem), path)) != path:
            raise InputError(f"{quote(other.name)} and {quote(path.name)} in {quote(folder)} have the same label")
        if (_mode(path) or "").startswith(("I", "F")):
            raise InputError(f"{quote(path)} has more than 8 bits a pixel in grey; save it as RGB")
    return {_label(path): read_bytes(path, MAX_IMAGE_BYTES) for path in paths}


def _check_holds_no_flag(path: Path) -> None:
    """Refuse a picture that would be passed over, since that would shrink the pool unseen."""
    if path.is_dir():
        for inner in path.rglob("[!.]*"):
            if inner.suffix.lower() in (*_SUFFIXES, *_UNSUPPORTED):
                raise InputError(
                    f"{quote(inner)} lies in a subfolder, which a pool does not read; move the image up, or the "
                    "subfolder out"
                )
    elif path.suffix.lower() in _UNSUPPORTED or _mode(path):
        raise InputError(f"cannot use {quote(path)} as a flag; save it as PNG with the suffix .png, or move it out")


def _mode(path: Path) -> str | None:
    """Return Pillow's name for the kind of pixels in a file, or None if it cannot read them."""
    try:
        with Image.open(path) as image:
            return image.mode
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError):
        return None


def _label(path: Path) -> str:
    return unicodedata.normalize("NFC", " ".join(path.stem.replace("_", " ").split()))


def decode(label: str, data: bytes) -> Pixels:
    """Return an image as red, green and blue at a flag's size, upright and on white."""
    try:
        opened = Image.open(io.BytesIO(data))
        if opened.width * opened.height > MAX_IMAGE_PIXELS:
            raise Image.DecompressionBombError
        image = ImageOps.exif_transpose(opened).convert("RGBA").resize((WIDTH, HEIGHT), Image.Resampling.BOX)
    except Image.DecompressionBombError:
        raise InputError(f"the image for {quote(label)} has more than {MAX_IMAGE_PIXELS:,} pixels") from None
    except (OSError, ValueError, SyntaxError):
        raise InputError(f"the file for {quote(label)} is damaged, or is not an image") from None
    return np.asarray(Image.alpha_composite(Image.new("RGBA", image.size, "white"), image).convert("RGB"))


def snap(rgb: Pixels) -> Pixels:
    """Return palette indices for an image, one colour a cell, so that blurred edges do not count as stripes."""
    centres = rgb[CELL // 2 :: CELL, CELL // 2 :: CELL].astype(int)
    nearest = ((centres[:, :, None] - PALETTE) ** 2).sum(axis=3).argmin(axis=2)
    return np.asarray(nearest, np.uint8).repeat(CELL, axis=0).repeat(CELL, axis=1)
