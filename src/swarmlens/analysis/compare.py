"""Differences between conditions, paired by seed."""

import heapq
import json
import os
from collections.abc import Collection, Container, Iterator, Mapping, Sequence
from itertools import groupby, starmap
from operator import attrgetter
from typing import NamedTuple

import numpy as np

from swarmlens import stats
from swarmlens.core.model_agent import FAILURES
from swarmlens.core.results.failures import gap_span, paired_gap
from swarmlens.core.results.refits import Part, widened
from swarmlens.core.results.samples import Measure, Row, main_of
from swarmlens.errors import InputError
from swarmlens.runner import differences
from swarmlens.runner.condition import AnyGame, Design
from swarmlens.runner.stored import StoredStudy, has_fit, measured_in, span
from swarmlens.runner.trial_costs import COSTS, Costs, cost_columns, mean_cost, trial_costs
from swarmlens.runner.trial_list import TrialList
from swarmlens.store.ledger import Entry
from swarmlens.text import as_typed, fold, pick, unknown

_IN_EVERY_GAME = (
    *("pairs", "dropped", "failed_replies", "by", "baseline", "baseline_has", "also_differs"),
    *("condition", "baseline_condition", "model", "simulated", "extrapolation"),
)


class Pairing(NamedTuple):
    """A condition, its baseline, and the columns that describe the two."""

    design: Design
    base: Design
    columns: Row


def compare_rows(studies: Sequence[StoredStudy], by: str, baseline: object, only: Container[str] = ()) -> list[Row]:
    """Return a row for each condition against the baseline most like it, or against each of several such.

    With `only`, every other condition is passed over.
    """
    designs = list({d.id: d for study in studies for d in study.designs if not only or d.id in only}.values())
    trials = {design.id: _merged(studies, design) for design in designs}
    endpoints = {design.id: _endpoints(studies, design) for design in designs}
    costs = {design.id: _costs(studies, design) for design in designs}
    rows = []
    for design, base, columns in pairings(designs, by, baseline, endpoints):
        own, other = trials[design.id], trials[base.id]
        watched = sorted({name for study in studies for name in study.watched(design.id, base.id)})
        row = columns | paired(design, base, own, other, watched)
        if watched:
            row["always_valid"] = ", ".join(watched)
        seeds = np.intersect1d(own.counted().seeds, other.counted().seeds, assume_unique=True)
        spent, base_spent = cost_columns(costs[design.id], seeds), cost_columns(costs[base.id], seeds)
        for name in costs_of(design.game):
            if costs[design.id] or costs[base.id]:
                row |= mean_cost(name, spent[name] - base_spent[name])
            else:
                row |= stats.columns(name, None) | {name: 0.0}
        rows.append(row)
    return rows


def rows_across_games(studies: Sequence[StoredStudy], by: str, baseline: object) -> list[Row]:
    """Compare within each game, and return the rows with that game's main measure as `difference`."""
    rows = []
    for name in dict.fromkeys(study.game.name for study in studies):
        alike = [study for study in studies if study.game.name == name]
        game, designs = alike[0].game, [design for study in alike for design in study.designs]
        try:
            compared = compare_rows(alike, by, baseline)
        except InputError as error:
            raise InputError(f"in the game {name}: {error}") from None
        swept, main = differences.swept(designs), main_measure(game).name
        for row in compared:
            others = (f"{key}={as_typed(value)}" for key, value in swept[row["condition"]].items() if key != row["by"])
            common = {"game": name, row["by"]: row.get(row["by"]), "where": ", ".join(others), "measure": main}
            common |= {f"difference{end}": row[main + end] for end in ("", "_low", "_high")}
            for cost in COSTS:
                common |= {key: row[key] if cost in costs_of(game) else None for key in stats.columns(cost, None)}
            if main in row.get("always_valid", "").split(", "):
                common["always_valid"] = main
            rows.append(common | {key: row[key] for key in _IN_EVERY_GAME if key in row})
    return rows


def main_measure(game: AnyGame) -> Measure:
    """Return the measure that stands for a game beside other games."""
    if not game.measures:
        raise InputError(f"the game {game.name} has no measure to compare")
    return main_of(game.measures)


def costs_of(game: AnyGame) -> list[str]:
    """Name the costs that get columns. A game's own measure or setting keeps its name."""
    taken = {*(measure.name for measure in game.measures), *game.settings.model_fields}
    return [name for name in COSTS if name not in taken]


def pairings(
    designs: Sequence[Design], by: str, baseline: object, endpoints: Mapping[str, Mapping[str, str]] | None = None
) -> list[Pairing]:
    """Pair each condition with the baseline most like it. `endpoints` says where each one's models were served."""
    endpoints = endpoints or {design.id: {} for design in designs}
    by = pick("setting", by, dict.fromkeys(column for design in designs for column in design.columns))
    baselines = _having(designs, by, baseline)
    if not baselines:
        raise unknown(f"value of {by}:", baseline, (as_typed(design.columns.get(by)) for design in designs))
    if len(baselines) == len(designs):
        raise InputError(f"every condition has {by}={as_typed(baseline)}, so there is nothing to compare it with")

    found, swept = [], differences.swept(baselines)
    for design in (design for design in designs if design not in baselines):
        others = {base.id: _also_differs(design, base, by, endpoints) for base in baselines}
        fewest = min(map(len, others.values()))
        tied = [base for base in baselines if len(others[base.id]) == fewest]
        for base in tied:
            telling = [
                name for name in swept[base.id] if any(swept[b.id].get(name) != swept[base.id][name] for b in tied)
            ]
            row = {**design.columns, "by": by, "baseline": base.columns.get(by), "baseline_condition": base.id}
            row["simulated"] |= base.columns["simulated"]
            if outside := base.columns.get("extrapolation"):
                row["extrapolation"] = "; ".join(dict.fromkeys([row.get("extrapolation") or outside, outside]))
            row["baseline_has"] = ", ".join(f"{name}={as_typed(swept[base.id][name])}" for name in telling)
            row["also_differs"] = "; ".join(others[base.id])
            found.append(Pairing(design, base, row))
    return found


def _costs(studies: Sequence[StoredStudy], design: Design) -> Costs:
    costs: Costs = {}
    for study in studies:
        if design.id in study.trials and any("route" in model for model in design.team.values()):
            costs |= trial_costs(study.folder, design.id)
    return costs


def _endpoints(studies: Sequence[StoredStudy], design: Design) -> dict[str, str]:
    """Return where a condition's models were served. Across folders, one name can have stood for two deployments."""
    found: dict[str, str] = {}
    for study in (study for study in studies if design.id in study.trials):
        for name in {model["name"] for model in design.team.values()} & study.endpoints.keys():
            if found.setdefault(name, study.endpoints[name]) != study.endpoints[name]:
                raise InputError(
                    f"two folders hold condition {design.id}, with {name} at {found[name]} and at "
                    f"{study.endpoints[name]}; they cannot be pooled, so compare them one at a time"
                )
    return found


def _merged(studies: Sequence[StoredStudy], design: Design) -> TrialList:
    lists = [study.trials[design.id] for study in studies if design.id in study.trials]

    def entries() -> Iterator[Entry]:
        for seed, copies in groupby(heapq.merge(*lists, key=attrgetter("seed")), key=attrgetter("seed")):
            trial, *others = sorted(copies, key=lambda trial: not trial.counted)
            if any(other.counted and other.measures != trial.measures for other in others):
                raise InputError(f"two folders hold different results for trial {trial.id}; compare them one at a time")
            yield trial.number, seed, trial.counted, trial.status, json.dumps(trial.measures)

    return TrialList(design.id, entries()) if lists[1:] else lists[0]


def paired(
    design: Design, base: Design, planned: TrialList, base_planned: TrialList, watched: Collection[str] = ()
) -> Row:
    """Estimate each measure's difference from a baseline, over the seeds that both count.

    The measures that a stopping rule has `watched` get a confidence sequence.
    """
    measures = [
        measure._replace(gap_interval=stats.confidence_sequence) if measure.name in watched else measure
        for measure in design.game.measures
    ]
    sides = [(design, planned.counted()), (base, base_planned.counted())]

    def again(part: Part) -> list[Row]:
        return [_gaps(measures, design, base, *(own.part(part) if has_fit(side, own) else own for side, own in sides))]

    row = _gaps(measures, design, base, *(own for _, own in sides))
    if any(starmap(has_fit, sides)):
        spans = {m.name: gap_span(span(m, design), span(m, base)) for m in design.game.measures}
        (row,) = widened([row], again, design.twin_answers + base.twin_answers, spans)
    return {"pairs": row["pairs"], "dropped": len(np.union1d(planned.seeds, base_planned.seeds)) - row["pairs"], **row}


def _gaps(measures: Sequence[Measure], design: Design, base: Design, trials: TrialList, base_trials: TrialList) -> Row:
    _, own, other = np.intersect1d(trials.seeds, base_trials.seeds, assume_unique=True, return_indices=True)
    sides = trials[own], base_trials[other]
    values, base_values = (side.columns([*(measure.name for measure in measures), *FAILURES]) for side in sides)
    every = {measure.name: values[measure.name] - base_values[measure.name] for measure in measures}
    failed = sum(int(side[name].sum()) for side in (values, base_values) for name in FAILURES)
    # A simulated study can have millions of trials and has no failed reply, so it stays in arrays.
    rows, base_rows = ({trial.seed: trial.measures for trial in side} if failed else {} for side in sides)
    row: Row = {"pairs": len(own), "failed_replies": failed}
    for measure in measures:
        spans = span(measure, design), span(measure, base)
        if failed:
            estimate = paired_gap(measure, rows, spans[0], base_rows, spans[1])
        else:
            gaps = every[measure.name][~np.isnan(every[measure.name])].tolist()
            estimate = measure.gap_interval(gaps, *gap_span(*spans)) if gaps else None
        row |= stats.columns(measure.name, estimate)
    return row | measured_in(every)


def _also_differs(design: Design, base: Design, by: str, endpoints: Mapping[str, Mapping[str, str]]) -> list[str]:
    """List each other setting that differs, with the baseline's value, unless it follows from a named one."""
    differing = differences.between(design, base)
    described = []
    for name, role in differing:
        parent = (name.removesuffix("_hash"), "") if not role else ("model", role)
        follows = parent != (name, role) and parent in differing and (not role or name in ("weights", "route"))
        # An option with no suffix is the first model's, in whichever roles that model plays.
        first = all(side.team.get(role) == next(iter(side.team.values())) for side in (design, base))
        column = f"{name}_{role}" if role else name
        if not follows and by != column and not (by == name and (first or name == "model")):
            described.append(f"{column} (baseline {as_typed(base.facets[name, role])})")
    for model, endpoint in endpoints[base.id].items():
        if endpoints[design.id].get(model, endpoint) != endpoint:
            described.append(f"endpoint of {model} (baseline {endpoint})")
    return described


def _having(designs: Sequence[Design], setting: str, given: object) -> list[Design]:
    """Find the conditions in which a setting has the value that the user typed, or else one spelled like it."""

    def plain(value: object) -> object:
        try:
            return round(float(as_typed(value)), 12)
        except ValueError:
            return fold(os.path.normpath(as_typed(value)))

    exact = [design for design in designs if as_typed(design.columns.get(setting)) == as_typed(given)]
    return exact or [design for design in designs if plain(design.columns.get(setting)) == plain(given)]
