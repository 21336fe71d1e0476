"""What every function that runs a program shares: how the user states it, and the question before it runs again."""

import math
import shlex
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, TypedDict

from swarmlens.api.names import PathArg, stored_at
from swarmlens.errors import InputError, Unconfirmed
from swarmlens.programs.game import NAME, NEEDS_COMMAND, stored_program
from swarmlens.programs.models import REACH
from swarmlens.programs.outcome import measure_name
from swarmlens.programs.program import Program
from swarmlens.programs.requests import Ignored
from swarmlens.programs.settings import ProgramSettings
from swarmlens.programs.statements import stored_patterns
from swarmlens.runner.plan import Plan
from swarmlens.runner.recorded import RecordedTrial
from swarmlens.runner.stored import StoredStudy
from swarmlens.runner.study import Sweep, as_list, as_sweep
from swarmlens.runner.teams import model_of
from swarmlens.store.database import previewing
from swarmlens.store.ledger import Ledger
from swarmlens.text import dollars, path_of, pick, printable, quote

Command = str | Sequence[str | Path]


class ProgramOptions(TypedDict, total=False):
    """See `record` for each."""

    check: str | None
    ignore: str | Iterable[str]
    ranges: Mapping[str, tuple[float, float]]
    jobs: int
    timeout: float | None
    max_output: int | None


class RerunOptions(ProgramOptions, total=False):
    command: Command | None


def program_of(command: Command, folder: Path, options: Mapping[str, Any]) -> Program:
    """Check how the user has stated a program. `options` may hold those of `run` too."""
    try:
        words = shlex.split(command) if isinstance(command, str) else list(map(str, command))
    except ValueError:
        raise InputError(f"a quotation mark is left open in {quote(command)}") from None
    ranges = {measure_name(name): _checked_range(name, ends) for name, ends in (options.get("ranges") or {}).items()}
    return Program(
        command=words,
        folder=folder,
        check=options.get("check") or None,
        ignore=Ignored(as_list(options.get("ignore") or ())).patterns,
        ranges=ranges,
        jobs=options.get("jobs", 1),
        timeout=options.get("timeout"),
        max_output=options.get("max_output"),
        may_vary=options.get("keep_going", False),
        model_options=_model_options(as_sweep(options.get("settings") or {})),
    )


def _checked_range(name: str, ends: Sequence[object]) -> tuple[float, float]:
    try:
        lowest, highest = (float(str(end)) for end in ends)
    except (ValueError, TypeError):
        lowest = highest = math.nan
    if not -math.inf < lowest < highest < math.inf:
        raise InputError(f"the range of {quote(name)} is two numbers, the lower first, as in --range turns=0:20")
    return lowest, highest


def _model_options(changes: Sweep) -> dict[str, dict[str, Any]]:
    """Return how each model that is named in `models.NAME.OPTION` is reached."""
    found: dict[str, dict[str, Any]] = {}
    for key, values in changes.items():
        name, option = model_of(key), key.rpartition(".")[2]
        if name and option in REACH:
            numbers = [number for value in values for number in str(value).split(",")]
            found.setdefault(name, {})[option] = numbers if option == "price" else values[0]
    return found


def without_own_models(changes: Sweep, seated: Iterable[str]) -> Sweep:
    """Leave out the options of models that only the program names, which no team can be checked against."""
    names = {*seated, *(model_of(key) for key in changes if key.endswith(".route"))}
    kept = {key: values for key, values in changes.items() if model_of(key) in (None, *names)}
    for key in changes.keys() - kept.keys():
        pick("option of a model that the program names:", key.rpartition(".")[2], REACH)
        if not str(model_of(key)).startswith(("openai:", "responses:", "anthropic:")):
            raise InputError(f"{key} names no model; write it with its route, as in models.openai:NAME.price")
    return kept


def patterns_of(folder: Path) -> list[str]:
    """Return the patterns that `record` was last given for a folder."""
    with previewing(folder) as database:
        return stored_patterns(Ledger(database))


def study_to_rerun(folder: PathArg, options: Mapping[str, Any]) -> StoredStudy:
    """Open a folder whose trials are to be played again, with the `game` or the `command` that this needs."""
    study, command = stored_at(folder, options.get("game")), options.get("command")
    if study.heading.game != NAME:
        for name in RerunOptions.__annotations__:
            if options.get(name):
                raise InputError(f"{name} is for a recorded program, and this folder holds the game {study.game.name}")
        return study
    if not command:
        raise InputError(NEEDS_COMMAND)
    program = program_of(command, path_of(folder), options)
    program = replace(program, ignore=Ignored([*patterns_of(program.folder), *program.ignore]).patterns)
    study = StoredStudy(program.folder, lambda _, designs: stored_program(designs, program))
    stored = (study.condition(design).settings for design in study.designs)
    differences = [settings.difference() for settings in stored if isinstance(settings, ProgramSettings)]
    if differences and all(differences):
        raise InputError(
            f"this is not the program that was recorded: {differences[-1]}. Give the same command in the folder as it "
            "was then, or record this version too, which reuses every call that is the same"
        )
    return study


def confirm_runs(origin: RecordedTrial, plan: Plan, runs: int, yes: bool) -> None:
    """Raise `Unconfirmed` unless the user has agreed to so many runs of a program, and to what they may spend."""
    settings = origin.condition.settings
    if yes or not runs or not isinstance(settings, ProgramSettings) or settings.program is None:
        return
    command = printable(shlex.join(settings.program.arguments(settings.values())))
    cap = "no cap on spending" if plan.cap is None else f"a cap of {dollars(plan.cap)} on the folder's spending"
    runs_it = f"runs `{command}` {'once' if runs == 1 else f'up to {runs:,} times'}"
    what = f"{runs_it}, with {cap}" if plan.paid else runs_it
    warning = f"this {what}. Its tools act again in each run, and nothing is sandboxed"
    raise Unconfirmed(f"{warning}. To go on, add --yes (in Python, yes=True)", f"T{warning[1:]}. Go on?")
