"""The Python API. It resolves the names of games, studies and models, and passes objects down."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from importlib import import_module
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, TypedDict, Unpack

from swarmlens.blocking import block_on
from swarmlens.catalog import GAMES, STUDIES
from swarmlens.errors import InputError, Stopped, Unconfirmed
from swarmlens.report.estimate import Estimate as Estimate
from swarmlens.report.listing import Format
from swarmlens.report.page import write_page
from swarmlens.report.results import Results as Results
from swarmlens.report.results import comparison
from swarmlens.report.transcript import show_trial
from swarmlens.store.ledger import Heading
from swarmlens.studies.condition import AnyGame
from swarmlens.studies.forecast import Forecast, forecast_of
from swarmlens.studies.plan import Plan
from swarmlens.studies.progress import Progress
from swarmlens.studies.replay import replay_study
from swarmlens.studies.runner import Manner, run_study
from swarmlens.studies.stored import StoredStudy
from swarmlens.studies.study import Seeds, as_list, as_sweep, parse_seeds, read_study
from swarmlens.studies.sweep import conditions_of
from swarmlens.text import path_of, pick, quote, unknown

if TYPE_CHECKING:
    import polars as pl

PathArg = str | PathLike[str]


MAX_CONCURRENCY = 4_096


class StudyOptions(TypedDict, total=False):
    """What is played, and at what price. These are the keywords of both `run` and `estimate`."""

    model: str | Iterable[str]
    base_url: str | None
    settings: Mapping[str, Any] | None
    seeds: Seeds | None
    out: PathArg | None
    price: str | Sequence[float] | None
    max_cost: float | None
    batch: bool


class RunOptions(StudyOptions, total=False):
    pilot: int | None
    yes: bool
    concurrency: int
    engine: Literal["auto", "live"]
    moved: bool
    keep_going: bool
    resubmit: bool
    report: bool
    progress: bool


def run(study: PathArg, **options: Unpack[RunOptions]) -> Results:
    """Play whatever a study's folder lacks, and return all of the folder's results. Works inside a running event loop.

    study: a game, a built-in study or a TOML file.
    model: `[ROLE=]MODEL`, or several to sweep.
    base_url: the models' endpoint.
    settings: values that replace the study's. A list sweeps a setting.
    seeds: a range, a list, or text such as "0-39".
    out: the folder; by default, `runs/` and the study's name.
    price: dollars per million tokens, in and out.
    max_cost: the most dollars that the folder may ever have spent.
    batch: use the half-price batch services.
    pilot: play only this many leading seeds.
    yes: allow a paid study to start with no cap.
    concurrency: the most calls in flight at once; 32 by default.
    engine: "live" plays simulated agents one question at a time, as real ones are played. Results are the same.
    moved: confirms that a model at a new endpoint is the one that this folder has already called.
    keep_going: do not stop when most questions go unanswered.
    resubmit: send again the calls of earlier batches that cannot be found or collected.
    report, progress: both on by default.

    Bad input raises `InputError` before any call. `Stopped` means that running again will continue. An interrupt waits
    for the replies in flight and then raises `KeyboardInterrupt`; a second one abandons them.
    """
    return block_on(run_async(study, **options))


async def run_async(study: PathArg, **options: Unpack[RunOptions]) -> Results:
    """`run`, for async programs."""
    _check_keywords(options, RunOptions)
    manner, plan = _manner(options), _plan(study, options)
    pilot = options.get("pilot")
    if pilot is not None and pilot < 1:
        raise InputError(f"--pilot takes a number of seeds from 1, not {pilot}")
    plan.seeds = plan.seeds[:pilot]
    forecast = None
    if any(service.paid for service in plan.services.values()):
        forecast = await forecast_of(plan)
        _confirm(forecast, manner, options.get("yes", False))
    try:
        await run_study(plan, forecast, manner)
    except Stopped as stop:
        with suppress(InputError):  # What stopped the run may be a disk that can no longer be read.
            stop.results = _conclude(plan, manner, options.get("report", True))
        raise
    return _conclude(plan, manner, options.get("report", True))


def estimate(study: PathArg, **options: Unpack[StudyOptions]) -> Estimate:
    """A dry run: the calls and dollars that `run` would need, less what is stored. Sends and writes nothing."""
    _check_keywords(options, StudyOptions)
    return Estimate(block_on(forecast_of(_plan(study, options))))


def _check_keywords(options: Mapping[str, object], known: type) -> None:
    for keyword in options.keys() - known.__annotations__.keys():
        raise InputError(
            f"{unknown('keyword', keyword, known.__annotations__)}; a game's settings go in settings={{...}}"
        )


def _plan(study: PathArg, options: StudyOptions) -> Plan:
    path = path_of(study)
    is_file = str(study) not in STUDIES and (path.suffix.lower() == ".toml" or path.is_file())
    stated = read_study(path if is_file else STUDIES[pick("study", study, STUDIES)])
    game, seeds, out = _game(stated.game), options.get("seeds"), options.get("out")
    shortcuts = {name: options.get(name) for name in ("base_url", "price") if options.get(name) is not None}
    changes = as_sweep({**(options.get("settings") or {}), **shortcuts})
    return Plan(
        folder=Path("runs", stated.name) if out is None else path_of(out),
        heading=Heading(game.name, stated.name, stated.description),
        seeds=stated.seeds if seeds is None else parse_seeds(seeds),
        conditions=conditions_of(game, stated, as_list(options.get("model") or ()), changes),
        batch=options.get("batch", False),
        cap=options.get("max_cost"),
    )


def _manner(options: RunOptions) -> Manner:
    concurrency, progress = options.get("concurrency", 32), Progress(options.get("progress", True))
    if not 1 <= concurrency <= MAX_CONCURRENCY:
        raise InputError(f"concurrency must be from 1 to {MAX_CONCURRENCY}, not {concurrency}")
    return Manner(
        concurrency=concurrency,
        moved=options.get("moved", False),
        keep_going=options.get("keep_going", False),
        resubmit=options.get("resubmit", False),
        say=progress.say,
        may_compile=pick("engine", options.get("engine", "auto"), ("auto", "live")) == "auto",
        bar=progress.bar,
    )


def _confirm(forecast: Forecast, manner: Manner, yes: bool) -> None:
    if any(cost.service.paid and cost.demand.calls for seed in forecast.demands for cost in forecast.costs(seed)):
        expected = Estimate(forecast)
        manner.say(expected.text(example=False))
        if forecast.plan.cap is None and not yes:
            raise Unconfirmed(
                f"this study needs {expected.headline()}. To start it, give --max-cost USD, or --yes for no cap "
                "(in Python, max_cost= or yes=True)"
            )


def _conclude(plan: Plan, manner: Manner, report: bool) -> Results:
    stored = _stored(plan.folder)
    for warning in stored.warnings():
        manner.say(warning)
    if report and stored.summary_rows:
        manner.say(f"Report: {write_page(stored)}")
    return Results(stored)


def load(folder: PathArg) -> Results:
    """The results in a study folder, which may be finished, stopped or still running."""
    return Results(_stored(folder))


def compare(*folders: PathArg, by: str, baseline: object) -> "pl.DataFrame":
    """Differences from the conditions in which setting `by` equals `baseline`, paired by seed."""
    return comparison([_stored(folder) for folder in folders], by, baseline).frame()


def compare_text(*folders: PathArg, by: str, baseline: object, format: Format = "table") -> str:
    """`compare`, as the command line prints it."""
    return comparison([_stored(folder) for folder in folders], by, baseline).text(format)


def show(
    folder: PathArg, trial: str, *, call: int | None = None, prompts: bool = False, images: PathArg | None = None
) -> str:
    """A trial's transcript. `call` gives one entry with its exact prompts and replies, and `prompts` gives them all.

    `images` is a folder in which to save the pictures that were sent.
    """
    return show_trial(_stored(folder), str(trial), call, prompts, None if images is None else Path(images))


def replay(folder: PathArg) -> int:
    """Play every complete trial again from the journal, with no call, and return how many there were.

    Raises `CheckFailed` if any differs from what is stored.
    """
    return block_on(replay_study(_stored(folder)))


def write_report(folder: PathArg) -> Path:
    """Write `report/index.html` in a study folder, and return its path."""
    return write_page(_stored(folder))


def write_prompts(game: str, out: PathArg) -> list[Path]:
    """Write a game's prompt templates into a folder, to edit. Files with edits are never overwritten."""
    folder = path_of(out)
    templates = {folder / name: text for name, text in _game(game).settings().prompts.files.items()}
    for path, text in templates.items():
        if path.exists() and path.read_bytes() != text:
            raise InputError(f"{quote(path)} exists and differs from the default; choose another folder")
    folder.mkdir(parents=True, exist_ok=True)
    for path, text in templates.items():
        path.write_bytes(text)
    return list(templates)


def _game(name: str) -> AnyGame:
    game: AnyGame = import_module(GAMES[pick("game", name, GAMES)]).GAME
    return game


def _stored(folder: PathArg) -> StoredStudy:
    return StoredStudy(path_of(folder), _game)
