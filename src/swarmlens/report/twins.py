"""What the Python API returns about a twin: its profile, its check, and corrected estimates."""

from typing import TYPE_CHECKING

from swarmlens.circuits.twin import Twin
from swarmlens.core.results.samples import Row
from swarmlens.report.formats import to_frame
from swarmlens.report.listing import Format, Listing
from swarmlens.report.tables import Table, across, cell, tabulate
from swarmlens.text import printable
from swarmlens.twins.checking import Findings, Verdict
from swarmlens.twins.live import Lives
from swarmlens.twins.weights import weight_rows

if TYPE_CHECKING:
    import polars as pl

    from swarmlens.plotting import Plot

_VERDICTS = {
    "bad": "BAD TWIN: {bad} of {all} gaps are beyond their tolerance, even allowing for their number. Do not rely on "
    "this twin alone; `swarmlens twin correct` stays valid.",
    "close": "CLOSE: in these conditions, every gap between the games is within its tolerance.",
    "no fault found": "NO FAULT FOUND: no gap is shown to be beyond its tolerance. These games are too few to show "
    "that all are within it; the intervals say how large they could be.",
}


def _printed(table: Table) -> str:
    return Listing([], lambda: table).text("table")


class TwinProfile:
    """A twin's file. Printing it shows what the twin was fitted under, its weights and how well it predicts."""

    def __init__(self, twin: Twin) -> None:
        self._twin, self._rows = twin, weight_rows(twin)
        self.file = twin.file
        """All that the file holds."""

    @property
    def weights(self) -> "pl.DataFrame":
        """One row for each `term` of each `seat`, with its `weight` and interval."""
        return to_frame(self._rows)

    @property
    def held_out(self) -> "pl.DataFrame":
        """The `log_loss` and `calibration_error` of the twin and of each baseline."""
        return to_frame(self._held_out())

    def _held_out(self) -> list[Row]:
        if not (held := self.file.held_out):
            return []
        return [
            {"predictor": name, **dict(zip(("log_loss", "log_loss_low", "log_loss_high"), loss, strict=True))}
            | {"calibration_error": held.calibration_error.get(name)}
            for name, loss in held.log_loss.items()
        ]

    def plot(self) -> "Plot":
        from swarmlens.twins.profile import profile  # Only figures need Matplotlib.

        return profile(self._twin)

    def text(self, format: Format = "table") -> str:
        file = self.file
        shown = ["term", "trust_in", "seat", "weight"] if len(file.seats) > 1 else ["term", "trust_in", "weight"]
        note = "Weights are in log odds, with 95% intervals."
        weights = Listing(self._rows, lambda: across(self._rows, shown, [note])).text(format)
        if format != "table":
            return weights
        values: dict[str, dict[str, None]] = {}
        for name, value in [*file.model.items(), *(item for seat in file.seats for item in seat.settings.items())]:
            values.setdefault(name, {})[cell(value)] = None
        under = ", ".join(f"{name}={'|'.join(seen)}" for name, seen in values.items() if name not in ("name", "route"))
        head = (
            f"TWIN of {self._twin.model} in the game {file.game}, from {file.probe_calls:,} calls for probes and "
            f"{file.recorded_answers:,} recorded answers.\nFitted under {under}.\n"
        )
        if not file.held_out:
            return "\n".join([printable(head), weights])
        notes = [
            f"Log loss is in nats, on {file.held_out.answers:,} held-out answers; lower is better.",
            "That tests single answers. `swarmlens twin check` tests whole games.",
        ]
        flat = {"log_loss_low": None}  # Chance has the same loss on every answer.
        rows = [row | flat if row["log_loss_low"] == row["log_loss"] else row for row in self._held_out()]
        return "\n".join([printable(head), weights, _printed(across(rows, None, notes))])

    def __repr__(self) -> str:
        return self.text().rstrip()


def _left_out(lives: Lives) -> list[str]:
    notes = []
    if most := max(live.left_out for live in lives.used):
        notes.append(f"Up to {most:,} seeds of a condition are left out, since the twin was fitted on them.")
    return notes + [printable(f"Left out: {why}.") for why in lives.skipped]


class TwinCheck:
    """How far a twin is from live games. Printing it shows each comparison and the verdict."""

    def __init__(self, findings: Findings, lives: Lives) -> None:
        self._designs = lives.designs
        self.left_out = _left_out(lives)
        """A sentence on each condition that has no row, and on the seeds of the fit."""
        self.verdict: Verdict = findings.verdict
        """bad, close, or no fault found."""
        levels = (("games", findings.games), ("answers", findings.answers))
        self._rows: list[Row] = [
            row | {"level": level, "twin_verdict": self.verdict} for level, rows in levels for row in rows
        ]

    @property
    def frame(self) -> "pl.DataFrame":
        """One row for each comparison, of `games` or of `answers`: `live`, `twin`, their `gap` and its `verdict`."""
        return to_frame(self._rows)

    def text(self, format: Format = "table") -> str:
        shown = ["compared", "count", "live", "twin", "gap", "tolerance", "verdict"]
        rows = [row | {name: round(row[name], 3) for name in ("live", "twin")} for row in self._rows]
        games, answers = ([row for row in rows if row["level"] == level] for level in ("games", "answers"))
        note = "Each gap is the simulated twin's mean less the live one, on the same seeds, with a 95% interval."
        text = Listing(self._rows, lambda: tabulate(games, self._designs, shown, [note])).text(format)
        if format != "table":
            return text
        parts = ["How the games ended\n", text]
        if answers:
            table = tabulate(answers, self._designs, shown)
            note = "Shares of the live agents' answers, beside what the twin would have answered in their places."
            parts += ["What single agents answered\n", _printed(Table(table.keys, table.values, [note]))]
        bad = sum(row["verdict"] == "bad" for row in rows)
        verdict = _VERDICTS[self.verdict].format(bad=bad, all=len(rows))
        return "\n".join([*parts, *self.left_out, verdict, ""])

    def __repr__(self) -> str:
        return self.text().rstrip()


class Corrections:
    """Estimates for the live model that draw on its twin. Printing them shows the headline measures."""

    def __init__(self, rows: list[Row], lives: Lives) -> None:
        self._rows, self._designs = rows, lives.designs
        self.left_out = _left_out(lives)
        """A sentence on each condition that has no row, and on the seeds of the fit."""

    @property
    def frame(self) -> "pl.DataFrame":
        """One row for each condition and `measure`: `corrected` and `live` with intervals, `twin` and its `weight`."""
        return to_frame(self._rows)

    def text(self, format: Format = "table") -> str:
        headline = {measure.name for measure in self._designs[0].game.measures if measure.headline}
        rows = [row | {name: round(row[name], 3) for name in ("twin", "weight")} for row in self._rows]
        rows = [row for row in rows if row["measure"] in headline]
        notes = [
            "`corrected` and `live` both estimate the live agents' mean, with 95% intervals. `twin` is simulated, and "
            "is the twin's uncorrected mean.",
            *self.left_out,
        ]
        shown = ["measure", "live_games", "corrected", "live", "twin", "weight"]
        return Listing(self._rows, lambda: tabulate(rows, self._designs, shown, notes)).text(format)

    def __repr__(self) -> str:
        return self.text().rstrip()
