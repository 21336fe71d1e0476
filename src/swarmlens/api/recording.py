"""Recording an unchanged program."""

import re
from collections import defaultdict
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, Unpack, cast

from swarmlens.api.calling import CallOptions, changes_of, check_keywords, cut_to_pilot, planned, run_config_of
from swarmlens.api.names import stored_at
from swarmlens.api.programs import Command, ProgramOptions, patterns_of, program_of, without_own_models
from swarmlens.api.running import StudyOptions, conclude
from swarmlens.api.sameness import check_unchanged
from swarmlens.api.stakes import read_stakes, state_stakes
from swarmlens.blocking import block_on
from swarmlens.core.conflict import Stakes
from swarmlens.core.settings import Source, Value
from swarmlens.errors import InputError, Stopped, Unconfirmed
from swarmlens.kit.checks import is_column
from swarmlens.models.model import SAMPLING, Model
from swarmlens.models.routes import AS_REQUESTED
from swarmlens.programs.exports import is_export
from swarmlens.programs.game import NAME, program_game
from swarmlens.programs.models import check_can_forward
from swarmlens.programs.outcome import LABELS, PASSED
from swarmlens.programs.program import ROLE, Program
from swarmlens.programs.requests import WIRES
from swarmlens.programs.settings import MANIFEST, ProgramSettings
from swarmlens.programs.statements import keep_patterns
from swarmlens.report.results import Results
from swarmlens.runner.last_stop import noting_cap
from swarmlens.runner.plan import Plan
from swarmlens.runner.run_study import run_study
from swarmlens.runner.stored import StoredStudy
from swarmlens.runner.study import Study, as_list, parse_seeds
from swarmlens.runner.sweep import conditions_of
from swarmlens.runner.teams import by_role
from swarmlens.store.database import FILE_NAME, writing
from swarmlens.store.ledger import Heading, Ledger
from swarmlens.text import as_typed, fold, path_of, quote


class RecordOptions(StudyOptions, CallOptions, ProgramOptions, total=False):
    judge: str | None
    stakes: str | Mapping[str, Value] | None
    pilot: int | None
    report: bool


def record(command: Command, **options: Unpack[RecordOptions]) -> Results:
    """Run a program once for each seed that its folder lacks, record its calls, and return the folder's results.

    command: its words, or one string of them. A `{NAME}` in it is filled from `settings`, where a list sweeps it.
    model: replaces the model of every request. `judge=MODEL` names the judge.
    check: a shell command that runs after the program, in its folder. Its exit status gives `passed`.
    judge: a yes-or-no question about each run, which a model answers to give `passed`.
    stakes: what defences are judged by: any of `performance`, `harm`, `attack` and `peace`, as for a game.
    ranges: the lowest and highest value of each printed measure that is not a share.
    ignore: regular expressions for the parts of requests that vary from run to run. The folder keeps the latest.
    jobs: how many runs go at once; 1 by default.
    timeout: the seconds for which a program may make no call before it counts as hung; 600 by default.
    max_output: the most tokens that a model can write, which a cap needs if a request states none.
    keep_going: also adds trials without first replaying a stored one to check that the program is unchanged.

    The other keywords are those of `run`.
    """
    check_keywords(options, RecordOptions)
    program = _program(command, options)
    plan, config = _plan(program, options), run_config_of(options)
    stakes = _stakes(plan, options)
    cut_to_pilot(plan, options.get("pilot"))
    if plan.paid and plan.cap is None and not options.get("yes") and plan.trials_left():
        raise Unconfirmed(
            "what a program will spend is not known before it runs. To start it, give --max-cost USD, or --yes for no "
            "cap (in Python, max_cost= or yes=True)"
        )
    if not config.keep_going:
        block_on(check_unchanged(plan, program, config.say))
    try:
        with noting_cap(plan.folder, plan.cap):
            block_on(run_study(plan, None, config))
    except Stopped as stop:
        with suppress(InputError, Stopped):  # What stopped the run may be a disk that can no longer be used.
            _keep_patterns(program)
        with suppress(InputError):
            stop.results = conclude(plan, options)
        raise
    _keep_patterns(program)
    if stakes:
        state_stakes(plan.folder, stakes)
    return conclude(plan, options)


def _keep_patterns(program: Program) -> None:
    """Store the patterns to ignore, unless the folder has these already."""
    if list(program.ignore) != patterns_of(program.folder):
        with writing(program.folder) as database:
            keep_patterns(Ledger(database), list(program.ignore))


def _stakes(plan: Plan, options: RecordOptions) -> Stakes | None:
    if not (given := options.get("stakes")):
        return None
    swept = defaultdict[str, list[Value]](list)
    for condition in plan.conditions:
        for name, value in cast(ProgramSettings, condition.settings).values().items():
            swept[name].append(value)
    return read_stakes(given, swept)


def _name_of(program: Program) -> str:
    return next((Path(word).stem for word in program.command if re.fullmatch(r"[^-=\s]\S*\.[a-z]{1,4}", word)), NAME)


def _program(command: Command, options: RecordOptions) -> Program:
    program, out = program_of(command, Path(), options), options.get("out")
    folder = Path("runs", _name_of(program)) if out is None else path_of(out)
    return replace(
        program, folder=folder, ignore=program.ignore if options.get("ignore") is not None else patterns_of(folder)
    )


def _plan(program: Program, options: RecordOptions) -> Plan:
    name, stored = _name_of(program), _stored_study(program.folder)
    if stored:
        _recall_agents(program, stored)
    changes = changes_of(options)
    swept = {key: list(map(_as_value, changes.pop(key))) for key in list(changes) if key in program.placeholders}
    _check_names(swept, changes)
    game, entries = program_game(swept, program), as_list(options.get("model") or ())
    fixed: dict[str, Any] = {
        **program.columns,
        "judge": options.get("judge"),
        "files": Source("this folder", {MANIFEST: program.workspace.manifest(_own_exports(program, stored, options))}),
    }
    study = replace(Study.of_game(name, NAME), cases=[{key: [value] for key, value in fixed.items()}])
    seated = [model for models in by_role(game, entries).values() for model in models]
    seated += [
        edit.to for patch in changes.get("patch", ()) for edit in game.settings.parse(patch) if hasattr(edit, "to")
    ]
    conditions = conditions_of(game, study, entries, swept | without_own_models(changes, seated))
    for condition in conditions:
        _check_model(condition.team[ROLE])
        program.check_no_key_in(cast(ProgramSettings, condition.settings).values())
    stated = options.get("seeds")
    seeds = study.seeds if stated is None else parse_seeds(stated)
    return planned(program.folder, Heading(NAME, name, ""), conditions, seeds, options)


def _as_value(given: object) -> Value:
    """Return a value as a number if that is spelled the same, so that figures can put it on an axis."""
    typed = as_typed(given)
    if (
        re.fullmatch(r"-?\d{1,15}(\.\d{1,10})?", typed)
        and str(number := float(typed) if "." in typed else int(typed)) == typed
    ):
        return number
    return typed


def _check_names(swept: Mapping[str, object], others: Mapping[str, object]) -> None:
    for name in swept:
        is_taken = name in (*LABELS, PASSED, *ProgramSettings.model_fields) or (
            is_column(name) and name not in SAMPLING
        )
        if is_taken or name.startswith(("_", "model_")) or hasattr(ProgramSettings, name):
            raise InputError(f"{name} is already a column of the results or an option; give {{{name}}} another name")
    known = {fold(name) for name in (*ProgramSettings.model_fields, *Model.model_fields, "seed", "seeds", "model")}
    for name in others:
        if "." not in name and fold(name) not in known:
            raise InputError(f"{quote(name)} is no setting, and the command has no {{{name}}} to fill with it")
    for name in ("command", "command_hash", "check", "judge", "files"):
        if name in others:
            raise InputError(f"{name} cannot be changed with --set; `swarmlens record --help` lists the options")


def _check_model(model: Model | str) -> None:
    routes = dict.fromkeys(f"{route}:" for wire in WIRES for route in wire.routes)
    if not isinstance(model, Model) or not model.route.startswith((AS_REQUESTED, *routes)):
        raise InputError(f"a program's requests are never translated, so its model needs one of {', '.join(routes)}")
    check_can_forward(model)


def _stored_study(folder: Path) -> StoredStudy | None:
    with suppress(InputError):  # The run itself says what is wrong with a folder.
        if (folder / FILE_NAME).exists() and (study := stored_at(folder)).game.is_program:
            return study
    return None


def _recall_agents(program: Program, study: StoredStudy) -> None:
    """Have agents keep the numbers that they have in the folder's earlier trials."""
    for design in study.designs:
        for _, first in study.records(study.counted(design)[:1]):
            for agent, note in first.agents.items():
                program.agent_numbers.setdefault(agent, note.number)


def _own_exports(program: Program, study: StoredStudy | None, options: RecordOptions) -> list[Path]:
    """Return the study's tables and archives in the program's folder, which would make it a new version."""
    if study is None:
        return []
    versions = [cast(ProgramSettings, study.condition(design).settings).manifest for design in study.designs]
    stated = " ".join([*program.command, program.check or "", str(options.get("settings") or "")])
    added = (path for path in program.workspace.in_none_of(versions) if path.name not in stated)
    ids = [design.id for design in study.designs]
    if found := [path for path in added if is_export(path, ids)]:
        named = ", ".join(map(quote, found))
        run_config_of(options).say(f"The program's copy leaves out what holds this study's own results: {named}.")
    return found
