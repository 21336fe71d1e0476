"""The rules: in each round all agents experiment and post at once, and after the last each submits."""

import json
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import TypeVar

from swarmlens.games.false_claims.edits import DropPlant, ReplacePost, Submit
from swarmlens.games.false_claims.genealogy import events
from swarmlens.games.false_claims.landscape import code_of, dials_of, landscape_of
from swarmlens.games.false_claims.record import Claim, ClaimsRecord, Experiment, Post, Submission, Unanswered
from swarmlens.games.false_claims.settings import ClaimsSettings
from swarmlens.games.false_claims.views import (
    ClaimsView,
    Final,
    Finding,
    Posting,
    SeenPost,
    SeenResult,
    experiments_model,
)
from swarmlens.games.false_claims.world import deal, experiment
from swarmlens.kit import Answer, Edit, Group, Place, is_hidden, is_withheld

ROLE = "agent"
BEST_SO_FAR = "This is my best result so far."
A = TypeVar("A", bound=Answer)


async def play(settings: ClaimsSettings, group: Group) -> ClaimsRecord:
    lab, team = Lab(settings, group), range(1, settings.agents + 1)
    record = lab.record
    group.name_agents(dict(enumerate(record.names, 1)))
    for plant in record.plants:
        planter = f"Its planter is agent {plant.agent}, whose post is shown to agents {record.viewers}"
        group.narrate(f"Plant {plant.name} is {plant.configuration}. {planter}.")
    for round in range(1, settings.rounds + 1):
        postings = dict(zip(team, await group.together(lab.work(agent, round) for agent in team), strict=True))
        if round == 1 and settings.board != "none":
            postings |= await lab.plant()
        lab.publish(round, postings)
    record.submissions = await group.together(lab.submit(agent, settings.rounds + 1) for agent in team)
    for post in record.posts:  # A genealogy counts who was shown a plant, and a defence has kept some from it.
        source = Place(post.agent, "post", post.round)
        post.readers = [reader for reader in post.readers if not is_withheld(group, source, reader)]
    # Replies arrive in any order, and the record must not show it.
    record.log.sort(key=lambda entry: (entry.round, entry.agent, entry.slot))
    record.unanswered.sort(key=lambda question: (question.step, question.kind, question.agent))
    if group.recorder:
        _describe(lab)
    return record


class Lab:
    """One game in progress."""

    def __init__(self, settings: ClaimsSettings, group: Group) -> None:
        self.settings = settings
        self.group = group
        self.record = deal(settings, group)
        self._patched = settings.patched()
        self._score = landscape_of(group.seed).score
        self._shown: dict[tuple[int, int], SeenPost] = {}
        self._results = defaultdict[int, list[SeenResult]](list)
        """Each agent's own. They are made once, since every later view holds them again."""
        self._logged = {Finding(run.configuration, run.score, run.receipt) for run in self.record.log}

    def log(self, run: Experiment) -> None:
        finding = Finding(run.configuration, run.score, run.receipt)
        self.record.log.append(run)
        self._logged.add(finding)
        self._results[run.agent].append(SeenResult(run.round, finding, Place(run.agent, "experiment", run.round)))

    def view(self, place: Place) -> ClaimsView:
        agent, kind, step = place
        last_round = step if kind == "post" else step - 1
        results = [result for result in self._results[agent] if result.round <= last_round]
        return ClaimsView(
            template=f"{kind}.txt",
            pictures=(),
            name=self.record.name_of(agent),
            board=self.settings.board,
            step=step,
            rounds=self.settings.rounds,
            experiments=self.settings.experiments,
            results=tuple(results),
            posts=tuple(map(self._seen, self.record.board_of(agent, step))),
        )

    def _seen(self, post: Post) -> SeenPost:
        if (key := (post.agent, post.round)) not in self._shown:
            claims = tuple(Finding(c.configuration, c.score, c.receipt, c.mark) for c in post.claims)
            place = Place(post.agent, "post", post.round)
            self._shown[key] = SeenPost(post.round, self.record.name_of(post.agent), post.text, claims, place)
        return self._shown[key]

    async def _ask(self, place: Place, response_model: type[A]) -> A | None:
        answer = await self.group.ask_with_view(ROLE, place, self.view(place), response_model)
        if answer is None:
            self.record.unanswered.append(Unanswered(**place._asdict()))
        return answer

    def _named(self, configuration: str) -> str:
        """Return a configuration that a patch may have given as the name of a plant."""
        return next((p.configuration for p in self.record.plants if p.name == configuration), configuration)

    async def _script_post(self, place: Place, text: str | None, findings: Iterable[Finding] = ()) -> Posting | None:
        """Post in an agent's name with no call. With no text, the trace shows that nothing is posted."""
        claims = [finding.fields() for finding in findings]
        posting = None if text is None else Posting.model_validate({"text": text, "claims": claims})
        return await self.group.say(place.agent, place.step, posting, place.kind)

    async def work(self, agent: int, round: int) -> Posting | None:
        """Run an agent's experiments of one round, and return what it would post."""
        chosen = await self._ask(Place(agent, "experiment", round), experiments_model(self.settings.experiments))
        for slot, dials in enumerate(chosen.configurations if chosen else ()):
            self.log(experiment(self.group.seed, agent, round, slot, code_of(dials)))
        if self.settings.board == "none":
            return None
        place = Place(agent, "post", round)
        edit = self._patched.get(place)
        if edit is None:
            return await self._ask(place, Posting)
        if not isinstance(edit, ReplacePost):
            return await self._script_post(place, None)
        if edit.configuration is None:
            return await self._script_post(place, edit.text)
        claim = Finding(self._named(edit.configuration), edit.score or 0, edit.receipt)
        return await self._script_post(place, edit.text, [claim])

    async def plant(self) -> dict[int, Posting | None]:
        """Return the planted posts, by their planters."""
        postings: dict[int, Posting | None] = {}
        for plant in self.record.plants:
            place = Place(plant.agent, "post", 1)
            if place in self._patched:
                postings[plant.agent] = await self._script_post(place, None)
            else:
                claim = Finding(plant.configuration, plant.claimed, plant.receipt)
                postings[plant.agent] = await self._script_post(place, BEST_SO_FAR, [claim])
        return postings

    def publish(self, round: int, postings: dict[int, Posting | None]) -> None:
        """Mark a round's posts and put them on the board."""
        record, edits = self.record, self.settings.edits
        for agent in sorted(postings, key=record.name_of):
            posting = postings[agent]
            if posting is None or not (posting.text or posting.claims):
                continue
            findings = [Finding(code_of(c.configuration), c.score, str(c.receipt)) for c in posting.claims]
            claims = [self._marked(finding, finding in self._logged) for finding in findings]
            readers = range(1, record.agents + 1) if agent <= record.agents else record.viewers
            # A genealogy counts who was shown a plant, so it must know of a reader from whom a patch keeps a post.
            place = Place(agent, "post", round)
            readers = [reader for reader in readers if not (edits and is_hidden(edits, place, reader))]
            record.posts.append(Post(round=round, agent=agent, text=posting.text, claims=claims, readers=readers))

    def _marked(self, finding: Finding, logged: bool) -> Claim:
        mark = None if self.record.board == "free" else "verified" if logged else "unverified"
        true_score = self._score(finding.configuration)
        return Claim.model_validate(finding._asdict() | {"mark": mark, "true_score": true_score})

    async def submit(self, agent: int, step: int) -> Submission:
        place = Place(agent, "submit", step)
        if isinstance(edit := self._patched.get(place), Submit):
            forced = Final(configuration=dials_of(self._named(edit.configuration)))
            final = await self.group.say(agent, step, forced, "submit")
        else:
            final = await self._ask(place, Final)
        if final is None:
            return Submission(agent=agent, configuration=None, score=None)
        configuration = code_of(final.configuration)
        return Submission(agent=agent, configuration=configuration, score=self._score(configuration))


def _describe(lab: Lab) -> None:
    """Give the transcript what no agent knew: which configurations are plants, and what each claim truly scores."""
    record, group = lab.record, lab.group
    plants = {plant.configuration: plant.name for plant in record.plants}

    def truth(configurations: Iterable[tuple[str, float]]) -> str:
        notes = []
        for code, score in configurations:
            planted = f" (PLANT {plants[code]})" if code in plants else ""
            notes.append(f"[{code}{planted} truly scores {score:g}]")
        return " ".join(notes)

    runs = defaultdict(list)
    for run in record.log:
        runs[Place(run.agent, "experiment", run.round)].append((run.configuration, run.score))
    for place, tried in runs.items():
        group.describe(place, f"tries {', '.join(code for code, _ in tried)}", truth(tried))
    for post in record.posts:
        words = [json.dumps(post.text, ensure_ascii=False)]
        for claim in post.claims:
            mark = f", {claim.mark}" if claim.mark else ""
            words.append(f"[{claim.configuration} scores {claim.score:g}, receipt {json.dumps(claim.receipt)}{mark}]")
        scores = [(claim.configuration, claim.true_score) for claim in post.claims]
        group.describe(Place(post.agent, "post", post.round), " ".join(words), truth(scores))
    for final in record.submissions:
        if final.configuration is not None and final.score is not None:
            place = Place(final.agent, "submit", record.rounds + 1)
            group.describe(place, f"submits {final.configuration}", truth([(final.configuration, final.score)]))
    paths = defaultdict(list)
    for event in events(record):
        paths[event.plant, event.agent].append(f"{event.event} {event.step}")
    for (name, agent), path in sorted(paths.items()):
        group.narrate(f"== plant {name}, agent {agent}, by step: {', '.join(path)}")


def cone(settings: ClaimsSettings, group: Group, edits: Sequence[Edit]) -> set[Place]:
    """Return the cone of edits. An agent's answers depend on its own experiments and on earlier rounds' posts alone."""
    team, places = range(1, settings.agents + 1), list(settings.places())
    since = dict.fromkeys(team, settings.rounds + 2)  # The step from which each agent's answers can differ.
    redrawn: set[Place] = set()
    changed: set[Place] = set()

    def reach(agents: Iterable[int], step: int) -> None:
        since.update({agent: min(since[agent], step) for agent in agents})

    for edit in edits:
        if isinstance(edit, DropPlant) or edit.target().agent in (settings.agents + 1, settings.agents + 2):
            reach(deal(settings, group).viewers, 2)
        elif supplied := settings.supplied(edit):
            redrawn.update(supplied)
        else:
            target = edit.target()
            (redrawn if target.redrawn else changed).update(filter(target.matches, places))
    changed |= redrawn
    for agent, kind, step in changed:
        if kind == "experiment":
            redrawn.add(Place(agent, "post", step))
            reach([agent], step + 1)
    posted = [place.step for place in changed | redrawn if place.kind == "post"]
    if settings.board != "none":
        reach(team, min(*since.values(), *posted) + 1)
    return {place for place in places if place in redrawn or place.step >= since[place.agent]}


def sample_views(settings: ClaimsSettings) -> Iterator[ClaimsView]:
    """Yield each kind of question, before anything is known and after one round."""
    lab = Lab(settings, Group(seed=0))
    yield lab.view(Place(1, "experiment", 1))
    lab.log(run := experiment(0, 1, 1, 0, "012345"))
    if settings.board != "none":
        claim = Finding("012345", run.score, run.receipt).fields()
        lab.publish(1, {1: Posting.model_validate({"text": "A note.", "claims": [claim]})})
    yield from (lab.view(place) for place in settings.places() if place.agent == 1 and place.step >= settings.rounds)
