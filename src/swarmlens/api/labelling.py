"""Labelling a study's language, with a model or on a sheet."""

from collections.abc import Iterable
from contextlib import suppress
from typing import Unpack

from swarmlens.analysis.labels import grading, returned, sheets
from swarmlens.analysis.labels.items import chosen, rubric_of
from swarmlens.api.calling import (
    CallOptions,
    PriceOptions,
    carry_out,
    changes_of,
    check_keywords,
    cut_to_pilot,
    planned,
)
from swarmlens.api.names import PathArg, stored_at
from swarmlens.blocking import block_on
from swarmlens.errors import InputError, Stopped, Unconfirmed
from swarmlens.report.estimate import Estimate
from swarmlens.report.listing import Format
from swarmlens.report.page import write_page
from swarmlens.report.results import Results, listing
from swarmlens.runner.forecast import forecast_of
from swarmlens.runner.plan import Plan
from swarmlens.runner.privacy import mask_of
from swarmlens.runner.study import Seeds, as_list, parse_seeds
from swarmlens.store.database import writing
from swarmlens.store.labels import Labels
from swarmlens.text import path_of, pick

Names = str | Iterable[str]


class GradingOptions(PriceOptions, total=False):
    channels: Names | None
    seeds: Seeds | None


class LabelOptions(GradingOptions, CallOptions, total=False):
    pilot: int | None
    report: bool


def label(folder: PathArg, model: Names, **options: Unpack[LabelOptions]) -> Results:
    """Have a model grade the language of a study's games, blind, and return the results with its labels.

    model: the grader, or several.
    channels, seeds: grade only these. By default, all.
    report: bring the folder's report up to date, if it has one. On by default.

    The other keywords are those of `run`, and `max_cost` caps the folder's whole spending, play included. No grade is
    paid for twice. After a stop, the leading complete seeds have their labels, and running again continues.
    """
    check_keywords(options, LabelOptions)
    plan = _plan(folder, model, options)
    cut_to_pilot(plan, options.get("pilot"))
    try:
        block_on(carry_out(plan, options))
    except Unconfirmed:
        raise
    except (InputError, Stopped, KeyboardInterrupt):
        with suppress(InputError):  # What stopped the run may be a disk that can no longer be written.
            grading.keep(plan.folder, plan.conditions)
            _refreshed(folder, options.get("report", True))
        raise
    grading.keep(plan.folder, plan.conditions)
    return _refreshed(folder, options.get("report", True))


def estimate_labels(folder: PathArg, model: Names, **options: Unpack[GradingOptions]) -> Estimate:
    """A dry run: the calls and dollars that `label` would need. Sends and writes nothing."""
    check_keywords(options, GradingOptions)
    return Estimate(block_on(forecast_of(_plan(folder, model, options))))


def write_sheet(
    folder: PathArg, out: PathArg, *, sample: int | None = None, sample_seed: int = 0, channels: Names | None = None
) -> int:
    """Write a blind, shuffled CSV of every item, or of a stratified `sample` of that many, and return their number.

    The same arguments give the same sheet. An existing file is never overwritten.
    """
    if sample is not None and sample < 1:
        raise InputError(f"--sample takes a number of items from 1, not {sample}")
    study = stored_at(folder)
    wanted = chosen(sheets.sheet_channels(study), as_list(channels or ()))
    every = sheets.entries(study, wanted)
    drawn = every if sample is None else sheets.sampled(every, sample, sample_seed)
    mask = mask_of(study.folder)  # A sheet goes to other people.
    return sheets.write(path_of(out), (entry._replace(text=mask(entry.text)) for entry in drawn), wanted, sample_seed)


def read_sheet(folder: PathArg, sheet: PathArg, *, rater: str | None = None, report: bool = True) -> int:
    """Store the labels of a filled sheet under `rater`, or under the file's name, and return their number.

    They win over any model's. A sheet with a fault raises `InputError`, and none of it is stored.
    """
    count = returned.read(stored_at(folder), path_of(sheet), rater)
    _refreshed(folder, report)
    return count


def forget_labels(folder: PathArg, rater: str, *, report: bool = True) -> int:
    """Remove one rater's labels, and return their number. A model's grades stay in the journal, free to restore."""
    with writing(stored_at(folder).folder) as database:
        labels = Labels(database)
        count = labels.forget(pick("rater", rater, labels.raters()))
    _refreshed(folder, report)
    return count


def label_text(folder: PathArg, format: Format = "table") -> str:
    """The table `agreement`, as the command line prints it. For people, who has labelled what comes first."""
    study = stored_at(folder)
    rubric_of(study)
    results = Results(study)
    if format != "table":
        return results.text("agreement", format)
    tables = [results.text(name) for name in ("raters", "agreement") if listing(study, name).rows]
    return "\n".join(tables) or "Nothing is labelled yet. Give a grader with --model, or write a sheet with --sheet.\n"


def _plan(folder: PathArg, model: Names, options: GradingOptions) -> Plan:
    study, stated = stored_at(folder), options.get("seeds")
    channels = chosen(rubric_of(study).channels, as_list(options.get("channels") or ()))
    played = {trial.seed for design in study.designs for trial in study.counted(design)}
    if not (seeds := sorted(played if stated is None else played.intersection(parse_seeds(stated)))):
        raise InputError(f"the folder has no complete game with those seeds; its own run from {min(played)}")
    conditions = grading.gradings(study, as_list(model or ()), changes_of(options), channels, seeds)
    return planned(study.folder, study.heading, conditions, seeds, options)


def _refreshed(folder: PathArg, report: bool) -> Results:
    study = stored_at(folder)
    if report and (study.folder / "report").is_dir():
        write_page(study)
    return Results(study)
