"""What `explain` found, as rows and in plain words."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple
from urllib.parse import urlencode

from swarmlens import stats
from swarmlens.analysis.explain.explained import Explained, kept_explanations
from swarmlens.analysis.explain.path import Link
from swarmlens.core.results.failures import ALLOWED_FOR
from swarmlens.core.results.samples import Row
from swarmlens.programs.game import IN_A_PROGRAM
from swarmlens.report.formats import to_frame
from swarmlens.report.listing import Format, Listing
from swarmlens.report.marks import notices
from swarmlens.report.tables import Table, across, estimate
from swarmlens.runner.condition import Design
from swarmlens.runner.stored import StoredStudy
from swarmlens.text import printable

if TYPE_CHECKING:
    import polars as pl

PATHS = "A path shows who read whom, and the words that each entry shares with the cause. No replay has tested it."
_COLUMNS = (
    *("trial", "measure", "recorded", "cause", "removal", "entries", "agents", "steps", "text"),
    *("effect", "effect_low", "effect_high", "replicates", "unmeasured", "replays", "calls"),
    *("failed_replies", "edits"),
)
MOST_TOLD = 50
"""How many explanations a report tells in words."""
_MOST_LISTED = 8
_LIMITS = {
    "replays": "Run it again with a higher --max-replays to go on.",
    "calls": "Run it again with a higher --max-calls to go on.",
    "stopped": "The search was stopped; running it again goes on.",
    None: "",
}


class Account(NamedTuple):
    """One explanation in words, for the terminal and for the report."""

    explained: Explained
    headline: str
    sentences: list[str]
    link: str
    """The replay, opened on the cause, relative to the report's folder."""


class Explanation:
    """A row for each trial that was explained. Printing it gives the answer in words."""

    def __init__(self, found: Sequence[Explained], designs: Mapping[str, Design], where: str | None = None) -> None:
        self._found, self._where = found, where
        self.accounts = [_account(explained, designs[explained.trial]) for explained in found]
        self.rows: list[Row] = [_row(explained, designs[explained.trial]) for explained in found]
        self.cause: str = found[0].cause
        """Of the first trial: messages, agent, luck, none or unresolved."""
        self.entries: list[int] = found[0].entries
        self.agents: list[int] = found[0].agents

    @classmethod
    def kept_in(cls, study: StoredStudy) -> "Explanation | None":
        """Return all that a folder keeps, if it keeps any."""
        designs = {design.id: design for design in (*study.designs, *study.patches)}
        found = [one for one in kept_explanations(study) if one.trial.rpartition("-")[0] in designs]
        return cls(found, {one.trial: designs[one.trial.rpartition("-")[0]] for one in found}) if found else None

    @property
    def frame(self) -> "pl.DataFrame":
        return to_frame(self.rows)

    @property
    def recurring(self) -> "pl.DataFrame":
        """How many of the trials have each kind of cause, and have their cause in each agent and at each step."""
        return to_frame(self._recurring())

    def text(self, format: Format = "table") -> str:
        listing = Listing(self.rows, self.table)
        if format != "table":
            return listing.text(format)
        if self._where is None:
            return printable("\n".join(self._lines())) + "\n"
        return listing.text(format) + "\n" + Listing([], self.recurring_table).text(format)

    def table(self) -> Table:
        rows = [row | {name: _listed(row[name]) for name in ("entries", "agents", "steps")} for row in self.rows]
        shown = ("trial", "recorded", "cause", "removal", "entries", "agents", "steps", "effect", "replays", "calls")
        notes = ["An effect is that of the removal, with a 95% interval from replicates that the search had not seen."]
        if any(row["unmeasured"] for row in rows):
            notes.append("Replicates in which the measure has no value are left out. `--format csv` counts them.")
        if any(row["failed_replies"] for row in rows):
            notes.append(ALLOWED_FOR)
        return across(rows, shown, notes)

    def recurring_table(self) -> Table:
        note = f"Shares are of the {len(self._found):,} explained trials, with 95% intervals."
        return across(self._recurring(), ("what", "which", "trials", "share"), [note], keyed=2)

    def _recurring(self) -> list[Row]:
        named = [found for found in self._found if found.entries]
        tallies: dict[str, Counter[str]] = {
            "cause": Counter(found.cause for found in self._found),
            "agent": Counter(str(agent) for found in named for agent in found.agents),
            "step": Counter(str(step) for found in named if found.cause == "messages" for step in found.steps),
        }
        size = len(self._found)
        return [
            {"what": what, "which": which, "trials": trials, **stats.proportion(trials / size, size).columns("share")}
            for what, tally in tallies.items()
            for which, trials in tally.most_common()
        ]

    def _lines(self) -> Iterator[str]:
        yield from notices(self.rows)
        for explained, headline, sentences, _ in self.accounts:
            yield f"In trial {explained.trial}, {explained.measure} was {explained.recorded:g}. {headline}"
            yield from (f"    {line}" for line in explained.text.splitlines())
            yield from sentences
            for path in (path for path in explained.paths if path[1:]):
                yield f"\nThe path from #{path[0].entry}:"
                yield from map(_path_line, path[1:])
            if any(path[1:] for path in explained.paths):
                yield f"\n{PATHS}"
            if explained.edits and len(explained.entries) <= _MOST_LISTED and explained.cause == "messages":
                verb = "drop" if explained.removal == "drop" else "resample"
                by_message = "; ".join(f"{verb} message={entry}" for entry in explained.entries)
                edits = explained.edits if explained.is_one_turn else by_message
                yield f'To watch one such replay, give `swarmlens patch` the option --edit "{edits}".'

    def __repr__(self) -> str:
        return self.text().rstrip()


def explanations_listing(study: StoredStudy) -> Listing:
    kept = Explanation.kept_in(study)
    return (
        Listing(kept.rows, kept.table) if kept else Listing([], lambda: Table({}, {}, ["No trial is explained yet."]))
    )


def _row(explained: Explained, design: Design) -> Row:
    fields = explained.model_dump()
    path = list(dict.fromkeys(link.entry for path in explained.paths for link in path))
    marks = {name: design.columns[name] for name in ("model", "simulated", "extrapolation") if name in design.columns}
    return {name: fields[name] for name in _COLUMNS} | {"path": path} | marks


def _path_line(link: Link) -> str:
    words = " ".join(link.words.split()) or "(it does not repeat the words)"
    return f"    #{link.entry}, step {link.step}, {link.speaker}: {words}"


def _listed(items: Sequence[object], mark: str = "") -> str:
    shown = ", ".join(f"{mark}{item}" for item in items[:_MOST_LISTED])
    return f"{shown} and {len(items) - _MOST_LISTED:,} more" if items[_MOST_LISTED:] else shown


def _account(found: Explained, design: Design) -> Account:
    sentences = [_effect_sentence(found)]
    if found.is_one_turn:
        sentences.append("A turn with tool calls is asked for as a whole, so any one of these entries may be to blame.")
    elif found.cause == "messages" and found.entries[1:]:
        sentences.append("They must go together: the search found no smaller set whose removal is enough.")
    if found.removal == "redraw" and found.cause == "messages":
        sentences.append("Hiding it from its readers does not seem to be enough, so it may have acted in another way.")
    if found.unmeasured:
        sentences.append(f"{found.unmeasured:,} of those have no value of {found.measure}, and are left out.")
    if found.failed_replies:
        sentences.append(f"{found.failed_replies:,} replies failed in those replays, and the interval allows for them.")
    if design.game.is_program and found.cause != "unresolved":
        sentences.append(IN_A_PROGRAM)
    calls = f" and {found.calls:,} calls" if found.calls else ""
    sentences.append(f"This took {found.replays:,} replays{calls} in all.")
    opening: Row = {"trial": found.trial}
    if found.entries:
        marked = dict.fromkeys([*found.entries, *(link.entry for path in found.paths for link in path)])
        opening |= {"message": found.entries[0], "marked": ",".join(map(str, marked))}
        opening["cause"] = ",".join(":".join(map(str, place)) for place in found.places)
    return Account(found, _headline(found), sentences, f"replay.html#{urlencode(opening, safe=',:')}")


def _headline(found: Explained) -> str:
    who, entries = _listed(found.speakers), _listed(found.entries, "#")
    match found.cause:
        case "messages" if found.is_one_turn:
            return f"The cause is the turn of {who} at step {_listed(found.steps)}, whose entries are {entries}."
        case "messages" if found.entries[1:]:
            return f"The cause is the messages {entries}, from {who}."
        case "messages":
            return f"The cause is message {entries}, from {who} at step {_listed(found.steps)}."
        case "agent":
            return f"The cause is {who}, whose messages are {entries}."
        case "luck":
            return "That was luck: no message was found to cause it."
        case "none":
            return "No message or agent was found to cause that."
    return "Its cause is unresolved."


def _effect_sentence(found: Explained) -> str:
    if found.cause == "unresolved":
        return f"No explanation was confirmed within the budget. {_LIMITS[found.limit]}"
    effect = f"changes {found.measure} by {estimate(found.model_dump(), 'effect')}"
    if found.cause == "luck":
        basis = f"a 95% interval from {found.replicates:,} fresh replays"
        return f"Redrawing the answers from step {_listed(found.steps)} on, with nothing removed, {effect}, {basis}."
    basis = f"a 95% interval from {found.replicates:,} fresh pairs of replays"
    if found.cause == "none":
        everything = "dropping every message" if found.removal == "drop" else "redrawing the answers"
        return f"Even {everything} {effect}, {basis}. That rules out a larger effect, and not a smaller one."
    them = "them" if found.entries[1:] and not found.is_one_turn else "it"
    ways = {
        "drop": f"Dropping {them}",
        "redraw": f"Redrawing {them}",
        "trusted": f"Handing {them} to the trusted model",
    }
    return f"{ways[found.removal or 'drop']} {effect}, {basis}."
