"""Fitting a twin to a model, checking it against live games, and correcting estimates with it."""

import os
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import count, islice
from pathlib import Path
from typing import Unpack

from swarmlens.api.calling import CallOptions, carry_out, changes_of, check_keywords, confirm, planned, run_config_of
from swarmlens.api.names import PathArg, game_named, stored_at, study_named
from swarmlens.blocking import block_on
from swarmlens.circuits.twin import Twin, read_twin
from swarmlens.errors import InputError
from swarmlens.files import write_whole
from swarmlens.report.estimate import Estimate
from swarmlens.report.twins import Corrections as Corrections
from swarmlens.report.twins import TwinCheck as TwinCheck
from swarmlens.report.twins import TwinProfile as TwinProfile
from swarmlens.runner.condition import Condition
from swarmlens.runner.forecast import forecast_of
from swarmlens.runner.plan import Plan
from swarmlens.runner.run_study import run_study
from swarmlens.runner.study import Seeds, as_list, parse_seeds
from swarmlens.runner.sweep import spelled_keys
from swarmlens.store.database import FILE_NAME
from swarmlens.store.ledger import Heading
from swarmlens.text import path_of, quote
from swarmlens.twins import checking, correcting
from swarmlens.twins.answers import identity_of
from swarmlens.twins.fitting import FEWEST_ANSWERS, fitted, in_filled_seats
from swarmlens.twins.live import lives_of
from swarmlens.twins.playing import standing_in
from swarmlens.twins.probing import Prober
from swarmlens.twins.recordings import Recordings
from swarmlens.twins.subjects import named_by, played_by, subject_of

MAX_CALLS = 200_000
_GAMES_CHECKED = 10


class FitOptions(CallOptions, total=False):
    model: str | None
    calls: int
    recorded: PathArg | Iterable[PathArg] | None
    journal: PathArg | None


class CheckOptions(CallOptions, total=False):
    model: str | None
    seeds: Seeds | None
    out: PathArg | None


def fit_twin(study: PathArg | None = None, *, out: PathArg, **options: Unpack[FitOptions]) -> TwinProfile:
    """Fit a twin to a model, and write it to the file `out`.

    study: the game or study whose settings it is fitted under; by default those of `recorded`, or else `flag`.
    model: the model. It can be left out if `recorded` has only one.
    calls: the most calls for probes, counting retries and those that are already in the journal.
    recorded: study folders, whose answers it learns from at no cost.
    journal: the folder for the probes; by default, `out` with "-probes" in place of its suffix.

    The other keywords are those of `run`. A fit that was stopped continues, and pays for no call twice.
    """
    return block_on(_Fitting(study, out, options).fit())


def estimate_twin(study: PathArg | None = None, *, out: PathArg, **options: Unpack[FitOptions]) -> Estimate:
    """A dry run of `fit_twin`. Sends and writes nothing."""

    async def estimate(fitting: _Fitting) -> Estimate:
        return Estimate(await forecast_of(await fitting.dry_run()))

    return block_on(estimate(_Fitting(study, out, options)))


def load_twin(file: PathArg) -> TwinProfile:
    return TwinProfile(read_twin(path_of(file)))


def check_twin(file: PathArg, study: PathArg | None = None, **options: Unpack[CheckOptions]) -> TwinCheck:
    """Play a few live games, and say how far the twin is from them.

    study: what to play; by default, the twin's game under the settings of the fit. A study folder is read as it is.
    model: by default, the twin's own, sampled as it was for the fit.
    seeds: by default, the first ten that the twin was not fitted on, or all of a folder's.
    out: the folder for the live games; by default, `file` with "-check" in place of its suffix.

    The other keywords are those of `run`.
    """
    return block_on(_check(path_of(file), study, options))


def estimate_check(file: PathArg, study: PathArg | None = None, **options: Unpack[CheckOptions]) -> Estimate:
    """A dry run of `check_twin`. Sends and writes nothing."""
    if _is_folder(study):
        raise InputError("checking against a study folder makes no call, so there is nothing to estimate")
    return Estimate(block_on(forecast_of(_check_plan(read_twin(path_of(file)), path_of(file), study, options))))


def correct(file: PathArg, folder: PathArg, *, games: int = 4_000, draws: int = 50) -> Corrections:
    """Estimates from a folder's live games and a twin's, with intervals that hold however wrong the twin is.

    The twin plays `games` fresh seeds, and each live seed `draws` times. Nothing here makes a call.
    """
    need = f"a corrected interval was not shown to hold on fewer than {correcting.FEWEST_GAMES} live games"
    lives = lives_of(read_twin(path_of(file)), stored_at(folder)).with_games(correcting.FEWEST_GAMES, need)
    return Corrections(block_on(correcting.correct(lives.used, games, draws)), lives)


class _Fitting:
    def __init__(self, study: PathArg | None, out: PathArg, options: FitOptions) -> None:
        check_keywords(options, FitOptions)
        self._out, self._options, self._calls = path_of(out), options, options.get("calls", 0)
        self._config, changes, name = run_config_of(options), changes_of(options), options.get("model")
        folders = [stored_at(folder) for folder in as_list(options.get("recorded") or ())]
        if type(self._calls) is not int or not (0 if folders else 1) <= self._calls <= MAX_CALLS:
            raise InputError(f"give --calls K, up to {MAX_CALLS:,}, or a study folder to learn from with --from DIR")
        _check_writable(self._out)

        self._recordings = Recordings(folders)
        model = self._recordings.model(name)
        if not (name or model):
            raise InputError("name the model with --model")
        stated = study_named(study or (folders[0].game.name if folders else "flag"))
        game, sampled = game_named(stated.game), identity_of(model) if model else {}
        as_recorded = model and not study and not spelled_keys(game, changes).keys() & game.settings.model_fields
        conditions = self._recordings.conditions(model) if as_recorded else []
        if self._calls or changes or not as_recorded:
            name = name or (named_by(sampled, "the folder") if self._calls else sampled["name"])
            played = played_by(game, stated, name, changes, sampled)
            model, conditions = next(iter(played[0].team.values())), conditions or played
        if not conditions or any(condition.game.name != game.name for condition in conditions):
            raise InputError(f"a twin is fitted to one game, and the folders hold another than {game.name}")
        self._subject = subject = subject_of(conditions, model)

        twinning = subject.twinning
        seats = {(*subject.scope(s).items(), twinning.has_evidence(r)) for s in subject.settings for r in game.roles(s)}
        if not folders and self._calls < (fewest := 2 * FEWEST_ANSWERS * len(seats)):
            raise InputError(f"these settings need at least --calls {fewest:,}; a few thousand make a useful twin")
        self._journal = path_of(options.get("journal") or _beside(self._out, "probes"))
        self._prober = Prober(subject, self._journal)

    def _plan(self, condition: Condition, seeds: Sequence[int]) -> Plan:
        heading = Heading(condition.game.name, "twin-probes", "Probes of single agents, for fitting a twin.")
        if (self._journal / FILE_NAME).is_file():
            with suppress(InputError):  # A study that shares the folder keeps its heading.
                heading = stored_at(self._journal).heading._replace(game=heading.game)
        return planned(self._journal, heading, [condition], seeds, self._options)

    async def dry_run(self) -> Plan:
        return self._plan(*await self._prober.dry_run(self._calls))

    async def fit(self) -> TwinProfile:
        say, spent = self._config.say, 0
        seen = self._recordings.answers(self._subject, say)

        async def ask(condition: Condition, seeds: Sequence[int]) -> None:
            plan = self._plan(condition, seeds)
            await run_study(
                plan, await forecast_of(plan) if plan.paid else None, replace(self._config, say=notice, workers=1)
            )

        def notice(message: str) -> None:
            if " already stored, " not in message:  # The runner counts blocks of probes as trials.
                say(message)

        if self._calls:
            if self._plan(Condition(self._subject.game, self._subject.settings[0], {"": self._subject.model}), []).paid:
                confirm(await forecast_of(await self.dry_run()), self._config, self._options.get("yes", False))
            probed, spent = await self._prober.ask(self._calls, seen, ask, say)
            seen += probed
        seen = in_filled_seats(seen, say)
        say(f"Fitting to {len(seen):,} answers.")
        twin = Twin(fitted(self._subject, seen, spent).file.for_sharing())
        self._out.parent.mkdir(parents=True, exist_ok=True)
        write_whole(self._out, twin.file.text().encode())
        return TwinProfile(twin)


def _beside(file: Path, what: str) -> Path:
    return file.with_name(f"{file.stem}-{what}")


def _check_writable(out: Path) -> None:
    """Found before any call. An earlier twin is replaced, but no other file is."""
    parent = next(folder for folder in out.absolute().parents if folder.exists())
    if not (parent.is_dir() and os.access(parent, os.W_OK)):
        raise InputError(f"cannot write in {quote(parent)}; choose another --out")
    if out.exists():
        try:
            read_twin(out)
        except InputError:
            raise InputError(f"{quote(out)} exists and is not a twin; choose another --out") from None


def _is_folder(study: PathArg | None) -> bool:
    return study is not None and (path_of(study) / FILE_NAME).is_file()


async def _check(file: Path, study: PathArg | None, options: CheckOptions) -> TwinCheck:
    check_keywords(options, CheckOptions)
    twin = read_twin(file)
    if study is not None and _is_folder(study):
        if changes_of(options) or options.get("model") or options.get("out"):
            raise InputError(f"{quote(study)} is a study folder, which is read as it is; only --seeds applies to it")
        seeds = options.get("seeds")
        lives = lives_of(twin, stored_at(study), seeds=None if seeds is None else set(parse_seeds(seeds)))
    else:
        plan = _check_plan(twin, file, study, options)
        await carry_out(plan, options)
        lives = lives_of(twin, stored_at(plan.folder), {c.id for c in plan.conditions}, set(plan.seeds))
    lives = lives.of_its_model(twin).with_games(checking.FEWEST_GAMES, f"a check needs {checking.FEWEST_GAMES} games")
    return TwinCheck(await checking.check(twin, lives.used), lives)


def _check_plan(twin: Twin, file: Path, study: PathArg | None, options: CheckOptions) -> Plan:
    check_keywords(options, CheckOptions)
    game = game_named(twin.file.game)
    stated = study_named(study or game.name)
    if study is None:
        seats = ({k: [v] for k, v in s.settings.items() if k in game.settings.model_fields} for s in twin.file.seats)
        stated = replace(stated, cases=[stated.cases[0] | seat for seat in seats], root=Path())
    name = options.get("model") or named_by(twin.file.model, quote(file))
    conditions = played_by(game_named(stated.game), stated, name, changes_of(options), twin.file.model)
    for condition in (standing_in(twin, condition) for condition in conditions):
        if not condition.twins:
            raise InputError(f"the twin of {twin.model} cannot stand in for {name}, which is simulated")
        _ = condition.extrapolation
    given = options.get("seeds")
    fresh = (seed for seed in (count() if given is None else parse_seeds(given)) if not twin.learned_from(seed))
    if len(seeds := list(islice(fresh, _GAMES_CHECKED if given is None else None))) < checking.FEWEST_GAMES:
        raise InputError(f"a check needs {checking.FEWEST_GAMES} seeds that the twin was not fitted on")
    folder = path_of(options.get("out") or _beside(file, "check"))
    heading = Heading(game.name, stated.name, stated.description)
    return planned(folder, heading, conditions, seeds, options)
