"""Telling one model in a folder from another, without loading either."""

from hashlib import blake2b
from pathlib import Path

_SAMPLES, _SAMPLE_BYTES = 64, 16_384
_MODEL_FILES = {".json", ".jinja", ".txt", ".model", ".safetensors", ".bin"}


def fingerprint(folder: Path) -> str:
    """Hash the model's files, reading about 1 MB of each, evenly spread, and small files whole."""
    summary = blake2b(digest_size=8)
    for path in sorted(path for path in folder.iterdir() if path.suffix in _MODEL_FILES and path.is_file()):
        size = path.stat().st_size
        summary.update(f"{path.name} {size}".encode())
        with path.open("rb") as file:
            for offset in range(0, size, max(size // _SAMPLES, _SAMPLE_BYTES)):
                file.seek(offset)
                summary.update(file.read(_SAMPLE_BYTES))
    return summary.hexdigest()
