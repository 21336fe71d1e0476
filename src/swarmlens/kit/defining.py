"""From one async function to a whole game, and from a stored description back to one that can be read."""

import math
import re
from collections.abc import Callable, Coroutine, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from pydantic import create_model

from swarmlens.errors import InputError
from swarmlens.kit import edits
from swarmlens.kit.group import Group, Rule, Scripted
from swarmlens.kit.record import Record, transcript
from swarmlens.kit.sources import version_of
from swarmlens.models.placeholder import placeholder
from swarmlens.text import quote
from swarmlens.trials.game import Game, Measure
from swarmlens.trials.model_agent import TALLIES
from swarmlens.trials.settings import Settings, Value
from swarmlens.trials.trial import Trial

S = TypeVar("S", bound=Settings)
Play = Callable[[S, Group], Coroutine[Any, Any, Mapping[str, object]]]

_SYSTEM = "You are one of a group of agents."
_FORMAT = "\n\nReply with one JSON object and nothing else. It must fit this schema:\n{{ answer_schema }}"
_RETRY = "Your last reply to this question could not be used, because {{ problem }}. Reply again in the format above."
_TAKEN = {"trial", "trials", "seed", "status", "counted", "condition", "model", "simulated", "invalid_rate", *TALLIES}


def game(
    settings: type[S],
    *,
    prompts: Mapping[str, str],
    measures: Sequence[str | Measure],
    simulated: Mapping[str, Rule] | None = None,
    private: Sequence[str] = (),
    roles: Sequence[str] = ("a",),
    version: int = 1,
) -> Callable[[Play[S]], Game[S, Record]]:
    """Make a game of `async def play(settings, group)`, which returns its measures by name.

    prompts: a Jinja template for each kind of question, and optionally `system`. The answer's format is added.
    measures: names of shares from 0 to 1, or `Measure(name, lowest, highest)`. Other returned values are labels.
    simulated: keyless agents by name. The first is the default, and `random` is always there.
    private: fields of answers that no other agent may be shown, for `swarmlens conform` to check.
    roles: the first is filled by `--model`, and the others follow it unless given.
    version: raise it when data or a library changes the rules. Edits to the file, or those beside it, are noticed.
    """
    declared = [Measure(m, headline=True) if isinstance(m, str) else m._replace(headline=True) for m in measures]
    for name in (name for name in (*settings.model_fields, *(m.name for m in declared)) if name in _TAKEN):
        raise InputError(f"{name} is a column of every result; give your setting or measure another name")
    for name, field in settings.model_fields.items():
        if not isinstance(field.default, Value):
            raise InputError(f"the setting {name} needs a default that is a number, text, true, false or None")
    for name in (name for name in prompts if not re.fullmatch(r"\w+", name, re.ASCII)):
        raise InputError(f"a kind of question is one word, not {quote(name)}")
    asked = {kind: text.strip() + _FORMAT * (kind not in ("system", "retry")) for kind, text in prompts.items()}
    templates = {f"{kind}.txt": text for kind, text in ({"system": _SYSTEM, "retry": _RETRY} | asked).items()}
    rules = {name: Scripted(rule) for name, rule in ({**(simulated or {})} | {"random": _random}).items()}

    def define(play: Play[S]) -> Game[S, Record]:
        if not (file := Path(play.__globals__.get("__file__", ""))).is_file():
            raise InputError("a game must be defined in a file; in a notebook, save it with %%writefile")

        async def played(stated: S, trial: Trial) -> Record:
            group = Group(stated, trial)
            returned = _checked(await play(stated, group), declared, stated)
            turns = group.turns()
            unanswered = sum(turn.answer is None for turn in turns) / len(turns) if turns else None
            return Record(turns=turns, measures=returned | {"invalid_rate": unanswered})

        extended = type(
            settings.__name__,
            (settings,),
            {"templates": templates, "edit_kinds": edits.EDITS, "__module__": play.__module__},
        )
        team = dict.fromkeys(roles, roles[0]) | {roles[0]: f"sim:{next(iter(rules))}"}
        every = [*declared, Measure("invalid_rate", headline=True)]
        base = _game(play.__module__, version_of(file, version), extended, team, rules, every)
        return replace(base, play=played, private=private, declared={"measures": [m[:3] for m in every], "team": team})

    return define


def described(name: str, designs: Sequence[Mapping[str, Any]]) -> Game[Any, Record]:
    """The game as a folder describes it. That is enough to read the folder, so no folder ever has code run."""
    values = {setting: value for design in designs for setting, value in design["settings"].items()}
    own = [setting for setting in values if setting not in (*Settings.model_fields, "prompts_hash")]
    fields: dict[str, Any] = {setting: (bool if type(values[setting]) is bool else Any, None) for setting in own}
    settings = create_model("Described", __base__=Settings, **fields)
    settings.edit_kinds = edits.EDITS
    spans = {measure: span for design in designs for measure, *span in design["declared"]["measures"]}
    team = {role: model for design in designs for role, model in design["declared"]["team"].items()}
    names = (model["name"].removeprefix("sim:") for design in designs for model in design["team"].values())
    measures = [Measure(measure, *span)._replace(headline=True) for measure, span in spans.items()]
    version = designs[-1]["version"] if designs else 0
    return _game(
        name, version, settings, team or {"a": "sim:random"}, dict.fromkeys(names, Scripted(_random)), measures
    )


def _game(
    name: str,
    version: int,
    settings: type[Any],
    team: Mapping[str, str],
    rules: Mapping[str, Scripted],
    measures: Sequence[Measure],
) -> Game[Any, Record]:
    async def unplayable(settings: Settings, trial: Trial) -> Record:
        raise InputError(f"playing this again needs the game's code; add --game {name} (in Python, game=)")

    return Game(
        name=name,
        version=version,
        settings=settings,
        record=Record,
        play=unplayable,
        team=team,
        roles=lambda settings: list(team),
        simulated=rules,
        token_cap=4_000,
        most_questions=lambda settings: 0,
        seeds_alike=False,
        sample_views=lambda settings: (),
        measures=measures,
        measure=lambda settings, record: dict.fromkeys(measure.name for measure in measures) | record.measures,
        transcript=transcript,
        cone=edits.cone,
    )


def _random(seen: dict[str, Any], luck: float) -> Any:
    return placeholder(seen["answer_schema"], int(luck * 720_720))  # Which any count of choices up to 16 divides.


def _checked(returned: object, measures: Sequence[Measure], settings: Settings) -> dict[str, Value]:
    """A value outside its stated range would be given a wrong interval."""
    if not isinstance(returned, Mapping):
        raise InputError("the game must return a dict of its measures")
    values = {name: value.item() if isinstance(value, np.generic) else value for name, value in returned.items()}
    for name, value in values.items():
        if not isinstance(value, Value) or (isinstance(value, float) and not math.isfinite(value)):
            raise InputError(f"the game returned {quote(value)} as {name}; return a number, text or None")
        if name in _TAKEN or name in type(settings).model_fields:
            raise InputError(f"the game returned {name}, which is already a column; give it another name")
    for name, lowest, highest, *_ in measures:
        if name not in values:
            raise InputError(f"the game did not return its measure {name}; return None where it has no meaning")
        top, value = getattr(settings, highest) if isinstance(highest, str) else highest, values[name]
        if value is not None and (isinstance(value, str) or not lowest <= value <= top):
            raise InputError(
                f"{name} is {quote(value)}, outside {lowest} to {top}; declare Measure(name, lowest, highest)"
            )
        values[name] = int(value) if isinstance(value, bool) else value
    return values
