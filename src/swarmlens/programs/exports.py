"""Knowing a study's own tables and archives among a program's files."""

from collections.abc import Sequence
from pathlib import Path

_SUFFIXES = {".csv", ".json", ".jsonl", ".md", ".tex", ".txt", ".parquet", ".zip"}
_SEARCHED_BYTES = 1_000_000


def is_export(path: Path, conditions: Sequence[str]) -> bool:
    """Say whether a table or an archive names one of a study's conditions, which only its results can do.

    A text does so near its start. Parquet and ZIP do so in the index at their end, which is not compressed.
    """
    if path.suffix.lower() not in _SUFFIXES:
        return False
    with path.open("rb") as file:
        start = file.read(_SEARCHED_BYTES)
        file.seek(max(path.stat().st_size - _SEARCHED_BYTES, len(start)))
        searched = start + file.read()
    return any(condition.encode() in searched for condition in conditions)
