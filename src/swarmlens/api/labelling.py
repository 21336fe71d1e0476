"""Labelling a study's language, with a model or on a sheet."""

from collections.abc import Iterable
from contextlib import suppress
from typing import Unpack

from swarmlens.analysis.labels import grading, returned, sheets
from swarmlens.analysis.labels.items import Corpus, chosen, corpus_of
from swarmlens.api.calling import (
    CallOptions,
    PriceOptions,
    carry_out,
    changes_of,
    check_keywords,
    cut_to_pilot,
    planned,
)
from swarmlens.api.names import PathArg, reported_at, stored_at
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
_UNLABELLED = "Nothing is labelled yet. Give a grader with --model, or write a sheet with --sheet.\n"


class GradingOptions(PriceOptions, total=False):
    questions: PathArg | None
    game: PathArg | None
    channels: Names | None
    seeds: Seeds | None


class LabelOptions(GradingOptions, CallOptions, total=False):
    pilot: int | None
    report: bool


def label(folder: PathArg, model: Names, **options: Unpack[LabelOptions]) -> Results:
    """Have a model grade the language of a study's games, blind, and return the results with its labels.

    model: the grader, or several.
    questions: a file of your own questions, or the id of some that the folder keeps. By default, the game's rubric.
    game: the file of a game of your own, for its rubric and for its report.
    channels, seeds: grade only these. By default, all.
    report: bring the folder's report up to date, if it has one. On by default.

    The other keywords are those of `run`, and `max_cost` caps the folder's whole spending, play included. No grade is
    paid for twice. After a stop, the leading complete seeds have their labels, and running again continues.
    """
    check_keywords(options, LabelOptions)
    corpus = _corpus(folder, options.get("questions"), options.get("game"))
    plan = _plan(corpus, model, options)
    cut_to_pilot(plan, options.get("pilot"))

    def conclude() -> Results:
        corpus.keep_questions()
        grading.keep(plan.folder, plan.conditions)
        return _refreshed(folder, options.get("game"), options.get("report", True))

    try:
        block_on(carry_out(plan, options))
    except Unconfirmed:
        raise
    except (InputError, Stopped, KeyboardInterrupt):
        with suppress(InputError):  # What stopped the run may be a disk that can no longer be written.
            conclude()
        raise
    return conclude()


def estimate_labels(folder: PathArg, model: Names, **options: Unpack[GradingOptions]) -> Estimate:
    """Estimate the calls and dollars that `label` would need. Nothing is sent or written."""
    check_keywords(options, GradingOptions)
    corpus = _corpus(folder, options.get("questions"), options.get("game"))
    return Estimate(block_on(forecast_of(_plan(corpus, model, options))))


def write_sheet(
    folder: PathArg,
    out: PathArg,
    *,
    sample: int | None = None,
    sample_seed: int = 0,
    channels: Names | None = None,
    questions: PathArg | None = None,
    game: PathArg | None = None,
) -> int:
    """Write a blind, shuffled CSV of every item, or of a stratified `sample` of that many, and return their number.

    The same arguments give the same sheet. An existing file is never overwritten.
    """
    if sample is not None and sample < 1:
        raise InputError(f"--sample takes a number of items from 1, not {sample}")
    corpus = _corpus(folder, questions, game)
    wanted = chosen(sheets.sheet_channels(corpus), as_list(channels or ()))
    every = sheets.entries(corpus, wanted)
    drawn = every if sample is None else sheets.sampled(every, sample, sample_seed)
    mask = mask_of(corpus.study.folder)  # A sheet goes to other people.
    count = sheets.write(path_of(out), (entry._replace(text=mask(entry.text)) for entry in drawn), wanted, sample_seed)
    corpus.keep_questions()
    return count


def read_sheet(
    folder: PathArg,
    sheet: PathArg,
    *,
    rater: str | None = None,
    report: bool = True,
    questions: PathArg | None = None,
    game: PathArg | None = None,
) -> int:
    """Store the labels of a filled sheet under `rater`, or under the file's name, and return their number.

    A sheet with a fault raises `InputError`, and none of it is stored.
    """
    corpus = _corpus(folder, questions or returned.questions_named_in(stored_at(folder), path_of(sheet)), game)
    count = returned.read(corpus, path_of(sheet), rater)
    corpus.keep_questions()
    _refreshed(folder, game, report)
    return count


def forget_labels(folder: PathArg, rater: str, *, report: bool = True, game: PathArg | None = None) -> int:
    """Remove one rater's labels, and return their number. A model's grades stay in the journal, free to restore."""
    with writing(stored_at(folder).folder) as database:
        labels = Labels(database)
        count = labels.forget(pick("rater", rater, labels.raters()))
    _refreshed(folder, game, report)
    return count


def label_text(folder: PathArg, format: Format = "table", *, questions: PathArg | None = None) -> str:
    """Return the tables of a folder's labels, as the command line prints them.

    As CSV or JSON it is one table: `rates` for your own questions, and `agreement` for a built-in rubric.
    """
    study = stored_at(folder)
    results, overviews = Results(study), study.game.overviews
    if format != "table":
        name = "rates" if questions or not study.game.rubric else "agreement"
        if name not in overviews:
            raise InputError(_UNLABELLED.strip())
        return results.text(name, format)
    names = [name for name in ("rates", "raters", "agreement") if name in overviews and listing(study, name).rows]
    return "\n".join(map(results.text, names)) or _UNLABELLED


def _corpus(folder: PathArg, questions: PathArg | None, game: PathArg | None) -> Corpus:
    return corpus_of(reported_at(folder, game), None if questions is None else str(questions))


def _plan(corpus: Corpus, model: Names, options: GradingOptions) -> Plan:
    study, stated = corpus.study, options.get("seeds")
    channels = chosen(corpus.rubric.channels, as_list(options.get("channels") or ()))
    played = {trial.seed for design in study.designs for trial in study.counted(design)}
    if not (seeds := sorted(played if stated is None else played.intersection(parse_seeds(stated)))):
        raise InputError(f"the folder has no complete game with those seeds; its own run from {min(played)}")
    conditions = grading.gradings(corpus, as_list(model or ()), changes_of(options), channels, seeds)
    return planned(study.folder, study.heading, conditions, seeds, options)


def _refreshed(folder: PathArg, game: PathArg | None, report: bool) -> Results:
    study = reported_at(folder, game)
    if report and (study.folder / "report").is_dir():
        write_page(study)
    return Results(study)
