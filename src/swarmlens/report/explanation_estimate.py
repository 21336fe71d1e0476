"""What a search for a cause is likely to take. Which replays it plays depends on how they come out."""

import math
from collections.abc import Sequence
from functools import cache, partial
from typing import TYPE_CHECKING

from swarmlens.core.results.samples import Row
from swarmlens.report.listing import Format, Listing
from swarmlens.report.tables import Table, across
from swarmlens.runner.recorded import RecordedTrial
from swarmlens.runner.trial_costs import trial_costs
from swarmlens.text import dollars, how_many

if TYPE_CHECKING:
    import polars as pl

# Both are rounded from benchmarks/explain.py.
_USUAL_REPLAYS = 80
_SHARE_REDRAWN = 0.7


class ExplanationEstimate:
    """A row for each trial. A replay is taken to cost no more than the trial itself did."""

    def __init__(self, searches: Sequence[tuple[RecordedTrial, int]], max_calls: int | None, has_trusted: bool) -> None:
        costs_of = cache(partial(trial_costs, searches[0][0].folder))
        self._rows: list[Row] = []
        self._has_trusted, self._max_calls = has_trusted, max_calls
        calls_left = {"expected": math.inf, "worst": math.inf}
        if max_calls is not None:
            calls_left = dict.fromkeys(calls_left, max_calls)
        for origin, max_replays in searches:
            calls, _, spent = costs_of(origin.design.id).get(origin.stored.seed, (0, 0, 0))
            row: Row = {"trial": origin.stored.id, "max_replays": max_replays}
            for case, replays in (
                ("expected", _SHARE_REDRAWN * min(_USUAL_REPLAYS, max_replays)),
                ("worst", max_replays),
            ):
                needed = round(min(replays * calls, calls_left[case]))
                calls_left[case] -= needed
                row["calls" if case == "worst" else "expected_calls"] = needed
                row[f"{case}_dollars"] = None if math.isnan(spent) else needed * spent / max(calls, 1)
            self._rows.append(row)
        self.replays: int = sum(row["max_replays"] for row in self._rows)
        """The most that can be played."""
        self.calls: int = sum(row["calls"] for row in self._rows)
        """The calls of so many replays, if each is as long as its trial."""
        self.expected = self._total("expected_dollars")
        """Dollars at the prices that the trials were played at, or None if any is unknown."""
        self.worst = self._total("worst_dollars")

    def _total(self, name: str) -> float | None:
        amounts = [row[name] for row in self._rows]
        return None if None in amounts else float(sum(amounts))

    @property
    def frame(self) -> "pl.DataFrame":
        return Listing(self._rows, self._table).frame()

    def text(self, format: Format = "table") -> str:
        return Listing(self._rows, self._table).text(format)

    def sentence(self) -> str:
        trials = how_many(len(self._rows), "trial")
        sentence = f"Explaining {trials} takes at most {self.replays:,} replays"
        if not (self.calls or self._has_trusted or self._max_calls == 0):
            return f"{sentence}, and no call."
        expected = sum(row["expected_calls"] for row in self._rows)
        sentence += f": about {expected:,} calls are expected, and about {self.calls:,} at most."
        if self.worst:
            sentence += f" At the recorded prices that is {dollars(self.expected)}, or {dollars(self.worst)} at most."
        if self._has_trusted:
            sentence += " The trusted model's calls are counted as if they were the agents' own."
        return f"{sentence} Replays that the folder already holds are free."

    def _table(self) -> Table:
        return across(self._rows, None, [self.sentence()])

    def __repr__(self) -> str:
        return self.text().rstrip()
