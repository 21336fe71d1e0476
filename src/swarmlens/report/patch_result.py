"""What a patch did, as rows, text and a figure."""

import shutil
from collections.abc import Sequence
from itertools import islice
from typing import TYPE_CHECKING

from swarmlens.analysis import contrast
from swarmlens.analysis.contrast import Calls
from swarmlens.analysis.effects import NO_EFFECT, Pair, complete, effect_of, failed_in
from swarmlens.analysis.patch import Patch
from swarmlens.analysis.replicates import interval_note
from swarmlens.core.results.failures import ALLOWED_FOR
from swarmlens.core.results.samples import Measure, Row
from swarmlens.programs.game import IN_A_PROGRAM
from swarmlens.report.formats import to_frame
from swarmlens.report.listing import Format, Listing
from swarmlens.report.tables import Table, across, plain
from swarmlens.report.templates import for_notebook
from swarmlens.runner.recorded import RecordedTrial
from swarmlens.text import printable

if TYPE_CHECKING:
    import polars as pl

    from swarmlens.plotting import Plot

_SWITCHES_SHOWN, _TIMES_SHOWN = 12, 21


class Patched:
    """A patched trial beside its original. Printing it shows all that is described here."""

    def __init__(
        self, patch: Patch, played: RecordedTrial, pairs: Sequence[Pair] | None, calls: Sequence[Calls]
    ) -> None:
        self._patch, self._played, self._pairs = patch, played, pairs or ()
        self.trial: str = played.stored.id
        """The patched trial's id, to show or to patch again."""
        self.original: str = patch.origin.stored.id
        self.changes_nothing = pairs is None
        """Whether every agent was asked exactly as before. The effect is then exactly 0, and nothing is redrawn."""
        self.calls, self.replicate_calls = calls
        """`made`, `reused` and `added`, of the patched trial and of the replicates."""
        self.divergence = contrast.divergence(patch.origin, played)
        """The first `entry` whose answer differs, with the `original` and the `patched` line; or None."""
        measured = (
            [played.stored.measures, *(patched for _, patched in self._pairs)] if patch.base.game.is_program else []
        )
        self.unapplied: list[str] = list(dict.fromkeys(row["unapplied"] for row in measured if "unapplied" in row))
        """In a recorded program, each edit that fell short in the patched trial or in a replicate, and why."""
        self._failed_replies = failed_in(pairs or [(patch.origin.stored.measures, played.stored.measures)])
        self._rows = [self._effect(measure) | {"headline": measure.headline} for measure in patch.base.game.measures]

    def _effect(self, measure: Measure) -> Row:
        patch, origin, values = self._patch, self._patch.origin, complete(measure, self._pairs)
        row: Row = {
            "measure": measure.name,
            "original": origin.stored.measures.get(measure.name),
            "patched": self._played.stored.measures[measure.name],
        }
        for side, arm in enumerate(("unpatched_mean", "patched_mean")):
            row[arm] = sum(pair[side] for pair in values) / len(values) if values else None
        idle = self.changes_nothing and row["patched"] is not None
        effect = (
            NO_EFFECT.columns("effect") if idle else effect_of(measure, origin.design, self._pairs, patch.twin_answers)
        )
        return row | {
            **effect,
            "replicates": len(self._pairs),
            "pairs": len(values),
            "failed_replies": self._failed_replies,
            "trial": self.trial,
            "original_trial": self.original,
            "edits": self._played.design.stored["aside"]["edits"],
            "model": self._played.design.columns["model"],
            "simulated": self._played.design.columns["simulated"] or origin.design.columns["simulated"],
            **{name: value for name, value in self._played.design.columns.items() if name == "extrapolation"},
            **({"unapplied": "; ".join(self.unapplied)} if self.unapplied else {}),
            "diverges_at": self.divergence and self.divergence.entry,
            **{f"calls_{kind}": count for kind, count in self.calls._asdict().items()},
            **{f"replicate_calls_{kind}": count for kind, count in self.replicate_calls._asdict().items()},
        }

    @property
    def effects(self) -> "pl.DataFrame":
        """One row for each measure: its `original` and `patched` values, and `effect` with its interval."""
        return to_frame(self._rows)

    @property
    def trajectories(self) -> "pl.DataFrame":
        """Both trials over time."""
        return to_frame(contrast.trajectories(self._patch.origin, self._played))

    @property
    def switches(self) -> "pl.DataFrame":
        """Every switch of belief in either trial, with the message that it `followed` and that message's `speaker`."""
        return to_frame(contrast.switches(self._patch.origin, self._played))

    def plot(self) -> "Plot | None":
        """The paired trajectories, for a game that has a course. Its `figure` is a Matplotlib figure."""
        from swarmlens.report.patch_figures import paired  # Only figures need Matplotlib.

        rows = contrast.trajectories(self._patch.origin, self._played)
        return paired(rows, self._rows[0]) if rows else None

    def text(self, format: Format = "table") -> str:
        if format != "table":
            return Listing(self._rows, self._effects).text(format)
        tables, width = [self._head(), *self._tables().values()], shutil.get_terminal_size((200, 0)).columns
        return "\n\n".join(table.text(width).rstrip() for table in tables) + "\n"

    def _repr_html_(self) -> str:
        return for_notebook({"Patch": self._head(), **self._tables()})

    def _head(self) -> Table:
        lines = [f"Trial {self.trial} is {self.original} with: {self._rows[0]['edits']}", ""]
        if self.divergence:
            entry, *differing = self.divergence
            original, patched = (line or "(the game had ended)" for line in differing)
            lines += [
                f"The first answer that differs is #{entry}.",
                f"  original: {original}",
                f"  patched:  {patched}",
            ]
        else:
            lines.append("No answer differs from the original's.")
        return Table({}, {}, list(map(printable, lines)))

    def _tables(self) -> dict[str, Table]:
        tables = {"Trajectories": self._trajectories(), "Switches": self._switches(), "Effects": self._effects()}
        return {title: table for title, table in tables.items() if table.keys}

    def _trajectories(self) -> Table:
        rows = contrast.trajectories(self._patch.origin, self._played)
        stride = -(-len(rows) // _TIMES_SHOWN) or 1
        return plain([*rows[:-1:stride], *rows[-1:]], [])

    def _switches(self) -> Table:
        differing = (row for row in contrast.switches(self._patch.origin, self._played) if row["trial"] != "both")
        rows = list(islice(differing, _SWITCHES_SHOWN + 1)) if self.divergence else []
        which = f"The first {_SWITCHES_SHOWN} switches" if len(rows) > _SWITCHES_SHOWN else "The switches"
        note = (
            f"{which} of belief that only one of the trials has, each with the new message that named the new belief."
        )
        return plain(rows[:_SWITCHES_SHOWN], [note])

    def _effects(self) -> Table:
        rows, notes = [row for row in self._rows if row["headline"]], self._notes()
        means = ["unpatched_mean", "patched_mean"] if self._pairs else []
        shown = ["measure", "original", "patched", *means, *["effect"] * bool(self._pairs or self.changes_nothing)]
        if any(row["pairs"] < row["replicates"] for row in rows):
            shown.append("pairs")
            notes.append("pairs counts the replicates in which both arms have the measure; the effect is over those.")
        if self._failed_replies:
            shown.append("failed_replies")
            notes.append(ALLOWED_FOR if self._pairs else "Failed replies may also account for a difference.")
        return across(rows, shown, notes)

    def _notes(self) -> list[str]:
        notes = []
        if self.changes_nothing:
            notes.append("This patch changes nothing that any agent is shown, so its effect is exactly 0.")
        elif self._pairs:
            notes.append(
                f"The effect is the mean difference over {len(self._pairs):,} redraws of the patch's causal cone in "
                f"both arms{interval_note(self._patch)}"
            )
        else:
            notes.append("With no replicates, a difference between the two trials may be sampling noise.")
        if self._patch.base.game.is_program:
            notes.append(IN_A_PROGRAM)
            notes += [printable(f"WARNING: {problem}.") for problem in self.unapplied]
        if not self._patch.calls_models:
            return [*notes, "No model plays, so 0 calls were made, reused or added."]
        groups = {"the patched trial": self.calls} | ({"the replicates": self.replicate_calls} if self._pairs else {})
        for what, calls in groups.items():
            added = f"{calls.added:,} added because the game ran longer or needed lone probes"
            notes.append(f"Calls for {what}: {calls.made:,} made, {calls.reused:,} reused, {added}.")
        return notes

    def __repr__(self) -> str:
        return self.text().rstrip()
