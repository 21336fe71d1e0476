"""A request as the study states it, before any route spells it for a service."""

import base64
import io
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from hashlib import blake2b

import numpy as np
from numpy.typing import NDArray
from PIL import Image


@dataclass(frozen=True, eq=False)
class Picture:
    pixels: NDArray[np.uint8]
    """Rows by columns by red, green and blue."""

    @cached_property
    def hash(self) -> str:
        """A hash of the pixels. PNG bytes would change with the compressor's version, and every call would repeat."""
        return blake2b(str(self.pixels.shape).encode() + self.pixels.tobytes(), digest_size=16).hexdigest()

    @cached_property
    def png(self) -> bytes:
        buffer = io.BytesIO()
        Image.fromarray(self.pixels).save(buffer, "PNG")
        return buffer.getvalue()

    @cached_property
    def base64(self) -> str:
        return base64.b64encode(self.png).decode()


@dataclass(frozen=True)
class Request:
    system: str
    user: str
    pictures: tuple[Picture, ...]
    schema: str
    """The JSON schema of the answer."""
    rehearsed: Callable[[], Mapping[str, object]] = field(default=dict, compare=False, repr=False)
    """Fields of the placeholder answer in a dry run. They are never sent."""
