"""A claim's genealogy as sentences, a table, a figure and an address in the replay."""

from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import urlencode

from swarmlens.analysis.genealogy import Spread
from swarmlens.core.results.samples import Row
from swarmlens.report.listing import Format, Listing
from swarmlens.report.marks import figure_notice, notices
from swarmlens.report.tables import Table, cell, shortened
from swarmlens.text import how_many, printable, quote

if TYPE_CHECKING:
    import polars as pl
    from matplotlib.figure import Figure

MOST_PRINTED = 200
_MOST_NAMED = 8
_SHARES = {"share_shown": "were shown it", "share_said": "have said it", "share_asserting": "still assert it"}
_DONE = {
    "shown": "Shown it",
    "repeated": "Then repeated it",
    "independent": "Said it without having been shown it",
    "said": "Said it after reading a message whose grade failed",
    "doubted": "Doubted it",
    "refuted": "Refuted it",
}


class Genealogy:
    """How one claim spread in one trial. Printing it shows the answer."""

    def __init__(self, spread: Spread, claim: str, trial: str, columns: Row, grader: str | None) -> None:
        marks: Row = {name: columns[name] for name in ("model", "simulated", "extrapolation") if name in columns}
        rows = [{"trial": trial, **row, "graded_by": grader, **marks} for row in spread.rows]
        self._spread, self._claim, self._marks, self._grader = spread, claim, marks, grader
        self._trial, self._listing = trial, Listing(rows, self._table)
        self.replay: str | None = None
        """The address of the replay that shows the spread, if the report was written."""

    def link_to(self, report: Path) -> None:
        """Set `replay`, given the report's first page. The address holds the events, so no file needs to."""
        rows, entries = self._spread.rows, defaultdict[str, list[str]](list)
        for row in rows[:MOST_PRINTED]:
            entries[row["event"]].append(str(row["entry"]))
        address = {"trial": self._trial, "claim": self._claim} | {name: ",".join(at) for name, at in entries.items()}
        if self._grader:
            address["grader"] = self._grader
        if len(rows) > MOST_PRINTED:
            address["more"] = str(len(rows) - MOST_PRINTED)
        self.replay = f"{report.resolve().with_name('replay.html').as_uri()}#{urlencode(address, safe=',')}"

    @property
    def events(self) -> "pl.DataFrame":
        """A row for each agent's first sight of the claim and for each change in its stance, with the shares so far."""
        return self._listing.frame()

    def text(self, format: Format = "table") -> str:
        """Return what the command line prints."""
        text = self._listing.text(format)
        return printable("\n".join(self._sentences())) + f"\n\n{text}" if format == "table" else text

    def figure(self) -> "Figure":
        """Draw the shares of agents over time."""
        from swarmlens import plotting  # Only figures need Matplotlib.

        figure, (panel,) = plotting.panels(1)
        rows, end = self._spread.rows, max(self._spread.entries - 1, 1)
        for name, label in _SHARES.items():
            if self._grader or name != "share_asserting":
                shares = [0, *(row[name] for row in rows)]
                panel.step([0, *(row["entry"] for row in rows), end], [*shares, shares[-1]], where="post", label=label)
        panel.set(xlabel="Entry", ylabel="Share of agents", ylim=(-0.03, 1.03))
        panel.set_title(plotting.literal(shortened(self._claim, 50)))
        plotting.legend(figure, panel)
        plotting.widen(figure)
        if notice := figure_notice([self._marks]):
            plotting.mark(figure, notice)
        return figure

    def __repr__(self) -> str:
        return self.text().rstrip()

    def _sentences(self) -> Iterator[str]:
        spread = self._spread
        group = how_many(spread.agents, "agent")
        entries = how_many(spread.entries, "entry")
        yield f"The claim {quote(self._claim)}, among {group} and {entries}:"
        agents: defaultdict[str, dict[str, None]] = defaultdict(dict)
        for row in spread.rows:
            agents[row["event"]][_named(row["agent"])] = None
            if row["event"] == "first":
                earlier = f", after being shown it in a {row['via']}" if row["via"] else ""
                yield f"First said by {_named(row['agent'])} in entry #{row['entry']}{earlier}."
        if not agents.keys() & {"first", "repeated", "independent", "said"}:
            yield "No agent was found to say it."
        elif "first" not in agents:
            yield "Who said it first is not known, since the grade of an earlier message failed."
        for event, words in _DONE.items():
            if names := list(agents.get(event, ())):
                more = f" and {len(names) - _MOST_NAMED:,} more" if len(names) > _MOST_NAMED else ""
                yield f"{words}: {len(names):,} ({', '.join(names[:_MOST_NAMED])}{more})."

    def _table(self) -> Table:
        rows = self._spread.rows[:MOST_PRINTED]
        keys = {name: [cell(row[name]) for row in rows] for name in ("entry", "agent", "event")}
        values = {"step": [cell(row["step"]) for row in rows], "from": list(map(_source, rows))}
        values |= {name: [f"{row[name]:.2f}" for row in rows] for name in _SHARES if rows and name in rows[0]}
        values["text"] = [shortened(row["text"], 60) for row in rows]
        return Table(keys, values, list(self._notes())) if rows else Table({}, {}, list(self._notes()))

    def _notes(self) -> Iterator[str]:
        rows = self._spread.rows
        yield from notices([self._marks])
        if len(rows) > MOST_PRINTED:
            yield f"These are the first {MOST_PRINTED} of {len(rows):,} rows. --format csv and --format json hold all."
        if self._grader:
            yield printable(f"Stances are model-labelled, by {self._grader}.")
        else:
            yield "Only the claim's own words are matched, so a paraphrase is missed and a denial can count."
        if failed := sum(row["event"] == "ungraded" for row in rows):
            yield f"{failed:,} messages have no grade and count neither way, so the shares may be too low."
        if any(row["basis"] == "possible" for row in rows):
            yield "Where the log has no prompt, an agent only possibly saw what was sent to it or to all."
        yield "That an agent was shown a claim before saying it does not prove that it said it for that reason."


def _named(agent: object) -> str:
    return agent if isinstance(agent, str) else f"agent {agent}"


def _source(row: Row) -> str:
    if row["source_entry"] is None:
        return f"a {row['via']}" if row["via"] else ""
    doubt = "" if row["basis"] == "declared" else f" ({row['basis']})"
    return cell(f"#{row['source_entry']} {_named(row['source_agent'])}{doubt}")
