"""The words that mark results which no language model produced."""

from collections.abc import Iterable, Mapping
from typing import Any

from swarmlens.text import printable

REAL, SIMULATED, TWIN = "real", "SIMULATED", "TWIN"
_NOTICES = {
    SIMULATED: (
        "SIMULATED: these results come from simulated agents and are not evidence about any language model.",
        "Rows marked SIMULATED have simulated agents and are not evidence about any language model.",
    ),
    TWIN: (
        "TWIN: these results are predicted by a twin fitted to a model's answers, and were not measured on the model.",
        "Rows marked TWIN are predicted by a twin fitted to a model's answers, and were not measured on the model.",
    ),
}
_ON_FIGURES = {
    (SIMULATED,): ("SIMULATED AGENTS", "not evidence about any language model"),
    (TWIN,): ("TWIN RESULTS", "predicted by a fitted twin, not measured on a language model"),
    (SIMULATED, TWIN): ("SIMULATED AGENTS and TWIN RESULTS", "not measured on any language model"),
}


def mark_of(row: Mapping[str, Any]) -> str:
    """Who played a row of results. One seat is enough to mark it."""
    if not row.get("simulated"):
        return REAL
    return TWIN if any(name.startswith("twin:") for name in str(row.get("model")).split(" + ")) else SIMULATED


def notices(rows: Iterable[Mapping[str, Any]]) -> list[str]:
    """What must be said beside these rows."""
    found = dict.fromkeys((mark_of(row), row.get("extrapolation")) for row in rows)
    marks = {mark for mark, _ in found}
    outside = dict.fromkeys(printable(f"EXTRAPOLATION: a twin is used at {why}.") for _, why in found if why)
    return [*(wordings[len(marks) > 1] for mark, wordings in _NOTICES.items() if mark in marks), *outside]


def figure_notice(rows: Iterable[Mapping[str, Any]], is_tinted: bool = True) -> str | None:
    rows = list(rows)
    marks = set(map(mark_of, rows))
    if not (marked := tuple(sorted(marks - {REAL}))):
        return None
    who, meaning = _ON_FIGURES[marked]
    who += " (with EXTRAPOLATION)" * any(row.get("extrapolation") for row in rows)
    if REAL in marks:
        who += " where the background is tinted" if is_tinted else " in some of the conditions"
    return f"{who}: {meaning}"
