"""From one async function to a whole game, and from a stored description back to one that can be read."""

import inspect
import re
from collections.abc import Callable, Coroutine, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar

from jinja2 import Environment, TemplateSyntaxError
from pydantic import create_model

from swarmlens.errors import InputError
from swarmlens.kit import edits
from swarmlens.kit.agents import Rule, Scripted, at_random
from swarmlens.kit.checks import check_declared, check_names, checked, located
from swarmlens.kit.data import data_of, with_data
from swarmlens.kit.group import Group
from swarmlens.kit.record import Record, transcript
from swarmlens.kit.sources import former_version_of, version_of
from swarmlens.text import quote
from swarmlens.trials.game import Game, Measure
from swarmlens.trials.settings import Settings
from swarmlens.trials.trial import Trial

S = TypeVar("S", bound=Settings)
Play = Callable[[S, Group], Coroutine[Any, Any, Mapping[str, object]]]

_SYSTEM = "You are one of a group of agents."
_FORMAT = "\n\nReply with one JSON object and nothing else. It must fit this schema:\n{{ answer_schema }}"
_RETRY = "Your last reply to this question could not be used, because {{ problem }}. Reply again in the format above."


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
    version: raise it when a library changes the rules. Edits to the game's code and data files are noticed.
    """
    private, roles = ([names] if isinstance(names, str) else list(names) for names in (private, roles))
    listed = [measures] if isinstance(measures, str | Measure) else measures
    declared = [Measure(m, headline=True) if isinstance(m, str) else m._replace(headline=True) for m in listed]
    check_declared(settings, declared, roles)
    if not isinstance(prompts, Mapping):
        raise InputError('prompts holds a template for each kind of question, as in prompts={"turn": TEXT}')
    for name in (name for name in prompts if not re.fullmatch(r"\w+", name, re.ASCII)):
        raise InputError(f"a kind of question is one word, not {quote(name)}")
    asked = {kind: text.strip() + _FORMAT * (kind not in ("system", "retry")) for kind, text in prompts.items()}
    templates = {f"{kind}.txt": text for kind, text in ({"system": _SYSTEM, "retry": _RETRY} | asked).items()}
    for name, text in templates.items():
        try:
            Environment().parse(text)
        except TemplateSyntaxError as error:
            raise InputError(f"the prompt {name.removesuffix('.txt')}, line {error.lineno}: {error.message}") from None
    rules = {name: Scripted(rule) for name, rule in ({**(simulated or {})} | {"random": at_random}).items()}

    def define(play: Play[S]) -> Game[S, Record]:
        if not (file := Path(play.__globals__.get("__file__", ""))).is_file():
            raise InputError("a game must be defined in a file; in a notebook, save it with %%writefile")
        if not inspect.iscoroutinefunction(play):
            raise InputError(f"write `async def {play.__name__}`, and `await` each question")

        async def played(stated: S, trial: Trial) -> Record:
            group = Group(stated, trial)
            with located(file.parent), group.watching(), data_of(stated).watching(stated):
                result = await play(stated, group)
            turns, returned = group.turns(), checked(result, declared, stated)
            check_names([*settings.model_fields, *returned], declared, roles)
            unanswered = sum(turn.answer is None for turn in turns) / len(turns) if turns else None
            return Record(turns=turns, measures=returned | {"invalid_rate": unanswered}, private=list(private))

        extended = type(
            settings.__name__,
            (with_data(settings, file),),
            {"templates": templates, "edit_kinds": edits.EDITS, "__module__": play.__module__},
        )
        team = dict.fromkeys(roles, roles[0]) | {roles[0]: f"sim:{next(iter(rules))}"}
        every = [*declared, Measure("invalid_rate", headline=True)]
        base = _game(play.__module__, version_of(file, version), extended, team, rules, every)
        base = replace(base, former_version=former_version_of(file, version))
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
        name, version, settings, team or {"a": "sim:random"}, dict.fromkeys(names, Scripted(at_random)), measures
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
