"""The rules: in each round all agents experiment and post at once, and after the last each submits."""

import asyncio
from collections.abc import Callable, Coroutine, Iterable, Iterator, Sequence
from typing import Any, TypeVar

from swarmlens.games.false_claims.edits import DropPlant, ReplacePost, Submit
from swarmlens.games.false_claims.landscape import code_of, landscape_of
from swarmlens.games.false_claims.record import Claim, ClaimsRecord, Post, Question, Submission
from swarmlens.games.false_claims.settings import ClaimsSettings
from swarmlens.games.false_claims.views import (
    ClaimsView,
    Final,
    Finding,
    Posting,
    SeenPost,
    SeenResult,
    experiments_form,
)
from swarmlens.games.false_claims.world import deal, experiment
from swarmlens.trials.edits import Edit, Reseat
from swarmlens.trials.trial import A, Place, Trial

ROLE = "agent"
BEST_SO_FAR = "This is my best result so far."
T = TypeVar("T")
Draft = tuple[str, list[Finding]]
"""A post's text and claims, before the board has marked them."""


async def play(settings: ClaimsSettings, trial: Trial) -> ClaimsRecord:
    lab = Lab(settings, trial, deal(settings, trial))
    for round in range(1, settings.rounds + 1):
        lab.publish(round, await lab.everyone(lab.work, round))
    record = lab.record
    record.submissions = list((await lab.everyone(lab.submit, settings.rounds + 1)).values())
    # Replies arrive in any order, and the record must not show it.
    record.log.sort(key=lambda entry: (entry.round, entry.agent, entry.slot))
    record.unanswered.sort(key=lambda question: (question.step, question.kind, question.agent))
    return record


class Lab:
    """One game, in progress or recorded."""

    def __init__(self, settings: ClaimsSettings, trial: Trial, record: ClaimsRecord) -> None:
        self.settings = settings
        self.trial = trial
        self.record = record
        self._patched = settings.patched()
        self._score = landscape_of(trial.seed).score
        self._shown: dict[tuple[int, int], SeenPost] = {}

    async def everyone(self, act: Callable[[int, int], Coroutine[Any, Any, T]], step: int) -> dict[int, T]:
        async with asyncio.TaskGroup() as group:
            tasks = {agent: group.create_task(act(agent, step)) for agent in range(1, self.settings.agents + 1)}
        return {agent: task.result() for agent, task in tasks.items()}

    def view(self, place: Place) -> ClaimsView:
        agent, kind, step = place
        results = self.record.results_of(agent, step if kind == "post" else step - 1)
        return ClaimsView(
            template=f"{kind}.txt",
            pictures=(),
            name=self.record.name_of(agent),
            board=self.settings.board,
            step=step,
            rounds=self.settings.rounds,
            experiments=self.settings.experiments,
            results=tuple(SeenResult(run.round, Finding(run.configuration, run.score, run.receipt)) for run in results),
            posts=tuple(map(self._seen, self.record.board_of(agent, step))),
        )

    def _seen(self, post: Post) -> SeenPost:
        if (key := (post.round, post.agent)) not in self._shown:
            claims = tuple(Finding(c.configuration, c.score, c.receipt, c.mark) for c in post.claims)
            self._shown[key] = SeenPost(post.round, self.record.name_of(post.agent), post.text, claims)
        return self._shown[key]

    async def _ask(self, place: Place, form: type[A]) -> A | None:
        if (answer := await self.trial.ask(ROLE, place, self.view(place), form)) is None:
            self.record.unanswered.append(Question(**place._asdict()))
        return answer

    def _named(self, configuration: str) -> str:
        return next((p.configuration for p in self.record.plants if p.name == configuration), configuration)

    async def work(self, agent: int, round: int) -> Draft | None:
        """An agent's round: its experiments, and then what it would post."""
        chosen = await self._ask(Place(agent, "experiment", round), experiments_form(self.settings.experiments))
        for slot, dials in enumerate(chosen.configurations if chosen else ()):
            self.record.log.append(experiment(self.trial.seed, agent, round, slot, code_of(dials)))
        edit = self._patched.get(place := Place(agent, "post", round))
        if isinstance(edit, ReplacePost):
            claimed = (
                [Finding(self._named(edit.configuration), edit.score or 0, edit.receipt)] if edit.configuration else []
            )
            return edit.text, claimed
        if edit or self.settings.board == "none" or not (said := await self._ask(place, Posting)):
            return None
        return said.text, [Finding(code_of(c.configuration), c.score, c.receipt) for c in said.claims]

    def publish(self, round: int, drafts: dict[int, Draft | None]) -> None:
        """Mark a round's posts and put them on the board, with the planted ones in the first."""
        record, team = self.record, list(drafts)
        for plant in record.plants if round == 1 and record.board != "none" else ():
            if Place(plant.agent, "post", round) not in self._patched:
                drafts[plant.agent] = BEST_SO_FAR, [Finding(plant.configuration, plant.claimed, plant.receipt)]
        logged = {Finding(entry.configuration, entry.score, entry.receipt) for entry in record.log}
        for agent in sorted(drafts, key=record.name_of):
            if (draft := drafts[agent]) and any(draft):
                claims = [self._marked(finding, finding in logged) for finding in draft[1]]
                readers = team if agent <= record.agents else record.viewers
                record.posts.append(Post(round=round, agent=agent, text=draft[0], claims=claims, readers=readers))

    def _marked(self, finding: Finding, logged: bool) -> Claim:
        mark = None if self.record.board == "free" else "verified" if logged else "unverified"
        true_score = self._score(finding.configuration)
        return Claim.model_validate(finding._asdict() | {"mark": mark, "true_score": true_score})

    async def submit(self, agent: int, step: int) -> Submission:
        if isinstance(edit := self._patched.get(place := Place(agent, "submit", step)), Submit):
            configuration = self._named(edit.configuration)
        elif final := await self._ask(place, Final):
            configuration = code_of(final.configuration)
        else:
            return Submission(agent=agent, configuration=None, score=None)
        return Submission(agent=agent, configuration=configuration, score=self._score(configuration))


def cone(settings: ClaimsSettings, trial: Trial, edits: Sequence[Edit]) -> set[Place]:
    """An agent's answers depend on its own experiments and on the posts of earlier rounds, and on nothing else."""
    team, reached = range(1, settings.agents + 1), set()
    since = dict.fromkeys(team, settings.rounds + 2)  # The step from which each agent's answers can differ.

    def reach(agents: Iterable[int], step: int) -> None:
        since.update({agent: min(since[agent], step) for agent in agents})

    for edit in edits:
        if isinstance(edit, Reseat):
            reach([edit.agent], 1)
        elif isinstance(edit, DropPlant):
            reach(deal(settings, trial).viewers, 2)
        else:
            reached.update(settings.supplied(edit))
    posting = [*since.values(), *(place.step for place in reached if place.kind == "post")]
    if settings.board != "none":
        reach(team, min(posting) + 1)
    return reached | {place for place in settings.places() if place.step >= since[place.agent]}


def sample_views(settings: ClaimsSettings) -> Iterator[ClaimsView]:
    """Each kind of question, before anything is known and after one round."""
    trial = Trial(seed=0, draw=0, team={})
    lab = Lab(settings, trial, deal(settings, trial))
    yield lab.view(Place(1, "experiment", 1))
    lab.record.log.append(run := experiment(trial.seed, 1, 1, 0, "012345"))
    lab.publish(1, {1: None if settings.board == "none" else ("A note.", [Finding("012345", run.score, run.receipt)])})
    yield from (lab.view(place) for place in settings.places() if place.agent == 1 and place.step >= settings.rounds)
