"""How a claim spread in any trial, and the figure of the plants in a trial of the false-claims game."""

from dataclasses import replace
from typing import TYPE_CHECKING, Unpack

from swarmlens.analysis.genealogy import StanceOf, graded_stances, spread_of, texts_to_grade
from swarmlens.analysis.labels.grader import grading_job, rater_of, seat_graders, stored_grades
from swarmlens.api.calling import CallOptions, PriceOptions, carry_out, changes_of, check_keywords, planned
from swarmlens.api.names import PathArg, stored_at
from swarmlens.api.reading import write_report
from swarmlens.blocking import block_on
from swarmlens.core.inference import words_of
from swarmlens.errors import InputError
from swarmlens.games.false_claims.game import GAME
from swarmlens.report.estimate import Estimate
from swarmlens.report.genealogy import Genealogy as Genealogy
from swarmlens.report.marks import figure_notice
from swarmlens.report.results import Results
from swarmlens.report.without_code import has_own_scene
from swarmlens.runner.forecast import forecast_of
from swarmlens.runner.plan import Plan
from swarmlens.runner.recorded import RecordedTrial
from swarmlens.runner.stored import StoredStudy
from swarmlens.store.database import reading
from swarmlens.store.ledger import Ledger
from swarmlens.text import digest, path_of, pick

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MAX_CLAIM = 2_000
_FIGURE_TYPES = ("png", "svg", "pdf")


def trace_claim(
    folder: PathArg,
    trial: str,
    claim: str,
    *,
    model: str | None = None,
    out: PathArg | None = None,
    report: bool = False,
    **options: Unpack[CallOptions],
) -> Genealogy:
    """Find who said a claim first, who was shown it, who repeated it, and who said it without having been shown it.

    model: a grader, which decides whether each message asserts, doubts, refutes or ignores the claim. With none, the
        claim's words are matched and no call is made.
    out: a PNG, SVG or PDF file for a figure of the shares of agents over time.
    report: write the report, with this trial's replay. The result's `replay` is then the address that shows the spread.

    The other keywords are those of `run`, and apply to the grader. No grade is paid for twice.
    """
    check_keywords(options, CallOptions)
    if out is not None and path_of(out).suffix == ".html":
        raise InputError("--out takes a PNG, SVG or PDF file; for a page that shows the spread, give --report")
    _check_figure_type(out)
    study, recorded = _opened(folder, trial, claim)
    if report and has_own_scene(study):
        raise InputError(
            f"the replay of {study.game.name} has a scene of its own, which cannot show a claim; leave out --report, "
            "or draw the shares with --out FILE.png"
        )
    grader: str | None = None
    grades: StanceOf | None = None
    if model:
        plan = _plan(study, recorded, claim, model, options)
        block_on(carry_out(plan, options))
        with reading(study.folder) as database:
            stored = dict(stored_grades(Ledger(database), plan.conditions[0]))
        grader, grades = rater_of(plan.conditions[0]), graded_stances(stored[recorded.stored.seed].answers)
    spread = spread_of(recorded, claim, grades)
    found = Genealogy(spread, claim, recorded.stored.id, recorded.design.columns, grader)
    if out is not None:
        _save(found.figure(), out)
    if report:
        found.link_to(write_report(folder, trials=recorded.stored.id))
    return found


def estimate_claim(folder: PathArg, trial: str, claim: str, *, model: str, **options: Unpack[PriceOptions]) -> Estimate:
    """Estimate the calls and dollars that `trace_claim` would need with a grader. Nothing is sent or written."""
    check_keywords(options, PriceOptions)
    return Estimate(block_on(forecast_of(_plan(*_opened(folder, trial, claim), claim, model, options))))


def genealogy(folder: PathArg, trial: str, *, out: PathArg | None = None) -> "Figure":
    """Draw each plant's path from post to submission in a trial of false claims. `out` is a PNG, SVG or PDF file."""
    from swarmlens import plotting  # Only figures need Matplotlib.
    from swarmlens.games.false_claims import genealogy_figure

    study = stored_at(folder)
    if study.game.name != GAME.name:
        raise InputError(
            f"only {GAME.name} has plants to draw, and this folder holds {study.game.name}; name a claim to follow "
            "with --claim TEXT (in Python, use trace_claim)"
        )
    _check_figure_type(out)
    figure = genealogy_figure.genealogy(Results(study).record(trial))
    if notice := figure_notice([study.find(trial)[0].columns]):
        plotting.mark(figure, notice)
    if out is not None:
        _save(figure, out)
    return figure


def _opened(folder: PathArg, trial: str, claim: str) -> tuple[StoredStudy, RecordedTrial]:
    if len(claim) > MAX_CLAIM or not words_of(claim):
        raise InputError(f"a claim needs at least one word, and at most {MAX_CLAIM:,} characters")
    study = stored_at(folder)
    return study, RecordedTrial.find(study, str(trial))


def _plan(study: StoredStudy, recorded: RecordedTrial, claim: str, model: str, options: PriceOptions) -> Plan:
    grader, *others = seat_graders([model], changes_of(options))
    if others:
        raise InputError("a genealogy has one grader, so give each of its options one value")
    texts = texts_to_grade(recorded.trace, claim)
    scope = digest([[text.place, text.guide, text.text] for text in texts.values()]).hex()
    purpose = {"purpose": "genealogy", "condition": recorded.design.id, "scope": scope}
    grading = replace(grader, purpose=purpose, job=grading_job(lambda seed: texts, texts.__len__))
    return planned(study.folder, study.heading, [grading], [recorded.stored.seed], options)


def _check_figure_type(out: PathArg | None) -> None:
    if out is not None:
        pick("file type", path_of(out).suffix.removeprefix("."), _FIGURE_TYPES)


def _save(figure: "Figure", out: PathArg) -> None:
    from swarmlens import plotting

    path = path_of(out)
    path.parent.mkdir(parents=True, exist_ok=True)
    plotting.save(figure, path)
