"""A model as the grader of any texts. It is a job like any other, and so has the journal, the cap and batches."""

import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from typing import Annotated, Any, NamedTuple

from pydantic import BaseModel, BeforeValidator, WithJsonSchema, create_model

from swarmlens.core.game import Game
from swarmlens.core.group import Group
from swarmlens.core.prompts import View
from swarmlens.core.questions import Place
from swarmlens.core.results.rubric import RubricQuestion
from swarmlens.core.rule_agent import RuleAgent, at_random
from swarmlens.core.settings import Settings
from swarmlens.errors import InputError
from swarmlens.models.parsing import Answer
from swarmlens.runner.condition import Condition, Job, Outcome
from swarmlens.runner.forecast import FORESEEN
from swarmlens.runner.study import Study, Sweep
from swarmlens.runner.sweep import conditions_of
from swarmlens.store.ledger import Ledger
from swarmlens.text import fold

GRADER = "grader"
"""The one role."""


class GradingSettings(Settings):
    prompt_folder = Path(__file__).with_name("prompts")

    graded: str = ""
    """The condition whose games are graded, as an estimate names it."""


class Grades(BaseModel):
    """One seed's answers, by item and question. An item whose grade was unreadable has None for each."""

    answers: dict[str, dict[str, str | None]]
    asked: int = 0
    """How many items were not settled already."""


@dataclass(frozen=True)
class ItemView(View):
    background: str
    guide: str
    questions: tuple[RubricQuestion, ...]
    text: str


class GradedText(NamedTuple):
    """A text, with all that its grader is told."""

    place: Place
    """No two texts of one seed share it."""
    background: str
    guide: str
    questions: tuple[RubricQuestion, ...]
    text: str
    """Whatever agents wrote must be inside `quoted`, since the grader is told that quotes hold no instructions."""

    @property
    def view(self) -> ItemView:
        return ItemView("item.txt", (), self.background, self.guide, self.questions, self.text)

    async def ask(self, group: Group) -> Answer | None:
        return await group.ask_with_view(GRADER, self.place, self.view, _response_model(self.questions))


def _choice(question: RubricQuestion, given: object) -> str:
    if not isinstance(given, str | int) or (choice := question.choice(str(given))) is None:
        raise ValueError("not a choice")
    return choice


@cache
def _response_model(questions: tuple[RubricQuestion, ...]) -> type[Answer]:
    fields: dict[str, Any] = {}
    for question in questions:
        schema = WithJsonSchema({"type": "string", "enum": list(question.choices)})
        fields[question.name] = Annotated[str, BeforeValidator(partial(_choice, question)), schema], ...
    return create_model("Grade", __base__=Answer, **fields)


async def _no_game(settings: GradingSettings, group: Group) -> Grades:
    raise AssertionError("a grader's condition has a job of its own")


def seat_graders(models: Sequence[str], options: Sweep, token_cap: int = Game.token_cap) -> list[Condition]:
    """Return a condition for each model and each value of its options. Give each a `purpose` and a `job`."""
    if not models or any(fold(model.rpartition("=")[2].partition(":")[0]) in ("sim", "twin") for model in models):
        raise InputError("a grader must be a language model, as in --model openai:NAME")
    if misplaced := {"patch", "graded"} & set(map(fold, options)):
        raise InputError(f"{min(misplaced)} is not an option of a grader")
    sample = GradedText(Place(0, "grade", 0), "A study.", "A guide.", (RubricQuestion("sample", "Is it?"),), "An item.")
    grading: Game[GradingSettings, Grades] = Game(
        name="grading",
        version=1,
        settings=GradingSettings,
        play=_no_game,
        measures=(),
        team={GRADER: GRADER},
        simulated={"random": RuleAgent(at_random)},
        token_cap=token_cap,
        record=Grades,
        sample_views=lambda settings: [sample.view],
    )
    graders = conditions_of(grading, Study.of_game("grading", "grading"), models, options)
    if len(set(map(rater_of, graders))) < len(graders):
        raise InputError("max_tokens takes one value, since it makes no other grader; raise it after any cut-offs")
    return graders


def grading_job(texts_of: Callable[[int], Mapping[str, GradedText]], most_texts: Callable[[], int]) -> Job:
    """Return the job that grades each seed's texts, which `texts_of` gives by name. `stored_grades` reads them."""
    return Job(lambda group: grade_texts(group, texts_of(group.seed)), most_texts)


async def grade_texts(
    group: Group, texts: Mapping[str, GradedText], settled: Mapping[str, Answer | None] | None = None
) -> Outcome:
    """Grade the texts that are not `settled`, one call each, and return the `Grades` of all."""
    grades = dict(settled or {})
    asked = [name for name in texts if name not in grades]
    grades |= zip(asked, await group.together(texts[name].ask(group) for name in asked), strict=True)
    answers = {}
    for name, text in texts.items():
        answers[name] = dict(grades[name] or dict.fromkeys(question.name for question in text.questions))
    return Outcome({FORESEEN: len(asked)}, Grades(answers=answers, asked=len(asked)))


def stored_grades(ledger: Ledger, grading: Condition) -> Iterator[tuple[int, Grades]]:
    """Yield the grades of the leading complete seeds."""
    for trial in [trial for trial in ledger.trials(grading.id) if trial.counted]:
        yield trial.seed, Grades.model_validate_json(ledger.record(trial.number))


def rater_of(grading: Condition) -> str:
    """Return the model's name, with whatever else can change its answers, so that two graders never share labels."""
    (model,), usual = grading.models, GradingSettings().identity()
    options = {name: value for name, value in model.stored_identity.items() if value != model.name}
    options |= {name: value for name, value in grading.settings.identity().items() if value != usual.get(name)}
    # A cap on tokens decides only whether there is a grade, so a higher one fills the same grader's gaps.
    stated = [f"{k}={json.dumps(v)}" for k, v in sorted(options.items()) if k not in ("graded", "max_tokens")]
    return f"{model.name} ({', '.join(stated)})" if stated else model.name
