"""A condition: one point of a sweep, with the team that plays it."""

import json
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from itertools import chain
from typing import Any, NamedTuple, Self

from pydantic import BaseModel

from swarmlens.circuits.twin import Twin, parse_twin
from swarmlens.core.game import Game, Simulated
from swarmlens.core.group import Group
from swarmlens.core.prompts import Prompts
from swarmlens.core.results.samples import Row
from swarmlens.core.revisable import Revisable
from swarmlens.core.settings import Settings, Source, Value
from swarmlens.defences.playing import declaration_of
from swarmlens.models.aliases import aliased, respell, without_keys
from swarmlens.models.model import SAMPLING, Model
from swarmlens.runner.twinned import TWIN, TwinName, Twinned, twinning_of
from swarmlens.store.database import Database
from swarmlens.text import digest, pick, short_id

AnyGame = Game[Any, Any]
SIMULATED = "sim:"
PATCH = "patch"


class StoredName(str):
    """The name of a simulated agent in a stored team, with the identity that it had then."""

    identity: Mapping[str, Value]

    @classmethod
    def of(cls, identity: Mapping[str, Value]) -> Self:
        named = cls(identity["name"])
        named.identity = identity
        return named


class Outcome(NamedTuple):
    measures: Row
    record: BaseModel | None
    """None for work that is never stored."""


@dataclass(frozen=True)
class Job:
    """What is done once for each seed: a trial, a replicate, a block of probes or a grading. One runner serves all."""

    run: Callable[[Group], Awaitable[Outcome]]
    most_questions: Callable[[], int]
    """How many times one run can call `ask`, or 0 if that is not known."""
    seeds_alike: bool = False
    """Whether every seed asks about the same, so that a dry run of one serves all."""


@dataclass(frozen=True)
class Condition:
    """A condition that can be played. Its team holds only the roles that have a seat."""

    game: AnyGame
    settings: Settings
    team: Mapping[str, Model | str]
    """For each role, a language model or the name of a simulated agent."""
    purpose: Mapping[str, Value] = field(default_factory=dict)
    """With a `purpose`, such as a patch or grading, the trials share the folder's journal and are in no summary."""
    job: Job | None = None
    """What its team does in place of playing the game."""

    def simulated(self, name: str) -> Simulated:
        if isinstance(name, TwinName):
            return Twinned(name.twin, twinning_of(self.game))
        agent = self.game.simulated[pick("simulated agent", name.removeprefix(SIMULATED), self.game.simulated)]
        if not isinstance(agent, Revisable):
            return agent
        return agent.from_identity(name.identity) if isinstance(name, StoredName) else agent.for_settings(self.settings)

    @property
    def models(self) -> list[Model]:
        return [model for model in self.team.values() if isinstance(model, Model)]

    @cached_property
    def twins(self) -> dict[str, Twin]:
        return {role: name.twin for role, name in self.team.items() if isinstance(name, TwinName)}

    @property
    def has_fit(self) -> bool:
        """Whether a twin plays whose weights are uncertain, as those written by hand are not."""
        return any(twin.file.refits for twin in self.twins.values())

    @property
    def twin_answers(self) -> tuple[int, ...]:
        """For each twin whose weights are uncertain, the number of answers that its seat here was fitted on."""
        fitted = ((role, twin) for role, twin in self.twins.items() if twin.file.refits)
        return tuple(twinning_of(self.game).fitted_seat(twin, self.settings, role).answers for role, twin in fitted)

    @cached_property
    def extrapolation(self) -> str:
        """The settings under which its twins were not fitted. A twin that cannot play at all is an error."""
        outside = (twinning_of(self.game).extrapolation(twin, self.settings, role) for role, twin in self.twins.items())
        versions = {twin.file.game_version for twin in self.twins.values() if twin.file.game == self.game.name}
        older = [f"game_version={self.game.version} (fitted at {other})" for other in versions - {self.game.version}]
        return "; ".join(dict.fromkeys(chain(*outside, older)))

    @property
    def prompts(self) -> Prompts:
        return _prompts(self.settings.prompts)

    @cached_property
    def _team(self) -> dict[str, dict[str, Any]]:
        return {role: self._identity_of(model) for role, model in self.team.items()}

    def _identity_of(self, model: Model | str) -> dict[str, Any]:
        if isinstance(model, Model):
            return model.identity
        identity = {**self.simulated(model).identity(), "name": model}
        if isinstance(model, StoredName) and identity == model.identity:
            return dict(model.identity)  # As it was spelled, since 6 and 6.0 are equal and hash apart.
        return identity

    @cached_property
    def id(self) -> str:
        """A hash of all that can change a trial. Trials are pooled only under one id."""
        team = self._team | {role: {"twin": twin.hash} for role, twin in self.twins.items()}  # Wherever its file lies.
        identity = [self.game.name, self.game.version, self.settings.identity(), team]
        # A patch is built from a stored condition, whose names a co-author may know only as aliases.
        hashed = digest(aliased([*identity, dict(self.purpose)]) if self.purpose else identity)
        return short_id(hashed)

    def store(self, database: Database) -> dict[str, Any]:
        """Store the files that the settings named, and return the design that refers to them."""
        sources = self.settings.sources()
        files = {name: {file: database.put(data) for file, data in s.files.items()} for name, s in sources.items()}
        if self.twins:
            files["twins"] = {role: database.put(twin.file.text().encode()) for role, twin in self.twins.items()}
        return self.design(files)

    def design(self, files: Mapping[str, Mapping[str, str]]) -> dict[str, Any]:
        design = {"version": self.game.version, "settings": self.settings.columns(), "files": files, "team": self._team}
        design |= {"extrapolation": self.extrapolation} if self.twins else {}
        if self.game.keeps_trace:  # With this, a folder can be read without the game's code.
            design["declared"] = {
                "measures": [measure[:3] for measure in self.game.measures],
                "team": self.game.team,
                "description": self.game.description,
                "main": [measure.name for measure in self.game.measures if measure.main],
                "definitions": {measure.name: measure.definition for measure in self.game.measures},
                "parts": self.game.reported_parts(),
                **declaration_of(self.game),
            }
        design |= {"aside": dict(self.purpose)} if self.purpose else {}
        return dict(respell(design, without_keys))


@dataclass(frozen=True)
class Design:
    """A condition as it was stored. Describing it needs nothing from the disk and no validation."""

    id: str
    game: AnyGame
    stored: Mapping[str, Any]
    twin_answers: tuple[int, ...] = ()
    """As for a `Condition`. A stored study reads it from its copies of the twins."""

    @property
    def team(self) -> dict[str, dict[str, Any]]:
        return dict(self.stored["team"])

    @cached_property
    def settings(self) -> Row:
        """A setting that is newer than the condition was at its default."""
        kind, stored = self.game.settings, self.stored["settings"]
        newer = [name for name in kind.model_fields if name not in stored and name not in kind.occasional]
        return {**stored, **{name: kind.model_fields[name].default for name in newer}}

    @cached_property
    def columns(self) -> Row:
        """The condition's part of a result row. A sampling column without a role's suffix is the first model's."""
        names = {role: model["name"] for role, model in self.team.items()}
        columns: Row = {
            "condition": self.id,
            "model": " + ".join(dict.fromkeys(names.values())),
            "simulated": any(name.startswith((SIMULATED, TWIN)) for name in names.values()),
            **({"extrapolation": self.stored["extrapolation"] or None} if "extrapolation" in self.stored else {}),
            **self.settings,
            **{f"model_{role}": names.get(role) for role in self.game.team},
            "game_version": self.stored["version"],
        }
        described: list[dict[str, Any]] = []
        for role, model in self.team.items():
            if "route" in model and model not in described and not self.game.is_program:
                suffix = f"_{role}" if described else ""
                columns |= {option + suffix: value for option, value in _options(model).items()}
                described.append(model)
        return columns

    @cached_property
    def facets(self) -> dict[tuple[str, str], Any]:
        """All in which two conditions can differ, by setting and role. A role with no seat has no facets."""
        settings = {**self.settings, "game_version": self.stored["version"]}
        facets = {(name, ""): value for name, value in settings.items()}
        for role, model in self.team.items():
            facets["model", role] = model["name"]
            stated = _options(model) if "route" in model else {"weights": digest(model).hex()[:8]}
            if self.game.is_program and role == next(iter(self.game.team)):
                continue  # Its requests have their own options.
            facets |= {(option, role): value for option, value in stated.items()}
        return facets

    def restore(self, database: Database) -> Condition:
        """The condition again, with the files as they were when it was first run."""
        values = {k: v for k, v in self.stored["settings"].items() if k in self.game.settings.model_fields}
        sources = dict(self.stored["files"])
        twins = sources.pop("twins", {})
        for name, files in sources.items():
            values[name] = Source(values[name], {file: database.get(blob) for file, blob in files.items()})
        team: dict[str, Model | str] = {
            role: Model(**model) if "route" in model else StoredName.of(model) for role, model in self.team.items()
        }
        team |= {role: TwinName.of(str(team[role]), _twin(database.get(blob))) for role, blob in twins.items()}
        return Condition(self.game, self.game.settings.model_validate(values), team, self.stored.get("aside", {}))


def _options(identity: Mapping[str, Any]) -> Row:
    options = {option: identity.get(option, Model.model_fields[option].default) for option in ("route", *SAMPLING)}
    return options | {"extra": json.dumps(identity["extra"], sort_keys=True) if "extra" in identity else None}


@lru_cache(maxsize=8)
def _twin(stored: bytes) -> Twin:
    return parse_twin(stored.decode(), "the folder's twin")


@lru_cache(maxsize=64)
def _prompts(source: Source) -> Prompts:
    return Prompts(source.files)
