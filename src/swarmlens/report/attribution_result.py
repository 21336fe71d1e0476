"""Which agent mattered, as rows, text and the social circuit."""

from typing import TYPE_CHECKING

from swarmlens.analysis.attribution import Suspects, leaders
from swarmlens.core.results.failures import ALLOWED_FOR
from swarmlens.core.results.samples import Row
from swarmlens.errors import InputError
from swarmlens.games.flag.lone import PROBES
from swarmlens.report.formats import to_frame
from swarmlens.report.listing import Format, Listing
from swarmlens.report.tables import Table, across
from swarmlens.report.templates import for_notebook
from swarmlens.text import printable

if TYPE_CHECKING:
    import polars as pl

    from swarmlens.plotting import Plot

_MOST_NAMED = 8
_SHOWN = ("agent", "crop", "lone_accuracy", "delta_p", "mean_arrival", "closeness", "score", "twin_score", "effect")


class Attribution:
    """One row for each agent. Printing it shows them."""

    def __init__(self, suspects: Suspects, rows: list[Row], interval_note: str) -> None:
        origin = suspects.origin
        about = {"trial": origin.stored.id, **{name: origin.design.columns[name] for name in ("model", "simulated")}}
        if outside := origin.design.columns.get("extrapolation"):
            about["extrapolation"] = rows[0].get("extrapolation") or outside
        self._suspects, self._rows = suspects, [row | about for row in rows]
        self._interval_note = interval_note
        self.trial: str = origin.stored.id
        self.top: int = max(rows, key=lambda row: row["score"])["agent"]
        """The agent with the highest score; of several, the first."""
        self.rank_correlation: float | None = rows[0].get("rank_correlation")
        """Spearman's, between score and effect. None without `verify`, or if either is the same for all."""
        self.regret: float | None = rows[0].get("regret")
        """The largest effect less that of the top-scoring agent."""

    @property
    def frame(self) -> "pl.DataFrame":
        return to_frame(self._rows)

    def plot(self, source: int | None = None) -> "Plot":
        """The social circuit, with the earliest paths from an agent: by default, the one with the highest score."""
        from swarmlens.report.patch_figures import social_circuit  # Only figures need Matplotlib.

        if source is not None and not 0 <= source < len(self._rows):
            raise InputError(f"the agents are numbered from 0 to {len(self._rows) - 1}, not {source}")
        return social_circuit(self._suspects, self._rows, self.top if source is None else source)

    def text(self, format: Format = "table") -> str:
        return Listing(self._rows, self._table).text(format)

    def _table(self) -> Table:
        if any(row.get("failed_replies") for row in self._rows):
            return across(self._rows, (*_SHOWN, "failed_replies"), [*self._notes(), ALLOWED_FOR])
        return across(self._rows, _SHOWN, self._notes())

    def _repr_html_(self) -> str:
        return for_notebook({f"Attribution of trial {self.trial}": self._table()})

    def _notes(self) -> list[str]:
        notes, record = [], self._suspects.record
        for at, accuracy in dict.fromkeys((r["informative_position"], r["informative_accuracy"]) for r in self._rows):
            what = "The informative crop" if accuracy == 1 else "No crop is informative, so the best is used. It"
            text = self._suspects.table.pool.crop(record.truth, at).text
            notes.append(
                f"{what} is at position {at}, {text}: right in {accuracy * PROBES:.0f} of {PROBES} lone probes."
            )
        if any(row["mean_arrival"] is None for row in self._rows):
            notes.append("An agent with no mean_arrival cannot reach every other.")
        if "twin_score" in (first := self._rows[0]):
            loses = f" Choosing by it loses {first['twin_regret']:.3f}." if "twin_regret" in first else ""
            notes.append(
                printable(
                    f"twin_score is SIMULATED: each patch's effect over {first['twin_draws']:,} redraws by the twin "
                    f"{first['twin']}, with a 95% interval that includes the uncertainty of its fit. "
                    f"{self._highest('twin_score')}{loses}"
                )
            )
        if self.regret is not None:
            correlation = "undefined" if self.rank_correlation is None else f"{self.rank_correlation:.2f}"
            tied = len(leaders(self._rows, "score")) > 1
            notes += [
                f"Each effect on final accuracy is over {first['replicates']:,} redraws in both arms"
                f"{self._interval_note} {self._highest('effect')}",
                f"{self._highest('score')} Choosing by it loses {self.regret:.3f}{' on average' * tied}, and the rank "
                f"correlation is {correlation}.",
            ]
        return notes

    def _highest(self, name: str) -> str:
        first, *others = agents = leaders(self._rows, name)
        if not others:
            return f"The highest {name} is agent {first}'s."
        if len(agents) == len(self._rows):
            return f"No agent stands out by {name}."
        named = f"agents {', '.join(map(str, agents[:-1]))} and {agents[-1]}"
        who = named if len(agents) <= _MOST_NAMED else f"{len(agents):,} agents"
        return f"For the highest {name}, {who} {'cannot be told apart' if f'{name}_low' in self._rows[0] else 'tie'}."

    def __repr__(self) -> str:
        return self.text().rstrip()
