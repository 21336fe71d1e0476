"""A study as its folder holds it: rows of trials, the summary, and the way to each record."""

import json
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache, cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from swarmlens import stats
from swarmlens.circuits.edits import Commit
from swarmlens.core.generic_edits import Silence
from swarmlens.core.model_agent import FAILURES, TALLIES
from swarmlens.core.results.damage import FAILED_AT
from swarmlens.core.results.label_tables import label_tables, labels_in
from swarmlens.core.results.question_sets import QuestionSet
from swarmlens.core.results.refits import REFITTED, Part, table_with_fit, widened, with_fit
from swarmlens.core.results.samples import Measure, Row, Sample
from swarmlens.errors import InputError
from swarmlens.models.served import other_models, substitution_warning
from swarmlens.programs.logs.game import GAME as LOG_GAME
from swarmlens.programs.logs.game import TRIAL_NAME
from swarmlens.programs.warnings import warnings_about
from swarmlens.runner import differences
from swarmlens.runner.condition import PATCH, AnyGame, Condition, Design
from swarmlens.runner.decisions import SearchRecord, StoppingRule
from swarmlens.runner.defence_tables import with_defence_tables
from swarmlens.runner.playing import refit_records
from swarmlens.runner.trial_list import MeasuresBySeed, TrialList
from swarmlens.store.bills import Bills
from swarmlens.store.database import Database, reading
from swarmlens.store.journal import Journal
from swarmlens.store.labels import Label, Labels
from swarmlens.store.ledger import Entry, Ledger, StoredTrial
from swarmlens.store.rejected import Rejections
from swarmlens.text import dollars, printable, quote

GameOf = Callable[[str, list[dict[str, Any]]], AnyGame]
"""A folder's game, from its name and the stored designs."""
QUESTIONS = "questions"
"""The purpose under which a folder keeps a user's questions."""
_SOME_FAILED = re.compile(f'"({"|".join(FAILURES)})": ?[1-9]')
MIXED = (
    "Where a twin plays beside a real model, results have no interval: only more paid games could show the "
    "uncertainty of the twin's fit."
)


class StoredStudy:
    def __init__(self, folder: Path, game_of: GameOf) -> None:
        self.folder = folder
        with reading(folder) as database:
            ledger = Ledger(database)
            self.heading = ledger.heading()
            self.endpoints = Journal(database).endpoints()
            designs = ledger.designs()
            self.question_sets = {
                id: QuestionSet.model_validate_json(kept["aside"][QUESTIONS])
                for id, kept in ledger.designs(QUESTIONS).items()
            }
            game = game_of(self.heading.game, list(designs.values())).with_stored_measures(ledger)
            game = with_defence_tables(game, folder, list(designs.values()))
            self.game = _with_label_tables(game, list(self.question_sets.values()))
            self.designs = [
                _with_twin_answers(database, Design(id, self.game, stored)) for id, stored in designs.items()
            ]
            self.patches = [Design(id, self.game, stored) for id, stored in ledger.designs(PATCH).items()]
            """Those of patched trials, and of their replicates."""
            self.searches = SearchRecord.stored_in(ledger)
            # A condition whose model could never be reached is forgotten, and its rule with it.
            self.stopping_rules = [rule for rule in StoppingRule.stored_in(ledger) if rule.conditions <= designs.keys()]

    @cached_property
    def trials(self) -> dict[str, TrialList]:
        """Each condition's trials, in order of seed."""
        with reading(self.folder) as database:
            return {design.id: TrialList(design.id, current_entries(database, design)) for design in self.designs}

    @property
    def missing_parts(self) -> list[str]:
        """Name the parts of a user's game, such as its figures, that cannot be had since its code was not given."""
        if self.game.has_code:
            return []
        declared = (design.stored.get("declared", {}) for design in self.designs)
        return list(dict.fromkeys(part for each in declared for part in each.get("parts", ())))

    def condition(self, design: Design) -> Condition:
        with reading(self.folder) as database:
            return design.restore(database)

    def counted(self, design: Design) -> TrialList:
        return self.trials[design.id].counted()

    @cached_property
    def swept(self) -> dict[str, Row]:
        return differences.swept(self.designs)

    def watched(self, one: str, other: str) -> list[str]:
        """Name the measures in which a stopping rule has watched the difference between two conditions."""
        return [rule.measure for rule in self.stopping_rules if {(one, other), (other, one)} & {*rule.pairs}]

    def trial_rows(self) -> Iterator[Row]:
        for design in self.designs:
            for trial in self.trials[design.id]:
                state = {"status": trial.status, "counted": trial.counted, **self._answered_by(design)}
                row = {"trial": trial.id, "seed": trial.seed, **state, **design.columns, **trial.measures}
                row.pop(REFITTED, None)
                yield row

    def patch_rows(self) -> Iterator[Row]:
        """One row for each patched trial, with the trial that it is a patch of."""
        with reading(self.folder) as database:
            for design in self.patches:
                purpose = design.stored["aside"]
                for trial in () if "replicate" in purpose else current_trials(database, design):
                    row = {
                        "trial": trial.id,
                        "original": f"{purpose['parent']}-{trial.seed}",
                        "edits": purpose["edits"],
                    }
                    yield row | {"seed": trial.seed, "status": trial.status, **design.columns, **trial.measures}

    @cached_property
    def summary_rows(self) -> list[Row]:
        """One row for each condition that has counted trials."""
        return [self._summary(design) for design in self.designs if self.counted(design)]

    def _summary(self, design: Design) -> Row:
        trials = self.counted(design)
        counts = {"trials": len(trials), "left_out": len(self.trials[design.id]) - len(trials)}
        return {**design.columns, **self._answered_by(design), **counts, **self.means(design, trials)}

    def means(self, design: Design, trials: TrialList) -> Row:
        """Return each measure's mean and interval over some of a condition's trials, and the tallies of replies."""
        measures = self.game.measures
        spans = {measure.name: span(measure, design) for measure in measures}

        def means(trials: TrialList) -> Row:
            row, columns = Row(), trials.columns([*spans, *TALLIES])
            for measure in measures:
                values = columns[measure.name][~np.isnan(columns[measure.name])].tolist()
                row |= stats.columns(measure.name, measure.interval(values, *spans[measure.name]) if values else None)
            tallies = {name: int(columns[name].sum()) for name in TALLIES}
            return row | tallies | measured_in({name: columns[name] for name in spans})

        row = means(trials)
        if has_fit(design, trials):
            (row,) = widened([row], lambda part: [means(trials.part(part))], design.twin_answers, spans)
        return row

    @cached_property
    def _other_models(self) -> dict[str, list[str]]:
        """Return the models that answered in place of each one that was asked, graders included."""
        with reading(self.folder) as database:
            routes = Ledger(database).routes()
            found = {name: other_models(route, Bills(database).servers(name)) for name, route in routes.items()}
        return {name: others for name, others in found.items() if others}

    def _answered_by(self, design: Design) -> Row:
        """Return the column that keeps another model's results from passing under this one's name, if any did."""
        if not self._other_models:
            return {}
        others = (other for model in design.team.values() for other in self._other_models.get(model["name"], ()))
        return {"answered_by": "; ".join(dict.fromkeys(others)) or None}

    @cached_property
    def spending(self) -> list[Row]:
        """Tokens and dollars by model, and who answered."""
        with reading(self.folder) as database:
            bills = Bills(database)
            return [row | {"served_by": "; ".join(bills.servers(row["model"]))} for row in bills.by_model()]

    def fit_notes(self) -> list[str]:
        return [MIXED] * any(map(_mixed, self.designs))

    def warnings(self) -> list[str]:
        """What a reader of the results must know about the calls behind them."""
        notes = self.fit_notes()
        if self.game.is_program:
            notes += warnings_about(self._samples)
        notes += [substitution_warning(name, others) for name, others in self._other_models.items()]
        with reading(self.folder) as database:
            for first in Rejections(database).by_model():
                notes.append(
                    f"WARNING: {first.model} rejected {first.calls:,} of its requests, which count as refused. The "
                    f"first was seed {first.seed}, agent {first.agent}, {first.kind} {first.step}: {first.cause}"
                )
        for row in self.spending:
            if "; " in row["served_by"]:
                notes.append(f"WARNING: {row['model']} was answered by several deployments: {row['served_by']}.")
            if row["in_open_batches"]:
                notes.append(
                    f"WARNING: batches still owe {row['in_open_batches']:,} replies from {row['model']}, which count "
                    "at their worst case until a run with that model collects them."
                )
            if row["short_prompts"]:
                notes.append(
                    f"WARNING: {row['model']} reported far fewer input tokens than {row['short_prompts']:,} of its "
                    "prompts should take, so the server may be shortening them."
                )
        return list(map(printable, notes))

    def notes(self) -> list[str]:
        """The warnings, and what the folder has spent."""
        if not (spent := sum(row["dollars"] or 0 for row in self.spending)):
            return self.warnings()
        unsure = sum(row["unmetered_dollars"] or 0 for row in self.spending)
        part = f", of which {dollars(unsure)} is the worst case of calls whose usage is unknown" if unsure else ""
        unpriced = "".join(f"; {row['model']} has no price" for row in self.spending if row["dollars"] is None)
        return [*self.warnings(), printable(f"Spent: {dollars(spent)}{part}{unpriced}.")]

    def samples(self) -> list[Sample[Any, Any]]:
        return list(self._samples)

    @cached_property
    def _samples(self) -> list[Sample[Any, Any]]:
        designs = {design.id: design for design in self.designs}
        return [self._sample(designs[row["condition"]], row) for row in self.summary_rows]

    def _sample(self, design: Design, summary: Row) -> Sample[Any, Any]:
        condition, trials, rubric = self.condition(design), self.counted(design), self.game.rubric
        sample: Sample[Any, Any] = Sample(
            settings=condition.settings,
            swept=self.swept[design.id],
            summary=summary,
            records=partial(self.records, trials),
            trials=MeasuresBySeed(trials),
            labels=partial(labels_in, rubric.channels if rubric else (), partial(self._labels, design)),
            all_labels=partial(self._labels, design),
            period=partial(self._period, design),
            watched=partial(self.watched, design.id),
        )

        def part(part: Part) -> Sample[Any, Any] | None:
            played = trials.part(part)
            records = partial(refit_records, condition, played.seeds.tolist(), part.refit)
            return replace(sample, records=records, trials=MeasuresBySeed(played), _known={}) if played else None

        if not has_fit(design, trials):
            return sample
        return replace(sample, part=cache(part), twin_answers=design.twin_answers)

    def _labels(self, design: Design) -> Iterator[Label]:
        with reading(self.folder) as database:
            yield from Labels(database).of(design.id)

    def _period(self, design: Design) -> tuple[float, float] | None:
        with reading(self.folder) as database:
            return Journal(database).period(design.id)

    def records(self, trials: Sequence[StoredTrial]) -> Iterator[tuple[int, Any]]:
        with reading(self.folder) as database:
            ledger = Ledger(database)
            for trial in trials:
                yield trial.seed, self.game.record.model_validate_json(ledger.record(trial.number))

    def table_rows(self, name: str) -> Iterator[Row]:
        table = self.game.tables[name]
        columns = {design.id: design.columns for design in self.designs}
        for sample in self.samples():
            for row in table_with_fit(table, sample):
                yield {**columns[sample.summary["condition"]], "trials": sample.summary["trials"], **row}

    def overview_rows(self, name: str) -> list[Row]:
        return list(with_fit(self.game.overviews[name].rows, self._samples)) if self._samples else []

    @property
    def is_log(self) -> bool:
        """Whether the folder holds imported logs, which were not played here."""
        return self.game.name == LOG_GAME.name

    def _named_in_log(self, name: str) -> tuple[Design, StoredTrial] | None:
        """Return the trial that the logs call by this name, if only one is."""
        trials = ((design, trial) for design in self.designs for trial in self.trials[design.id])
        named = [(design, trial) for design, trial in trials if trial.measures.get(TRIAL_NAME) == name]
        return named[0] if len(named) == 1 else None

    def find(self, trial_id: str) -> tuple[Design, StoredTrial]:
        """A trial by its id, CONDITION-SEED. Any start of the condition that is unique will do."""
        if self.is_log and (named := self._named_in_log(trial_id.strip())):
            return named
        start, _, seed = trial_id.strip().lower().rpartition("-")
        own, patches = ([d for d in among if d.id.startswith(start)] for among in (self.designs, self.patches))
        designs = own or patches
        if len(designs) == 1 and seed.isdecimal() and len(seed) <= 15:
            with reading(self.folder) as database:
                for trial in current_trials(database, designs[0], int(seed)):
                    return designs[0], trial
        example = "".join(f", such as {self.trials[design.id][0].id}" for design in (own or self.designs)[:1])
        raise InputError(
            f"no single trial is {quote(trial_id)}; `swarmlens results DIR --trials` lists their ids{example}"
        )


def current_entries(database: Database, design: Design, seed: int | None = None) -> Iterator[Entry]:
    """Yield a condition's trials, or one seed's. One that lacks a measure is older than it, and is measured afresh."""
    ledger, game, settings = Ledger(database), design.game, None
    declared = [f"{json.dumps(measure.name)}:" for measure in game.measures]
    is_corrected = _silences(game, design.settings) or commits(game, design.settings)
    for number, found, counted, status, measures in ledger.entries(design.id, seed):
        if measures and (
            is_corrected or _lacks_places(game, measures) or not all(map(measures.__contains__, declared))
        ):
            settings = settings or design.restore(database).settings
            fresh = game.measure(settings, game.record.model_validate_json(ledger.record(number)))
            # A release that adds a measure may also correct one, so only the tallies and refits are kept.
            kept = {name: value for name, value in json.loads(measures).items() if name not in fresh}
            measures = json.dumps(fresh | kept)
        yield number, found, counted, status, measures


def _lacks_places(game: AnyGame, measures: str) -> bool:
    """Say whether a trial of a user's game had failed replies, and was stored without their places."""
    return game.keeps_trace and f'"{FAILED_AT}":' not in measures and bool(_SOME_FAILED.search(measures))


def current_trials(database: Database, design: Design, seed: int | None = None) -> Iterator[StoredTrial]:
    """Yield the same as `current_entries`, with the measures read."""
    for number, found, counted, status, measures in current_entries(database, design, seed):
        yield StoredTrial(number, design.id, found, status, bool(counted), json.loads(measures or "{}"))


def superseded(game: AnyGame, row: Row) -> set[str]:
    """Name the columns of an earlier release's trial or summary that today's release is not expected to reproduce."""
    if _silences(game, row):
        return set(stats.columns("invalid_rate", None))
    if all(measure.name in row for measure in game.measures):
        return set()
    corrected = (measure.name for measure in game.measures if measure.corrected)
    return {REFITTED, *(column for name in corrected for column in stats.columns(name, None))}


def _with_label_tables(game: AnyGame, question_sets: Sequence[QuestionSet]) -> AnyGame:
    if not question_sets:
        return game
    tables, overviews = label_tables(question_sets, game.rubric)
    return replace(game, tables={**game.tables, **tables}, overviews={**game.overviews, **overviews})


def _with_twin_answers(database: Database, design: Design) -> Design:
    if "twins" not in design.stored["files"]:
        return design
    return replace(design, twin_answers=design.restore(database).twin_answers)


def _silences(game: AnyGame, settings: Row) -> bool:
    """Say whether a user's game may have a silenced agent, which 0.2.0 stored in `invalid_rate` as if it had failed."""
    return game.keeps_trace and Silence.verb in (settings.get("patch") or "")


def commits(game: AnyGame, settings: Row) -> bool:
    """Say whether a patch may commit an agent, whose answers 0.2.0 counted in the outcome."""
    return Commit in game.settings.edit_kinds and f"{Commit.verb} agent=" in (settings.get("patch") or "")


def has_fit(design: Design, trials: TrialList) -> bool:
    """Whether intervals over these complete trials must allow for the uncertainty of a twin's fit."""
    return _mixed(design) or (bool(trials) and REFITTED in trials.measures(0))


def _mixed(design: Design) -> bool:
    return {"twin", "route"} <= set().union(*design.team.values())


def span(measure: Measure, design: Design) -> tuple[float, float]:
    """The least and greatest values that a measure can take in a condition."""
    return measure.lowest, design.columns[measure.highest] if isinstance(measure.highest, str) else measure.highest


def measured_in(columns: Mapping[str, NDArray[np.float64]]) -> Row:
    """Names each measure that only some trials have, with their number, since its mean rests on those alone."""
    counts = {name: (np.isfinite(values).sum(), len(values)) for name, values in columns.items()}
    fewer = [f"{name} {some}" for name, (some, every) in counts.items() if 0 < some < every]
    return {"measured_in": "; ".join(fewer)} if fewer else {}
