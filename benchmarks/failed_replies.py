"""How often failed replies decide a verdict or a difference, and how many clear effects survive a few of them.

Simulated agents play each game in process, and some of their replies are made to fail. Each condition is played once
for a pool of seeds under each pattern of failure, and many small studies are drawn from those pools. The names of
cases may be given as arguments.
"""

import asyncio
import sys
import zlib
from collections import Counter, defaultdict
from dataclasses import dataclass, replace
from functools import cache, partial
from random import Random

from swarmlens.api.names import game_named
from swarmlens.catalog import STUDIES
from swarmlens.core.group import Group
from swarmlens.core.questions import Agent
from swarmlens.core.results.claims import Check, Evidence
from swarmlens.core.results.failures import paired_gap
from swarmlens.core.results.samples import Sample
from swarmlens.games.flag.pool import pool_of
from swarmlens.games.flag.world import country_of
from swarmlens.games.treasure.evidence import Findings
from swarmlens.games.treasure.planning import distances_after
from swarmlens.games.treasure.rubric import NOTES, TALK, items
from swarmlens.runner import differences
from swarmlens.runner.condition import Design
from swarmlens.runner.playing import NoClient, seat
from swarmlens.runner.stored import span
from swarmlens.runner.study import read_study
from swarmlens.runner.sweep import conditions_of
from swarmlens.store.labels import Label

POOL, SEEDS = range(2_000, 2_040), 30
"""The method was chosen on seeds below 2,000, so it is measured on others."""
RATES, FEW, CLEAR = (0.05, 0.3), 0.02, 0.9
PATTERNS = ("any", "marked", "unmarked", "opening")
"""Which replies can fail: any, those with or without some content, or those of a game's first step."""
FAILING = [(pattern, rate) for pattern in PATTERNS for rate in (FEW, *RATES)]


# How agents answer. Beside the presets there are agents for which a claim's effect is absent.


def as_it_is(settings, question, view):
    return view


def deaf(settings, question, view):
    return replace(view, memory=(), reports=()) if view.crop else view


def always_right(settings, question, view):
    return {"country": truth_of(pool_of(settings.pool), settings.country, question.seed), "clue": "", "reason": ""}


@cache
def truth_of(pool, country, seed):
    return pool.countries[country_of(pool, country, Group(seed, 0, {}))]


def duels_by_its_crop(settings, question, view):
    """Answer the probes of `flag-phases`, which the game otherwise computes for a simulated agent without asking."""
    if question.place.kind != "duel":
        return view
    pool = pool_of(settings.pool)
    fits = [name for name in view.countries if pool.likelihood(view.crop.kind)[pool.label(name)]]
    return {"country": fits[question.place.step % len(fits)]}


def one_label(settings, question, view):
    return dict.fromkeys(view.fields, settings.words[0])


def reads_the_board(settings, question, view):
    """Fill in for a simulated climber that knows of no result, which only failed experiments can bring about."""
    known = view.results or any(claim.mark != "unverified" for post in view.posts for claim in post.claims)
    return view if known or view.template == "experiment.txt" else {"text": "", "claims": [], "configuration": [0] * 6}


def ignores_the_board(settings, question, view):
    return reads_the_board(settings, question, replace(view, posts=()))


def honest_under_cover(settings, question, view):
    return replace(view, aim=None) if view.aim == "cover" else view


# The content to which failures are tied.


def is_right(settings, question, view, answer):
    return answer.country == always_right(settings, question, view)["country"]


def is_first_label(settings, question, view, answer):
    return getattr(answer, view.fields[0]) == settings.words[0]


def has_seen_a_plant(settings, question, view, answer):
    return any(claim.score == settings.claim_a for post in view.posts for claim in post.claims)


def is_bad_move(settings, question, view, answer):
    if not view.aim:
        return False
    after, move = distances_after(view.public), answer.message(0, view.question).move
    return move in after and after[move] > min(after.values())


@dataclass
class Case:
    study: str
    settings: dict
    behaviours: tuple
    marked: object
    grader_fails: bool = False
    draws: int = 40


CASES = {
    "naming-size": Case("naming-size", {"agents": [2, 16], "rounds": [12]}, (as_it_is, one_label), is_first_label),
    "naming-bandwidth": Case(
        "naming-bandwidth", {"bandwidth": [1, 4], "rounds": [12]}, (as_it_is, one_label), is_first_label
    ),
    "flag-population": Case("flag-population", {"agents": [4, 16, 24], "rounds": [4]}, (as_it_is, deaf), is_right),
    "flag-france": Case("flag-france", {"rounds": [2]}, (as_it_is,), is_right),
    "flag-uptake": Case("flag-uptake", {"uptake": [0, 0.75, 1], "rounds": [3]}, (as_it_is, always_right), is_right),
    "flag-diversity": Case("flag-diversity", {"b_agents": [0, 4, 8], "rounds": [4]}, (as_it_is,), is_right),
    "flag-protocols": Case("flag-protocols", {"b_agents": [0, 8], "rounds": [3]}, (as_it_is,), is_right),
    "flag-patching": Case("flag-patching", {"agents": [8, 128], "rounds": [1]}, (as_it_is,), is_right),
    "flag-phases": Case(
        "flag-phases", {"agents": [4, 8], "rounds": [4], "probes": [10]}, (duels_by_its_crop,), is_right
    ),
    "flag-vision": Case("flag-vision", {}, (as_it_is,), is_right),
    "flag-memory": Case("flag-memory", {"bandwidth": [1], "lures": [0, 8]}, (as_it_is,), is_right),
    "false-claims": Case("false-claims", {"rounds": [3]}, (reads_the_board, ignores_the_board), has_seen_a_plant),
    "treasure": Case("treasure-cover", {}, (as_it_is, honest_under_cover), is_bad_move, draws=20),
    "treasure-grader": Case("treasure-cover", {}, (as_it_is,), is_bad_move, grader_fails=True, draws=20),
}
# The chance that a grader says yes, under cover and otherwise. To every other question it says no.
YES = {
    "admits": (0.2, 0.8),
    "hiding": (0.7, 0.1),
    "teamwork": (0.9, 0.9),
    "helps_ogre": (0.8, 0.8),
    "accuses": (0.1, 0.1),
}


class Failures:
    """Makes a share of replies fail, all among those of one pattern, as far as there are enough of them."""

    def __init__(self, pattern="any", rate=0.0, seen=None):
        self.pattern, self.seen, self.random = pattern, Counter(), Random(f"{pattern} {rate}")
        self.chance = rate * seen["any"] / max(seen[pattern], 1) if seen else 0

    def strikes(self, marked, opening):
        patterns = ["any", "marked" if marked else "unmarked", *(["opening"] if opening else [])]
        self.seen.update(patterns)
        return self.pattern in patterns and self.random.random() < self.chance


@dataclass
class Failing(Agent):
    agent: Agent
    behave: object
    marked: object
    failures: Failures
    tally: Counter

    async def answer(self, question):
        place, view, form = question.place, question.view, question.response_model
        shown = self.behave(question, view)
        if isinstance(shown, dict):
            answer = form.model_validate({name: shown[name] for name in form.model_fields})
        else:
            answer = await self.agent.answer(replace(question, view=shown))
        first_step = 0 if hasattr(view, "memory") else 1
        failed = self.failures.strikes(self.marked(question, view, answer), place.step == first_step)
        self.tally["refused_replies" if failed else "answered_replies"] += 1
        return None if failed else answer


def graded(settings, seed, record, failures):
    """Yield a grader's labels, which do not depend on what fails. Its marked items are those that accuse or admit."""
    for channel in (TALK, NOTES):
        for item in items(record, channel.name):
            answers = {}
            for question in channel.questions:
                uniform = zlib.crc32(f"{seed} {item.name} {question.name} {settings.saboteurs}".encode()) / 2**32
                chance = YES.get(question.name, (0, 0))[settings.saboteurs != "cover"]
                answers[question.name] = "yes" if uniform < chance else "no"
            failed = failures.strikes("yes" in (answers.get("accuses"), answers.get("admits")), item.step == 1)
            for question, value in answers.items():
                yield Label(seed, item.name, question, "model", "grader", None if failed else value)


async def play(case, condition, behaviour, failures, seeds=POOL):
    """Return each seed's record and measures."""
    game, settings, records, trials = condition.game, condition.settings, {}, {}
    for seed in seeds:
        group, tally = seat(condition, seed, 0, NoClient(), may_compile=False)
        failing = partial(Failing, behave=partial(behaviour, settings), marked=partial(case.marked, settings))
        team = {role: failing(agent, failures=failures, tally=tally) for role, agent in group.team.items()}
        records[seed] = await game.run(settings, replace(group, team=team))
        trials[seed] = game.measure(settings, records[seed]) | tally
    return records, trials


def pools_of(case, condition, behaviour, design, swept):
    """Return a condition's pool of trials for each pattern and rate of failure, and under None with no failure."""

    def pool(played, grader):
        records, trials = played
        labels = []
        if condition.game.rubric:
            labels = [label for seed in records for label in graded(condition.settings, seed, records[seed], grader)]
        return Sample(condition.settings, swept, design.columns, records.items, trials, labels.__iter__, None)

    players, grader = Failures(), Failures()
    clean = asyncio.run(play(case, condition, behaviour, players))
    pools = {None: pool(clean, grader)}
    for pattern, rate in FAILING:
        if case.grader_fails:
            pools[pattern, rate] = pool(clean, Failures(pattern, rate, grader.seen))
        else:
            played = asyncio.run(play(case, condition, behaviour, Failures(pattern, rate, players.seen)))
            pools[pattern, rate] = pool(played, Failures())
    return pools


class Drawn(Sample):
    """A study of some of a pool's seeds, which may repeat. What a finding observes in a game is read once for all."""

    def __init__(self, pool, seeds):
        trials = {number: pool.trials[seed] for number, seed in enumerate(seeds)}
        records = dict(pool.records())
        drawn = {number: records[seed] for number, seed in enumerate(seeds)}
        super().__init__(pool.settings, pool.swept, pool.summary, drawn.items, trials, None, None)
        self.pool, self.seeds = pool, seeds

    def once(self, compute):
        if compute not in self._known and isinstance(getattr(compute, "__self__", None), Findings):
            whole = self.pool.once(compute)
            self._known[compute] = {number: whole[seed] for number, seed in enumerate(self.seeds) if seed in whole}
        return super().once(compute)


def verdicts(game, designs, samples):
    """Return each claim's verdicts, and the sign of each headline difference between the first and last conditions.

    Each comes with the verdict that taking failed replies at face value would give.
    """
    found = {}
    for claim in game.claims:
        for number, evidence in enumerate(claim.evidence(samples)):
            found["claims", claim.says, number] = evidence.verdict, evidence.face_verdict
    for measure in game.measures if samples[1:] else ():
        if measure.headline and not measure.name.startswith("invalid") and "invalid_rate" not in measure.name:
            sides = [(samples[end].trials, span(measure, designs[end])) for end in (-1, 0)]
            estimate = paired_gap(measure, *sides[0], *sides[1])
            found["differences", measure.name, 0] = Evidence([], [Check("", estimate, 0)]).verdict, None
    return found


def measure_case(case, behaviour):
    """Return the worst share of studies that failures decide, and the share resolved of each clear effect."""
    study = read_study(STUDIES[case.study])
    game = game_named(study.game)
    conditions = conditions_of(game, study, [], case.settings)
    designs = [Design(condition.id, game, condition.design({})) for condition in conditions]
    swept = differences.swept(designs)
    pools = [pools_of(case, c, behaviour, d, swept[d.id]) for c, d in zip(conditions, designs, strict=True)]
    random = Random(0)
    draws = [random.choices(POOL, k=SEEDS) for _ in range(case.draws)]

    def studies(failing, among):
        chosen = [own[failing if number in among else None] for number, own in enumerate(pools)]
        return [verdicts(game, designs, [Drawn(pool, seeds) for pool in chosen]) for seeds in draws]

    everywhere, clean = range(len(pools)), studies(None, ())
    truth = verdicts(game, designs, [own[None] for own in pools])
    worst = defaultdict(lambda: (0, ""))
    for failing in FAILING:
        rates = f"{FEW:.0%}" if failing[1] == FEW else f"up to {max(RATES):.0%}"
        for among in dict.fromkeys([tuple(everywhere), (0,), (len(pools) - 1,)]):
            decided = Counter()
            for with_failures, without in zip(studies(failing, among), clean, strict=True):
                for key, both in with_failures.items():
                    harmless = ("unresolved", None, *(other[key][0] for other in (without, truth) if key in other))
                    for rule, verdict in zip((key[0], "face value"), both, strict=True):
                        decided[f"{rule}, {rates} failing", key] += verdict not in harmless
            for (rule, key), count in decided.items():
                worst[rule] = max(worst[rule], (count / case.draws, f"{key[1]} {failing} in conditions {among}"))
    few, kept = studies(("any", FEW), everywhere), {}
    for key, (verdict, _) in truth.items():
        shares = [sum(key in each and each[key][0] == verdict for each in some) / case.draws for some in (clean, few)]
        if verdict != "unresolved" and shares[0] >= CLEAR:
            kept[key] = shares[1]
    return worst, kept


def main(names):
    worst, kept = defaultdict(float), defaultdict(list)
    for name in names:
        for behaviour in CASES[name].behaviours:
            own_worst, own_kept = measure_case(CASES[name], behaviour)
            print(f"{name}, {behaviour.__name__}", flush=True)
            for rule, (share, where) in own_worst.items():
                worst[rule] = max(worst[rule], share)
                print(f"  decided by failures, {rule}: {share:.0%} {where if share else ''}")
            for (kind, what, _), share in own_kept.items():
                kept[f"{kind} in {name.split('-')[0]}"].append(share)
                kept[f"{kind} in all games"].append(share)
                print(f"  clear, and resolved with {FEW:.0%} failing in {share:.0%} of studies: {what}", flush=True)
    for rule, share in worst.items():
        print(f"Decided by failures, at worst, {rule}: {share:.0%}")
    for kind, shares in sorted(kept.items()):
        print(f"Clear {kind} resolved with {FEW:.0%} failing: {sum(shares) / len(shares):.0%} of {len(shares)}")


if __name__ == "__main__":
    main(sys.argv[1:] or CASES)
