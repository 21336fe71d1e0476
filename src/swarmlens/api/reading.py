"""Reading a study folder. Nothing here makes a call."""

from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Unpack

from swarmlens.api.calling import check_keywords
from swarmlens.api.names import PathArg, allow_defence, game_named, reported_at, stored_at
from swarmlens.api.programs import RerunOptions, study_to_rerun
from swarmlens.blocking import block_on
from swarmlens.errors import InputError
from swarmlens.files import write_whole
from swarmlens.report.listing import Format
from swarmlens.report.made import Made
from swarmlens.report.page import write_page
from swarmlens.report.results import Results as Results
from swarmlens.report.results import comparison
from swarmlens.report.transcript import show_trial
from swarmlens.report.without_code import notes_on_code
from swarmlens.runner.progress import Progress
from swarmlens.runner.replay import replay_study
from swarmlens.text import path_of, quote

if TYPE_CHECKING:
    import polars as pl


def load(folder: PathArg, *, game: PathArg | None = None) -> Results:
    """Return the results in a study folder, which may be finished, stopped or still running.

    `game` is the file of a game of your own, for its figures, claims and tables.
    """
    return Results(reported_at(folder, game))


def compare(*folders: PathArg, by: str, baseline: object) -> "pl.DataFrame":
    """Differences from the conditions in which setting `by` equals `baseline`, paired by seed."""
    return comparison([stored_at(folder) for folder in folders], by, baseline).frame()


def compare_text(*folders: PathArg, by: str, baseline: object, format: Format = "table") -> str:
    """`compare`, as the command line prints it."""
    return comparison([stored_at(folder) for folder in folders], by, baseline).text(format)


def show(
    folder: PathArg, trial: str, *, call: int | None = None, prompts: bool = False, images: PathArg | None = None
) -> str:
    """A trial's transcript. `call` gives one entry with its exact prompts and replies, and `prompts` gives them all.

    `images` is a folder in which to save the pictures that were sent.
    """
    return show_trial(stored_at(folder), str(trial), call, prompts, None if images is None else path_of(images))


def replay(
    folder: PathArg, *, game: PathArg | None = None, defence: PathArg | None = None, **program: Unpack[RerunOptions]
) -> int:
    """Play every complete trial again from the journal, with no call, and return how many there were.

    Raises `CheckFailed` if any differs from what is stored. Trials of other versions of the rules are passed over.
    `game` is the file of a game of your own. A recorded program needs its `command`, and is run once for each trial.
    `defence` is the file of a defence of your own, and the trials of any other such file are then passed over.
    """
    check_keywords(program, RerunOptions)
    study = study_to_rerun(folder, {"game": game, **program})
    allow_defence(study, defence)
    return block_on(replay_study(study, named_defences_only=defence is not None))


def write_report(
    folder: PathArg, *, trials: str | Iterable[str] = (), all_replays: bool = False, game: PathArg | None = None
) -> Path:
    """Write `report/index.html` in a study folder, and return its path.

    A large study gets replays for its first seeds. `trials` adds others by id, and `all_replays` adds them all.
    `game` is the file of a game of your own, for its figures, claims, tables and scene.
    """
    study = reported_at(folder, game)
    page = write_page(study, [trials] if isinstance(trials, str) else map(str, trials), all_replays)
    for note in notes_on_code(study, Made.read(page.parent)):
        Progress(True).say(note)
    return page


def write_prompts(game: PathArg, out: PathArg) -> list[Path]:
    """Write a game's prompt templates into a folder, to edit. Files with edits are never overwritten."""
    folder = path_of(out)
    templates = {folder / name: text for name, text in game_named(game).settings().prompts.files.items()}
    for path, text in templates.items():
        if path.exists() and path.read_bytes() != text:
            raise InputError(f"{quote(path)} exists and differs from the default; choose another folder")
    folder.mkdir(parents=True, exist_ok=True)
    for path, text in templates.items():
        write_whole(path, text)
    return list(templates)
