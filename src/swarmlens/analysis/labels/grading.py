"""Grading by a model. It is a job like any other, and so has the journal, the cap and batches."""

import json
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache, partial
from itertools import product
from math import inf
from pathlib import Path
from typing import Annotated, Any, NamedTuple

from pydantic import BaseModel, BeforeValidator, WithJsonSchema, create_model

from swarmlens.analysis.labels.items import items_of, rubric_of
from swarmlens.core.group import Group
from swarmlens.core.model_agent import ModelAgent
from swarmlens.core.prompts import View
from swarmlens.core.questions import Place
from swarmlens.core.results.rubric import Channel, Rubric, RubricQuestion
from swarmlens.core.settings import Settings
from swarmlens.errors import CheckFailed, InputError
from swarmlens.models.aliases import aliased
from swarmlens.models.model import Model
from swarmlens.models.parsing import Answer
from swarmlens.runner.condition import Condition, Design, Job, Outcome
from swarmlens.runner.forecast import FORESEEN
from swarmlens.runner.replay import ReplayClient
from swarmlens.runner.stored import StoredStudy
from swarmlens.runner.study import Study, Sweep
from swarmlens.runner.sweep import conditions_of
from swarmlens.store.database import reading, writing
from swarmlens.store.journal import Journal
from swarmlens.store.labels import Label, Labels
from swarmlens.store.ledger import Ledger, StoredTrial
from swarmlens.text import digest, fold

_ROLE, _PURPOSE = "grader", "grading"


class GradingSettings(Settings):
    prompt_folder = Path(__file__).with_name("prompts")

    graded: str = ""
    """The condition whose games are graded, as an estimate names it."""


class Grades(BaseModel):
    """One game's answers, by item and question. An item whose grade was unreadable has None for each."""

    answers: dict[str, dict[str, str | None]]
    asked: int = 0
    """How many items were not settled under another cap on tokens."""


@dataclass(frozen=True)
class ItemView(View):
    background: str
    guide: str
    questions: tuple[RubricQuestion, ...]
    text: str


def _choice(question: RubricQuestion, given: object) -> str:
    if not isinstance(given, str | int) or (choice := question.choice(str(given))) is None:
        raise ValueError("not a choice")
    return choice


@cache
def _response_model(questions: tuple[RubricQuestion, ...]) -> type[Answer]:
    fields: dict[str, Any] = {
        question.name: (Annotated[str, BeforeValidator(partial(_choice, question)), WithJsonSchema(schema)], ...)
        for question in questions
        for schema in [{"type": "string", "enum": list(question.choices)}]
    }
    return create_model("Grade", __base__=Answer, **fields)


def _view(rubric: Rubric[Any], channel: Channel, text: str) -> ItemView:
    return ItemView("item.txt", (), rubric.background, channel.guide, channel.questions, text)


class _Query(NamedTuple):
    place: Place
    view: ItemView
    response_model: type[Answer]


@dataclass(frozen=True)
class _Games:
    """The games of one condition that are to be graded. Each is read when its turn comes."""

    study: StoredStudy
    rubric: Rubric[Any]
    channels: Sequence[Channel]
    trials: Mapping[int, StoredTrial]
    other_caps: Sequence[Model] = ()
    """The grader as it has been run on this folder with other values of `max_tokens`."""

    async def grade(self, group: Group) -> Outcome:
        queries = {
            item.name: _Query(
                Place(item.agent, f"grade-{channel.name}", item.step),
                _view(self.rubric, channel, item.text),
                _response_model(channel.questions),
            )
            for _, record in self.study.records([self.trials[group.seed]] if group.seed in self.trials else [])
            for channel, item in items_of(self.rubric, record, self.channels)
        }
        known = await self._settled(group, queries) if self.other_caps else {}
        asked = [name for name in queries if name not in known]
        grades = await group.together(group.ask_with_view(_ROLE, *queries[name]) for name in asked)
        known |= dict(zip(asked, grades, strict=True))
        answers = {
            name: dict(known[name] or dict.fromkeys(q.response_model.model_fields)) for name, q in queries.items()
        }
        return Outcome({FORESEEN: len(asked)}, Grades(answers=answers, asked=len(asked)))

    async def _settled(self, group: Group, queries: Mapping[str, _Query]) -> dict[str, Answer | None]:
        """What the journal holds under other caps. Only an item that a lower cap cut off is worth asking again."""
        grader, known = group.team[_ROLE], dict[str, Answer | None]()
        assert isinstance(grader, ModelAgent)
        with reading(self.study.folder) as database:
            for model, (name, query) in product(self.other_caps, queries.items()):
                earlier = replace(grader, model=model, client=ReplayClient(Journal(database)), tally=Counter())
                with suppress(CheckFailed):  # It was not asked under that cap.
                    answer = known.get(name) or await replace(group, team={_ROLE: earlier}).ask_with_view(_ROLE, *query)
                    lower = (model.max_tokens or inf) < (grader.model.max_tokens or inf)
                    if not (lower and earlier.tally["cut_off_replies"]):
                        known[name] = answer
        return known

    def job(self) -> Job:
        @cache
        def most_items() -> int:
            records = self.study.records(list(self.trials.values()))
            return max(sum(1 for _ in items_of(self.rubric, record, self.channels)) for _, record in records)

        return Job(self.grade, most_items)


def gradings(
    study: StoredStudy, models: Sequence[str], changes: Sweep, channels: Sequence[Channel], seeds: Sequence[int]
) -> list[Condition]:
    """A condition for each grader and each of the study's conditions."""
    if not models or any(fold(model.rpartition("=")[2].partition(":")[0]) in ("sim", "twin") for model in models):
        raise InputError("a grader must be a language model, as in --model openai:NAME")
    for name in {"patch", "graded"} & set(map(fold, changes)):
        raise InputError(f"{name} is not an option of a grader")
    rubric, wanted, conditions = rubric_of(study), set(seeds), list[Condition]()
    graders = Study("grading", "grading", "", [], [], [{}], Path())
    views = [_view(rubric, channel, "An item.") for channel in channels]
    seating = replace(
        study.game,
        name="grading",
        version=1,
        settings=GradingSettings,
        team={_ROLE: _ROLE},
        record=Grades,
        sample_views=lambda settings: views,
    )
    stated = conditions_of(seating, graders, models, changes)
    if len(set(map(rater_of, stated))) < len(stated):
        raise InputError("max_tokens takes one value, since it makes no other grader; raise it after any cut-offs")
    with reading(study.folder) as database:
        used = [Model(**design["team"][_ROLE]) for design in Ledger(database).designs(_PURPOSE).values()]
    for design in study.designs:
        if trials := {trial.seed: trial for trial in study.counted(design) if trial.seed in wanted}:
            # More games make another condition, which finds the earlier grades in the journal.
            scope = digest([rubric.version, rubric.background, channels, list(trials)]).hex()
            purpose = {"purpose": _PURPOSE, "condition": design.id, "scope": scope}
            for grader in stated:
                job = _Games(study, rubric, channels, trials, _other_caps(grader.models[0], used)).job()
                settings = grader.settings.model_copy(update={"graded": _described(study, design)})
                conditions.append(replace(grader, job=job, settings=settings, purpose=purpose))
    return conditions


def _other_caps(grader: Model, used: Sequence[Model]) -> list[Model]:
    """In the order in which they were first run. An import may know them only by an alias."""
    uncapped = aliased(grader.identity | {"max_tokens": None})
    caps = dict.fromkeys(m.max_tokens for m in used if aliased(m.identity | {"max_tokens": None}) == uncapped)
    return [Model.model_validate(grader.identity | {"max_tokens": cap}) for cap in caps if cap != grader.max_tokens]


def _described(study: StoredStudy, design: Design) -> str:
    return ", ".join(f"{name}={value}" for name, value in study.swept[design.id].items()) or design.id


def rater_of(grading: Condition) -> str:
    """The model's name, with whatever else can change its answers, so that two graders never share labels."""
    (model,), usual = grading.models, GradingSettings().identity()
    options = {name: value for name, value in model.stored_identity.items() if value != model.name}
    options |= {name: value for name, value in grading.settings.identity().items() if value != usual.get(name)}
    # A cap on tokens decides only whether there is a grade, so a higher one fills the same grader's gaps.
    stated = [f"{k}={json.dumps(v)}" for k, v in sorted(options.items()) if k not in ("graded", "max_tokens")]
    return f"{model.name} ({', '.join(stated)})" if stated else model.name


def keep(folder: Path, conditions: Sequence[Condition]) -> None:
    """Turn the grades of the leading complete seeds into labels."""
    with writing(folder) as database:
        ledger = Ledger(database)
        for grading in conditions:
            Labels(database).put(str(grading.purpose["condition"]), _labels(ledger, grading))


def _labels(ledger: Ledger, grading: Condition) -> Iterator[Label]:
    rater = rater_of(grading)
    for trial in [trial for trial in ledger.trials(grading.id) if trial.counted]:
        for item, answers in Grades.model_validate_json(ledger.record(trial.number)).answers.items():
            yield from (Label(trial.seed, item, question, "model", rater, value) for question, value in answers.items())
