"""From one async function to a whole game, and from a stored description back to one that can be read."""

import inspect
import re
from collections.abc import Callable, Coroutine, Mapping, Sequence
from dataclasses import fields, replace
from functools import wraps
from pathlib import Path
from typing import Any, TypeVar

from jinja2 import Environment, TemplateSyntaxError
from pydantic import create_model

from swarmlens.core.game import Game, Simulated
from swarmlens.core.generic_edits import KEYWORD_EDITS, Silence
from swarmlens.core.group import Group
from swarmlens.core.record import Record
from swarmlens.core.results.damage import FAILED_AT, failed_at
from swarmlens.core.results.samples import Measure
from swarmlens.core.rule_agent import Rule, RuleAgent, at_random
from swarmlens.core.settings import Settings, Source, Value
from swarmlens.core.variables import FORMAT_NOTE
from swarmlens.defences.playing import as_declared, defended, with_added_settings
from swarmlens.errors import InputError
from swarmlens.kit.checks import check_declared, check_edits_applied, check_names, checked, located
from swarmlens.kit.data import data_of, with_data
from swarmlens.kit.hiding import check_hidden
from swarmlens.kit.reported import with_checked_parts
from swarmlens.kit.sources import former_version_of, version_of
from swarmlens.text import pick, quote

S = TypeVar("S", bound=Settings)
Play = Callable[[S, Group], Coroutine[Any, Any, Any]]

_SYSTEM = "You are one of a group of agents."
_RETRY = "Your last reply to this question could not be used, because {{ problem }}. Reply again in the format above."
_INVALID_RATE = Measure("invalid_rate", headline=True, definition="The share of questions that got no valid answer.")


def game(
    settings: type[S],
    *,
    measures: Sequence[str | Measure],
    definitions: Mapping[str, str] | None = None,
    prompts: Mapping[str, str] | None = None,
    simulated: Mapping[str, Rule | Simulated] | None = None,
    private: Sequence[str] = (),
    roles: Sequence[str] | Mapping[str, str] = ("a",),
    version: int = 1,
    **parts: Any,
) -> Callable[[Play[S]], Game[S, Any]]:
    """Make a game of `async def play(settings, group)`, which returns its measures by name.

    measures: names of shares from 0 to 1, or `Measure(name, lowest, highest)`. Other returned values are labels.
    definitions: a sentence for each measure, by name, that the report shows beside it.
    prompts: a Jinja template for each kind of question, and optionally `system`. The answer's format is added.
    simulated: keyless agents by name. The first is the default, and `random` is always there.
    private: fields of answers that no other agent may be shown, for `swarmlens conform` to check.
    roles: the first is filled by `--model`, and the others follow it unless given. A dict gives each its default.
    version: raise it when a library changes the rules. Edits to the game's code and data files are noticed.
    parts: any other field of `Game`, such as `figures`, `claims`, `scene` or `rubric`. The `description`
        is by default the docstring of `play`, or else that of its file.

    With the parts `record` and `measure`, `play` returns a record of its own, from which the measures are computed.
    Such a game lives in a package, and its `version` alone tells one set of its rules from another.
    """
    known = [field.name for field in fields(Game) if field.name not in ("settings", "play", "team", "has_code")]
    parts = {pick("option of @game:", name, known): part for name, part in parts.items()}
    has_record = "record" in parts
    declared = [_as_measure(measure, has_record) for measure in _listed(measures)]
    declared = _with_definitions(declared, definitions or {})
    if not has_record:
        check_declared(settings, declared, _listed(roles))
        simulated = {**(simulated or {}), "random": at_random}
    agents = {name: RuleAgent(agent) if callable(agent) else agent for name, agent in (simulated or {}).items()}
    templates = None if has_record and prompts is None else _templates(prompts)

    def define(play: Play[S]) -> Game[S, Any]:
        if not inspect.iscoroutinefunction(play):
            raise InputError(f"write `async def {play.__name__}`, and `await` each question")
        description = inspect.cleandoc(play.__doc__ or play.__globals__.get("__doc__") or "")
        defined: Game[S, Any] = Game(
            **{"name": play.__module__, "description": description, **parts},
            version=version,
            settings=settings if templates is None else _extended(settings, play, templates=templates),
            play=play,
            measures=declared,
            team=_team(roles, agents),
            simulated=agents,
            private=_listed(private),
        )
        if has_record:
            return defended(replace(defined, play=_checking_hidden(play)))
        return defended(with_added_settings(_keeping_its_trace(defined), has_adversary=bool(defined.adversary)))

    return define


def _checking_hidden(play: Play[S]) -> Play[S]:
    @wraps(play)
    async def played(settings: S, group: Group) -> Any:
        record = await play(settings, group)
        await check_hidden(play, settings, group)
        return record

    return played


def _listed(names: Any) -> list[Any]:
    return [names] if isinstance(names, str | Measure) else list(names)


def _as_measure(measure: str | Measure, chooses_headlines: bool) -> Measure:
    if isinstance(measure, str):
        return Measure(measure, headline=True)
    return measure if chooses_headlines else measure._replace(headline=True)


def _with_definitions(measures: Sequence[Measure], definitions: object) -> list[Measure]:
    if not isinstance(definitions, Mapping) or not all(isinstance(text, str) for text in definitions.values()):
        raise InputError('definitions holds a sentence for each measure, as in definitions={"correct": TEXT}')
    names = [measure.name for measure in measures]
    given = {pick("measure", name, names): text for name, text in definitions.items()}
    return [measure._replace(definition=given.get(measure.name, measure.definition)) for measure in measures]


def _team(roles: Sequence[str] | Mapping[str, str], agents: Mapping[str, object]) -> Mapping[str, str]:
    if isinstance(roles, Mapping):
        return roles
    if not agents:
        raise InputError("a game with no simulated agent gives each role its default model, as in roles={ROLE: MODEL}")
    first, *others = _listed(roles)
    return {first: f"sim:{next(iter(agents))}", **dict.fromkeys(others, first)}


def _templates(prompts: object) -> dict[str, str]:
    """Return the templates by file name. Their text feeds condition ids, so it never changes."""
    if not isinstance(prompts, Mapping):
        raise InputError('prompts holds a template for each kind of question, as in prompts={"turn": TEXT}')
    templates = {"system.txt": _SYSTEM, "retry.txt": _RETRY}
    for kind, text in prompts.items():
        if not re.fullmatch(r"\w+", kind, re.ASCII):
            raise InputError(f"a kind of question is one word, not {quote(kind)}")
        template = text.strip()
        if kind not in ("system", "retry"):
            template += f"\n\n{FORMAT_NOTE}\n{{{{ answer_schema }}}}"
        try:
            Environment().parse(template)
        except TemplateSyntaxError as error:
            raise InputError(f"the prompt {kind}, line {error.lineno}: {error.message}") from None
        templates[f"{kind}.txt"] = template
    return templates


def _extended(settings: type[S], play: Play[S], **class_variables: object) -> type[S]:
    return type(settings.__name__, (settings,), {**class_variables, "__module__": play.__module__})


def _keeping_its_trace(defined: Game[S, Any]) -> Game[S, Record]:
    """Complete a game that returns its measures. Its record is its trace, and its version follows its code."""
    play, measures = defined.play, defined.measures
    if not (file := Path(play.__globals__.get("__file__", ""))).is_file():
        raise InputError("a game must be defined in a file; in a notebook, save it with %%writefile")

    async def played(settings: S, group: Group) -> Record:
        with located(file.parent), group.playing(), data_of(settings).watching(settings):
            result = await play(settings, group)
        assert group.recorder
        await check_hidden(play, settings, group)
        check_edits_applied(settings, group)
        returned = checked(result, measures, settings)
        check_names([*defined.settings.model_fields, *returned], measures, list(defined.team))
        return Record.of(group.recorder, returned, defined.private)

    edit_kinds = (*defined.settings.edit_kinds, *KEYWORD_EDITS)
    traced = replace(
        with_checked_parts(defined, file),
        settings=_extended(with_data(defined.settings, file), play, edit_kinds=edit_kinds),
        play=played,
        version=version_of(file, defined.version),
        former_version=former_version_of(file, defined.version),
    )
    return _with_record(traced, [*measures, _INVALID_RATE])


def _with_record(defined: Game[S, Any], measures: Sequence[Measure]) -> Game[S, Record]:
    def measure(settings: Settings, record: Record) -> dict[str, Value]:
        # An agent that a patch has silenced was not asked, and so has not failed.
        silences = [edit for edit in settings.edits if isinstance(edit, Silence)]
        asked = [turn for turn in record.turns if turn.origin == "agent"]
        asked = [turn for turn in asked if not any(edit.hits(turn.place) for edit in silences)]
        invalid_rate = sum(turn.answer is None for turn in asked) / len(asked) if asked else None
        row = dict.fromkeys(measure.name for measure in measures) | record.measures | {"invalid_rate": invalid_rate}
        if invalid_rate:
            row[FAILED_AT] = failed_at({turn.place: turn.answer is not None for turn in asked})
        return row

    return replace(defined, measures=measures, measure=measure, trace=lambda settings, group, record: record.narrated())


def described(name: str, designs: Sequence[Mapping[str, Any]]) -> Game[Any, Record]:
    """Return the game as a folder describes it. That is enough to read the folder, so no folder ever has code run."""

    async def unplayable(settings: Settings, group: Group) -> Record:
        raise InputError(f"playing this again needs the game's code; add --game {name} (in Python, game=)")

    values = {setting: value for design in designs for setting, value in design["settings"].items()}
    base, stakes = as_declared(designs)
    hashes = [f"{setting}_hash" for setting, field in base.model_fields.items() if field.annotation is Source]
    own = [setting for setting in values if setting not in (*base.model_fields, *hashes)]
    types: dict[str, Any] = {setting: (bool if type(values[setting]) is bool else Any, None) for setting in own}
    settings = create_model("Described", __base__=base, **types)
    settings.edit_kinds = KEYWORD_EDITS
    spans = {measure: span for design in designs for measure, *span in design["declared"]["measures"]}
    # Release 0.2.0 stored no words.
    declared = [{"description": "", "main": [], "definitions": {}} | design["declared"] for design in designs]
    definitions = {measure: str(text) for one in declared for measure, text in one["definitions"].items()}
    definitions[_INVALID_RATE.name] = _INVALID_RATE.definition
    main = declared[-1]["main"] if designs else []
    measures = [
        Measure(measure, *span)._replace(headline=True, main=measure in main, definition=definitions.get(measure, ""))
        for measure, span in spans.items()
    ]
    team = {role: model for design in designs for role, model in design["declared"]["team"].items()}
    names = (model["name"].removeprefix("sim:") for design in designs for model in design["team"].values())
    readable: Game[Any, Record] = Game(
        name=name,
        version=designs[-1]["version"] if designs else 0,
        settings=settings,
        play=unplayable,
        description=str(declared[-1]["description"]) if designs else "",
        measures=measures,
        team=team or {"a": "sim:random"},
        simulated=dict.fromkeys(names, RuleAgent(at_random)),
        stakes=stakes,
        has_code=False,
    )
    return defended(_with_record(readable, measures))
