"""Having a model grade a study's items, and keeping its grades as labels."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache
from itertools import product
from math import inf
from pathlib import Path

from swarmlens.analysis.labels.grader import GRADER, GradedText, grade_texts, rater_of, seat_graders, stored_grades
from swarmlens.analysis.labels.items import Corpus
from swarmlens.core.group import Group
from swarmlens.core.model_agent import ModelAgent
from swarmlens.core.questions import Place
from swarmlens.core.results.rubric import Channel
from swarmlens.errors import CheckFailed
from swarmlens.models.aliases import aliased
from swarmlens.models.model import Model
from swarmlens.models.parsing import Answer
from swarmlens.runner.condition import Condition, Design, Job, Outcome
from swarmlens.runner.replay import ReplayClient
from swarmlens.runner.stored import StoredStudy
from swarmlens.runner.study import Sweep
from swarmlens.store.database import reading, writing
from swarmlens.store.journal import Journal
from swarmlens.store.labels import Label, Labels
from swarmlens.store.ledger import Ledger, StoredTrial
from swarmlens.text import digest

_PURPOSE = "grading"


@dataclass(frozen=True)
class _Games:
    """The games of one condition that are to be graded. Each is read when its turn comes."""

    corpus: Corpus
    design: Design
    channels: Sequence[Channel]
    trials: Mapping[int, StoredTrial]
    other_caps: Sequence[Model] = ()
    """The grader as it has been run on this folder with other values of `max_tokens`."""

    async def grade(self, group: Group) -> Outcome:
        trials = [self.trials[group.seed]] if group.seed in self.trials else []
        texts = {}
        for _, channel, item in self.corpus.items(self.design, trials, self.channels):
            # The place leaves out the questions' id, so that a prompt which an edit did not change is not paid again.
            kind = "-".join(filter(None, ["grade", channel.plain_name, item.kind]))
            place = Place(item.agent, kind, item.step)
            texts[item.name] = GradedText(
                place, self.corpus.rubric.background, channel.guide, channel.questions, item.text
            )
        return await grade_texts(group, texts, await self._settled(group, texts) if self.other_caps else None)

    async def _settled(self, group: Group, texts: Mapping[str, GradedText]) -> dict[str, Answer | None]:
        """Return the journal's grades under other caps. Only an item that a lower cap cut off is worth asking again."""
        grader, known = group.team[GRADER], dict[str, Answer | None]()
        assert isinstance(grader, ModelAgent)
        with reading(self.corpus.study.folder) as database:
            for model, (name, text) in product(self.other_caps, texts.items()):
                earlier = replace(grader, model=model, client=ReplayClient(Journal(database)), tally=Counter())
                with suppress(CheckFailed):  # It was not asked under that cap.
                    answer = known.get(name) or await text.ask(replace(group, team={GRADER: earlier}))
                    lower = (model.max_tokens or inf) < (grader.model.max_tokens or inf)
                    if not (lower and earlier.tally["cut_off_replies"]):
                        known[name] = answer
        return known

    def job(self) -> Job:
        @cache
        def most_items() -> int:
            items = self.corpus.items(self.design, list(self.trials.values()), self.channels)
            return max(Counter(seed for seed, _, _ in items).values(), default=0)

        return Job(self.grade, most_items)


def gradings(
    corpus: Corpus, models: Sequence[str], options: Sweep, channels: Sequence[Channel], seeds: Sequence[int]
) -> list[Condition]:
    """Return a condition for each grader and each of the study's conditions."""
    study, rubric = corpus.study, corpus.rubric
    graders = seat_graders(models, options, study.game.token_cap)
    with reading(study.folder) as database:
        used = [Model(**design["team"][GRADER]) for design in Ledger(database).designs(_PURPOSE).values()]
    wanted, conditions = set(seeds), []
    for design in study.designs:
        if trials := {trial.seed: trial for trial in study.counted(design) if trial.seed in wanted}:
            # More games make another condition, which finds the earlier grades in the journal.
            scope = digest([rubric.version, rubric.background, channels, list(trials)]).hex()
            purpose = {"purpose": _PURPOSE, "condition": design.id, "scope": scope}
            for grader in graders:
                job = _Games(corpus, design, channels, trials, _other_caps(grader.models[0], used)).job()
                settings = grader.settings.model_copy(update={"graded": _described(study, design)})
                conditions.append(replace(grader, job=job, settings=settings, purpose=purpose))
    return conditions


def _other_caps(grader: Model, used: Sequence[Model]) -> list[Model]:
    """List the grader under its other caps, in the order of their first runs. An import may hold only its alias."""
    uncapped = aliased(grader.identity | {"max_tokens": None})
    caps = dict.fromkeys(m.max_tokens for m in used if aliased(m.identity | {"max_tokens": None}) == uncapped)
    return [Model.model_validate(grader.identity | {"max_tokens": cap}) for cap in caps if cap != grader.max_tokens]


def _described(study: StoredStudy, design: Design) -> str:
    return ", ".join(f"{name}={value}" for name, value in study.swept[design.id].items()) or design.id


def keep(folder: Path, conditions: Sequence[Condition]) -> None:
    """Turn the grades of the leading complete seeds into labels."""
    with writing(folder) as database:
        ledger = Ledger(database)
        for grading in conditions:
            Labels(database).put(str(grading.purpose["condition"]), _labels(ledger, grading))


def _labels(ledger: Ledger, grading: Condition) -> Iterator[Label]:
    rater = rater_of(grading)
    for seed, grades in stored_grades(ledger, grading):
        for item, answers in grades.answers.items():
            yield from (Label(seed, item, question, "model", rater, value) for question, value in answers.items())
