"""Data for the pages, written as scripts: a page that is opened from disk may load a script, and may fetch nothing."""

import base64
import json
import zlib
from collections.abc import Callable
from pathlib import Path

import numpy as np
from pydantic import BaseModel

from swarmlens.files import write_whole
from swarmlens.models.request import Picture


class Scripts:
    """Writes values under a report's folder, and each of their pictures once."""

    def __init__(self, folder: Path, mask: Callable[[str], str]) -> None:
        self.folder = folder
        self._mask = mask
        self._pictures: dict[str, str] = {}
        for name in ("pictures", "replays", "trials"):
            (folder / name).mkdir(parents=True, exist_ok=True)

    def write(self, kind: str, name: object, value: object) -> None:
        text = self._mask(json.dumps(value, separators=(",", ":"), default=self._plain))
        write_whole(self.path(kind, name), f"SwarmLens.loaded({text});\n".encode("ascii"))

    def path(self, kind: str, name: object) -> Path:
        return self.folder / kind / Path(f"{name}.js").name

    def picture(self, name: str, png: bytes) -> str:
        """Save a picture, and return its address."""
        if name not in self._pictures:
            self._pictures[name] = f"pictures/{Path(f'{name}.png').name}"
            write_whole(self.folder / self._pictures[name], png)
        return self._pictures[name]

    def drop_other_pictures(self) -> None:
        for path in (self.folder / "pictures").glob("*.png"):
            if path.stem not in self._pictures:
                path.unlink()

    def _plain(self, value: object) -> object:
        if isinstance(value, BaseModel):
            return vars(value)
        if isinstance(value, Picture):
            return self.picture(value.hash, value.png)
        if isinstance(value, np.ndarray) and value.dtype.kind == "i":
            reach = max(int(value.max(initial=0)), -int(value.min(initial=0)))
            size = next(size for size in (1, 2, 4) if reach < 2 ** (8 * size - 1))
            packed = zlib.compress(value.astype(f"<i{size}").tobytes(), 1)
            return {"$size": size, "$deflated": base64.b64encode(packed).decode()}
        if isinstance(value, np.ndarray | np.generic):
            return value.tolist()
        raise TypeError(f"a scene's data cannot hold {type(value).__name__}")
