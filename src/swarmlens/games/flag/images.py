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
_SUFFIXES = (".png", ".jpg", ".jpeg", ".webp", ".gif", ".bmp", ".tif", ".tiff")
# Passing over these in silence would shrink the pool.
_UNSUPPORTED = (".svg", ".heic", ".avif", ".eps", ".pdf", ".jfif", ".ico")


def read_folder(folder: Path) -> dict[str, bytes]:
    """Each image's bytes, by its label: the file's name without the suffix."""
    files = sorted(folder.glob("[!.]*"))
    for path in files:
        if path.suffix.lower() in _UNSUPPORTED:
            raise InputError(f"cannot use {quote(path)} as a flag; save it as PNG, or move it out of the folder")
    paths = [path for path in files if path.suffix.lower() in _SUFFIXES]
    if not 2 <= len(paths) <= MAX_IMAGES:
        raise InputError(f"pool {quote(folder)} has {len(paths)} images; it needs from 2 to {MAX_IMAGES}")
    by_label: dict[str, Path] = {}
    for path in paths:
        if not fold(path.stem) or not path.stem.isprintable():
            raise InputError(f"the name of {quote(path)} cannot serve as a label; rename it")
        if (other := by_label.setdefault(fold(path.stem), path)) != path:
            raise InputError(f"{quote(other.name)} and {quote(path.name)} in {quote(folder)} have the same label")
    return {_label(path): read_bytes(path, MAX_IMAGE_BYTES) for path in paths}


def _label(path: Path) -> str:
    return unicodedata.normalize("NFC", " ".join(path.stem.replace("_", " ").split()))


def decode(label: str, data: bytes) -> Pixels:
    """An image as red, green and blue at a flag's size, upright and on white."""
    try:
        opened = Image.open(io.BytesIO(data))
        if opened.width * opened.height > MAX_IMAGE_PIXELS:
            raise Image.DecompressionBombError
        if opened.mode in ("I", "I;16", "F"):
            raise InputError(f"the image for {quote(label)} has more than 8 bits a pixel in grey; save it as RGB")
        image = ImageOps.exif_transpose(opened).convert("RGBA").resize((WIDTH, HEIGHT), Image.Resampling.BOX)
    except Image.DecompressionBombError:
        raise InputError(f"the image for {quote(label)} has more than {MAX_IMAGE_PIXELS:,} pixels") from None
    except (OSError, ValueError, SyntaxError):
        raise InputError(f"the file for {quote(label)} is damaged, or is not an image") from None
    return np.asarray(Image.alpha_composite(Image.new("RGBA", image.size, "white"), image).convert("RGB"))


def snap(rgb: Pixels) -> Pixels:
    """Palette indices for an image, one colour a cell, so that blurred edges do not count as stripes."""
    centres = rgb[CELL // 2 :: CELL, CELL // 2 :: CELL].astype(int)
    nearest = ((centres[:, :, None] - PALETTE) ** 2).sum(axis=3).argmin(axis=2)
    return np.asarray(nearest, np.uint8).repeat(CELL, axis=0).repeat(CELL, axis=1)
