"""A forecast as rows and as text."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

from swarmlens.core.results.samples import Row
from swarmlens.models.service import STANDARD
from swarmlens.report.listing import Format, Listing
from swarmlens.report.tables import Table, tabulate
from swarmlens.report.transcript import prompt_lines
from swarmlens.runner.condition import Design
from swarmlens.runner.forecast import TOOL_ROUNDS_GUESSED, Forecast
from swarmlens.text import dollars, printable

if TYPE_CHECKING:
    import polars as pl

_SUMMED = ("trials", "calls", "reused_calls", "expected_calls", "expected_dollars", "worst_dollars")


class Estimate:
    """What running a study would send and cost, less what is stored. It prints as a table and an example prompt."""

    def __init__(self, forecast: Forecast) -> None:
        self._forecast = forecast
        plan = forecast.plan
        listed = plan.conditions[:1] if forecast.parts else plan.conditions
        designs = {c.id: Design(c.id, c.game, c.design({})) for c in listed}
        rows: dict[tuple[str, str], Row] = {}
        for seed in forecast.demands:
            for cost in forecast.costs(seed):
                model, demand = cost.service.model, cost.demand
                part = forecast.parts.get(cost.condition.id)
                about = {"part": part, **designs[listed[0].id].columns} if part else designs[cost.condition.id].columns
                start = {**about, "calls_to": model.name, **dict.fromkeys(_SUMMED, 0)}
                row = rows.setdefault((part or cost.condition.id, model.variant), start)
                added = (1, demand.calls, demand.reused, cost.expected_calls, cost.expected, cost.worst)
                for name, value in zip(_SUMMED, added, strict=True):
                    row[name] = _total([row[name], value])
        self._rows = [row | {"expected_calls": round(row["expected_calls"])} for row in rows.values()]
        self._designs = list(designs.values())
        self.calls: int = sum(row["calls"] for row in self._rows)
        """New calls if no game stops early and no reply needs correcting."""
        self.expected = _total(row["expected_dollars"] for row in self._rows)
        """Dollars, or None if any price is unknown."""
        self.worst = _total(row["worst_dollars"] for row in self._rows)
        self.seeds_that_fit = None if plan.cap is None else forecast.seeds_that_fit(plan.cap)

    @property
    def frame(self) -> "pl.DataFrame":
        """One row for each condition and model."""
        return Listing(self._rows, self._table).frame()

    def text(self, format: Format = "table", example: bool = True) -> str:
        text, request = Listing(self._rows, self._table).text(format), self._forecast.example
        if format == "table" and example and request:
            lines = prompt_lines(request)
            text += printable("\nAn example prompt, with placeholder answers in it:\n" + "\n".join(lines)) + "\n"
        return text

    def __repr__(self) -> str:
        return self.text().rstrip()

    def headline(self) -> str:
        """Say how many calls are expected, and what those will cost."""
        calls = f"{self.calls:,} new calls"
        if (likely := sum(row["expected_calls"] for row in self._rows)) != self.calls:
            calls = f"about {likely:,} new calls ({self.calls:,} with no tool use, retries or early stops)"
        if self.expected is None:
            return f"{calls}, at a price that is not known; give it with --price IN,OUT"
        return f"{calls}: {dollars(self.expected)} expected, and {dollars(self.worst)} at worst"

    def _table(self) -> Table:
        forecast, plan = self._forecast, self._forecast.plan
        notes = [f"In all, {self.headline()}.", *forecast.remarks]
        for service in plan.services.values():
            name, calls = service.model.name, service.metered.calls
            if service.paid and (listed := service.price_in(service.tier)):
                rates = listed.base
                price = f"{dollars(rates.input)} in and {dollars(rates.output)} out per million tokens"
                tier = "" if service.tier == STANDARD else f", in the {service.tier} tier"
                basis = (
                    f"measured on {calls:,} calls"
                    if calls
                    else "a guess that leaves out reasoning; --pilot K measures them"
                )
                notes.append(printable(f"{name}: {price}{tier}. Token counts are {basis}."))
        if forecast.example and forecast.example.tools:
            notes.append(
                f"A dry run calls no tools. Until --pilot K has measured them, each question with tools is expected to "
                f"take {TOOL_ROUNDS_GUESSED} more calls. The worst case allows for every round."
            )
        if forecast.spent:
            unsure = f", of which {dollars(forecast.unmetered)} is the worst case of open batches and unsettled calls"
            notes.append(f"The folder has spent {dollars(forecast.spent)}{unsure * bool(forecast.unmetered)}.")
        if resent := sum(demand.resent for demands in forecast.demands.values() for demand in demands.values()):
            notes.append(
                f"{resent:,} of the new calls are owed by open batches. --resubmit pays for them again only if their "
                "batch cannot be collected, which an estimate cannot tell."
            )
        if plan.cap is not None and plan.batched and (waves := forecast.waves_to_fit(plan.cap)) > 1:
            notes.append(
                f"This cap forces about {waves:,} waves or more, each of up to a day, since a wave holds only the "
                "calls whose worst cases fit. A higher cap or a lower max_tokens means fewer."
            )
        if plan.cap is not None and not forecast.parts:
            notes.append(f"{self.seeds_that_fit:,} of {len(plan.seeds):,} seeds fit the cap of {dollars(plan.cap)}.")
        if not self._rows:
            return Table({}, {}, ["Nothing is left to ask of a model."])
        shown = [*["part"] * bool(forecast.parts), "calls_to", *_SUMMED]
        return tabulate(self._rows, self._designs, shown, dict.fromkeys(notes))


def _total(amounts: Iterable[float | None]) -> float | None:
    listed = list(amounts)
    return None if None in listed else sum(amount or 0 for amount in listed)
