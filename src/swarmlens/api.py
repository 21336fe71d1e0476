"""The Python API. It resolves the names of games, studies and models, and passes objects down."""

from collections.abc import Iterable, Mapping
from importlib import import_module
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, TypedDict, Unpack

from swarmlens.blocking import block_on
from swarmlens.catalog import GAMES, STUDIES
from swarmlens.errors import InputError
from swarmlens.report.page import write_page
from swarmlens.report.results import Format, comparison
from swarmlens.report.results import Results as Results
from swarmlens.report.transcript import show_trial
from swarmlens.store.ledger import Heading
from swarmlens.studies.condition import AnyGame
from swarmlens.studies.replay import replay_study
from swarmlens.studies.runner import Manner, run_study
from swarmlens.studies.stored import StoredStudy
from swarmlens.studies.study import Seeds, as_list, as_sweep, parse_seeds, read_study
from swarmlens.studies.sweep import conditions_of
from swarmlens.text import pick, quote

if TYPE_CHECKING:
    import polars as pl

PathArg = str | PathLike[str]


async def run_async(
    study: PathArg,
    *,
    model: str | Iterable[str] = (),
    base_url: str | None = None,
    settings: Mapping[str, Any] | None = None,
    seeds: Seeds | None = None,
    out: PathArg | None = None,
    concurrency: int = 32,
    engine: Literal["auto", "live"] = "auto",
    moved: bool = False,
    report: bool = True,
    progress: bool = True,
) -> Results:
    """Play whatever the folder `out` lacks of a study, and return all of the folder's results.

    study: a game, a built-in study or a TOML file.
    model: `[ROLE=]MODEL`, or several to sweep.
    settings: values that replace the study's. A list sweeps a setting.
    seeds: a range, a list, or text such as "0-39".
    out: by default, `runs/` and the study's name.
    concurrency: the most calls in flight at once.
    engine: "live" plays simulated agents one question at a time, as real ones are played. Results are the same.
    moved: confirms that a model at a new endpoint is the one that this folder has already called.

    Bad input raises `InputError` before any call. `Stopped` means that running again will continue.
    """
    path = Path(study).expanduser()
    is_file = str(study) not in STUDIES and (path.suffix.lower() == ".toml" or path.is_file())
    stated = read_study(path if is_file else STUDIES[pick("study", study, STUDIES)])
    game = _game(stated.game)
    changes = as_sweep({**(settings or {}), **({} if base_url is None else {"base_url": base_url})})
    played = stated.seeds if seeds is None else parse_seeds(seeds)
    conditions = conditions_of(game, stated, as_list(model), changes)
    manner = Manner(concurrency, pick("engine", engine, ("auto", "live")) == "auto", moved, progress)
    folder = Path("runs", stated.name) if out is None else Path(out).expanduser()
    await run_study(folder, Heading(game.name, stated.name, stated.description), conditions, played, manner)
    if report:
        manner.say(f"Report: {write_report(folder)}")
    return load(folder)


class _Options(TypedDict, total=False):
    model: str | Iterable[str]
    base_url: str | None
    settings: Mapping[str, Any] | None
    seeds: Seeds | None
    out: PathArg | None
    concurrency: int
    engine: Literal["auto", "live"]
    moved: bool
    report: bool
    progress: bool


def run(study: PathArg, **options: Unpack[_Options]) -> Results:
    """`run_async` as a blocking call, with the same options. It also works inside a running event loop.

    An interrupt waits for the replies in flight and then raises `KeyboardInterrupt`. A second one abandons them.
    """
    return block_on(run_async(study, **options))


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
    folder = Path(out).expanduser()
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
    return StoredStudy(Path(folder).expanduser(), _game)
