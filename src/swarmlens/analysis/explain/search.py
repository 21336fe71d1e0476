"""The search for a cause, and its confirmation. It knows a trial only through a `Replayer`."""

from collections.abc import Sequence
from contextlib import suppress
from itertools import count
from statistics import fmean
from typing import NamedTuple, Protocol

from swarmlens.analysis.effects import Pair
from swarmlens.analysis.explain.candidates import Candidates, Removal
from swarmlens.analysis.explain.choosing import groups_with_every_pair, next_removals
from swarmlens.analysis.explain.hypotheses import Cause, Hypothesis
from swarmlens.analysis.explain.posterior import Observation, Posterior
from swarmlens.core.results.samples import Row
from swarmlens.stats import Estimate

MAX_REPLAYS, USUAL_MAX_REPLAYS = 10_000, 300
FEWEST_REPLICATES = 8
_SIDE_BY_SIDE = 3
_SURE = 0.95
"""The chance at which an explanation goes to be confirmed."""
_LONG_SEARCH, _LIKELY = 160, 0.6
"""After so many replays, this lower chance is enough."""
_LOOKS = (1, 1.5, 2, 3, 4.5, 6)
"""The multiples of the fewest replicates at which a confirmation may stop."""
_RULED_OUT = 0.5
"""`none` needs an interval that excludes this share of the largest possible effect."""
_FUTILE = 0.15
"""A confirmation gives up when its effect is below this share of the largest move that was seen."""
_MOST_OF_IT = 0.75
"""Messages are named in place of their agent only if removing them does this share of what silencing it does."""
_ROUNDS_OF_DOUBT, _ROUNDS_OF_PARTS = 5, 3
_PROMISING = 0.3
"""One of an agent's messages is tried again while it moves the measure by this share of the largest move."""
# A patch numbers its replicates up to 10,000. Those of a search start later, so that they are fresh for it too.
_FIRST_REPLICATE = 10_001


class Replay(NamedTuple):
    removal: Removal
    replicate: int
    """Replays with one number share their fresh draws."""
    applied: bool = True
    """False for the other arm of a pair, which redraws the same answers and removes nothing."""
    pair: int | None = None
    """Its position in a confirmation."""


class BudgetSpent(Exception):
    """No more can be replayed."""


class Replayer(Protocol):
    async def play(self, replays: Sequence[Replay]) -> list[Row]:
        """Return the measures of each replay, or raise `BudgetSpent`."""

    def effect(self, pairs: Sequence[Pair]) -> Estimate | None:
        """Estimate the mean difference within pairs, or return None if it can have no interval."""


class Outcome(NamedTuple):
    """What is to be explained."""

    measure: str
    recorded: Row
    """The measures of the recorded trial."""
    span: tuple[float, float]
    direction: int = 0
    """1 if only a rise counts as a change, -1 if only a fall does, and 0 for either."""

    @property
    def value(self) -> float:
        return float(self.recorded[self.measure])

    def move(self, difference: float) -> float:
        return max(self.direction * difference, 0) if self.direction else abs(difference)

    @property
    def largest_move(self) -> float:
        return max(self.move(end - self.value) for end in self.span)


class Finding(NamedTuple):
    cause: Cause
    removal: Removal | None = None
    """What was removed in the replicates that give the effect."""
    effect: Estimate | None = None
    pairs: Sequence[Pair] = ()
    """Those replicates. For luck, the first of each pair is the recorded trial."""


class Search:
    """One search. It draws no random number of its own, so the same replies always lead it the same way."""

    def __init__(
        self,
        candidates: Candidates,
        outcome: Outcome,
        replayer: Replayer,
        max_replays: int,
        replicates: int = FEWEST_REPLICATES,
        has_trusted: bool = False,
    ) -> None:
        self.replays = 0
        self._candidates, self._outcome, self._replayer = candidates, outcome, replayer
        self._max_replays, self._replicates = max_replays, replicates
        self._posterior = Posterior(candidates, has_trusted)
        self._numbers = count(_FIRST_REPLICATE)
        self._narrowed: set[Hypothesis] = set()
        self._doubted: set[Cause] = set()
        self._changes: list[tuple[Removal, float]] = []

    async def run(self) -> Finding:
        """Narrow down the explanations until one is confirmed, or the budget runs out."""
        finding = await self._first_confirmed()
        with suppress(BudgetSpent):
            return await self._agent_behind(finding) or finding
        return finding

    async def _first_confirmed(self) -> Finding:
        try:
            while True:
                if (hypothesis := self._worth_confirming()) is None:
                    await self._explore(next_removals(self._candidates, self._posterior, _SIDE_BY_SIDE))
                elif hypothesis.cause == "agent" and hypothesis not in self._narrowed:
                    self._narrowed.add(hypothesis)
                    if finding := await self._part_that_suffices(hypothesis.removal):
                        return finding
                elif hypothesis.cause in ("luck", "none") and hypothesis.cause not in self._doubted:
                    self._doubted.add(hypothesis.cause)
                    look_again = self._overlooked_message if hypothesis.cause == "luck" else self._overlooked_pair
                    if finding := await look_again():
                        return finding
                elif finding := await self._confirm(hypothesis):
                    return finding
                else:
                    self._posterior.rule_out(hypothesis)
        except BudgetSpent:
            return Finding("unresolved")

    def _worth_confirming(self) -> Hypothesis | None:
        hypothesis, chance = self._posterior.best()
        if hypothesis and hypothesis.cause == "messages" and (alone := self._first_alone(hypothesis.removal)):
            return alone
        if self.replays < _LONG_SEARCH:
            return hypothesis if chance >= _SURE else None
        # By now, two explanations may simply fit equally well. And an agent with nothing found behind it is the cause.
        if chance < _LIKELY:
            hypothesis, chance = self._posterior.best_channel()
        return hypothesis if chance >= _LIKELY else None

    def _first_alone(self, removal: Removal) -> Hypothesis | None:
        """Return a set's first message, once, if it is surely part of the cause and has been enough by itself.

        Removing it redraws the later ones too, so more replays could hardly tell it from a set that starts with it.
        """
        alone = Hypothesis("messages", Removal(removal.way, removal.items[:1]))
        changes = self._changes_of(alone.removal)
        if alone in self._narrowed or len(changes) < _SIDE_BY_SIDE or not self._is_large(changes):
            return None
        if self._posterior.chance_of_starting_with(alone.removal) < _SURE:
            return None
        self._narrowed.add(alone)
        return alone

    async def _part_that_suffices(self, removal: Removal) -> Finding | None:
        """Try an agent's likeliest messages alone, since one message would be the smaller answer."""
        parts = sorted({Removal(removal.way, removal.items[:1]), *self._posterior.likeliest_parts(removal, 3)})
        for _ in range(_ROUNDS_OF_PARTS):
            await self._explore(parts * _SIDE_BY_SIDE)
            moves = {part: self._mean_move(self._changes_of(part)) for part in parts}
            parts = [part for part in parts if moves[part] > _PROMISING * self._posterior.scale]
            if not parts:
                return None
        best = max(parts, key=moves.__getitem__)
        if moves[best] < _MOST_OF_IT * self._mean_move(self._changes_of(removal)):
            return None
        return await self._confirm(Hypothesis("messages", best))

    async def _agent_behind(self, finding: Finding) -> Finding | None:
        """Return the agent who said a confirmed cause, if that cause is only a small part of what the agent does."""
        cause, part, effect, pairs = finding
        if cause != "messages" or part is None or effect is None or part.way == "redraw":
            return None
        whole = self._candidates.of_agents(part.way, [int(self._candidates.agents[part.items[0]])])
        if not set(part.items) < set(whole.items):
            return None
        values = (plain[self._outcome.measure] for plain, _ in pairs)
        usual = self._mean_move([value - self._outcome.value for value in values if value is not None])
        if abs(effect.mean) >= _MOST_OF_IT * (self._posterior.scale - usual):
            return None
        # A few replays often flatter one side, so the agent must stay ahead through every round.
        for _ in range(_ROUNDS_OF_DOUBT):
            await self._explore([part, whole] * _SIDE_BY_SIDE)
            of_part, of_whole = (self._mean_move(self._changes_of(removal)) - usual for removal in (part, whole))
            if of_part >= _MOST_OF_IT * of_whole:
                return None
        larger = await self._confirm(Hypothesis("agent", whole))
        if larger and larger.effect and abs(effect.mean) < _MOST_OF_IT * abs(larger.effect.mean):
            return larger
        return None

    async def _overlooked_message(self) -> Finding | None:
        """Try the messages that no replay has cleared. An outcome that chance often undoes can still need one."""
        harmless = (tried for tried, change in self._changes if tried.way == "drop" and not self._is_large([change]))
        cleared = {item for tried in harmless for item in tried.items}
        items = tuple(item for item in self._candidates.removable("drop").tolist() if item not in cleared)
        if not items or not await self._dropping_works(items):
            return None
        while len(items) > 1:
            earlier, later = items[: len(items) // 2], items[len(items) // 2 :]
            items = earlier if await self._dropping_works(earlier) else later
        return await self._confirm(Hypothesis("messages", Removal("drop", items)))

    async def _overlooked_pair(self) -> Finding | None:
        """Silence every two agents together. If a group needs its other messages, no larger removal shows a cause."""
        groups = groups_with_every_pair(self._candidates)
        if groups:
            await self._explore(groups)
        for group in groups:
            if self._is_large(self._changes_of(group)) and await self._dropping_works(group.items):
                return await self._earliest_pair(group.items)
        return None

    async def _earliest_pair(self, items: tuple[int, ...]) -> Finding | None:
        """Narrow a drop that works down to one or two messages. Each is the end of the shortest start that works."""
        needed: tuple[int, ...] = ()
        while items and len(needed) < 2:
            too_few, enough = 0, len(items)
            while enough - too_few > 1:
                middle = (too_few + enough) // 2
                if await self._dropping_works(items[:middle] + needed):
                    enough = middle
                else:
                    too_few = middle
            items, needed = items[: enough - 1], (items[enough - 1], *needed)
            if await self._dropping_works(needed):
                return await self._confirm(Hypothesis("messages", Removal("drop", needed)))
        return None

    async def _dropping_works(self, items: tuple[int, ...]) -> bool:
        removal = Removal("drop", items)
        await self._explore([removal] * _SIDE_BY_SIDE)
        return self._is_large(self._changes_of(removal))

    def _changes_of(self, removal: Removal) -> list[float]:
        return [change for tried, change in self._changes if tried == removal]

    def _mean_move(self, changes: Sequence[float]) -> float:
        return fmean(map(self._outcome.move, changes)) if changes else 0

    def _is_large(self, changes: Sequence[float]) -> bool:
        return sum(map(self._outcome.move, changes)) > _LIKELY * self._posterior.scale * len(changes)

    async def _explore(self, removals: Sequence[Removal]) -> None:
        if not removals:
            raise BudgetSpent
        replays = [Replay(removal, next(self._numbers)) for removal in removals]
        self._learn(replays, await self._play(replays))

    async def _play(self, replays: Sequence[Replay]) -> list[Row]:
        if self.replays + len(replays) > self._max_replays:
            raise BudgetSpent
        rows = await self._replayer.play(replays)
        self.replays += len(replays)
        return rows

    def _learn(self, replays: Sequence[Replay], rows: Sequence[Row]) -> None:
        observations = []
        for replay, row in zip(replays, rows, strict=True):
            if (value := row[self._outcome.measure]) is not None:
                difference = value - self._outcome.value
                observations.append(Observation(replay.removal, replay.applied, self._outcome.move(difference)))
                if replay.applied:
                    self._changes.append((replay.removal, difference))
        self._posterior.observe(observations)

    def _direction_of(self, removal: Removal) -> int:
        """Return the way in which a removal should move the measure. It is fixed before the confirmation starts."""
        if self._outcome.direction:
            return self._outcome.direction
        own = sum(change for tried, change in self._changes if set(removal.items) <= set(tried.items))
        return 1 if (own or sum(change for _, change in self._changes)) > 0 else -1

    async def _confirm(self, hypothesis: Hypothesis) -> Finding | None:
        """Test an explanation on replicates that the search has not seen, and that alone give its effect."""
        cause, removal = hypothesis
        direction = self._direction_of(removal)
        # Luck is a claim about the recorded answers themselves, so fresh ones are compared with them.
        arms = (True,) if cause == "luck" else (False, True)
        replays: list[Replay] = []
        rows: list[Row] = []
        for look in _LOOKS:
            wanted = range(len(replays) // len(arms), round(look * self._replicates))
            numbers = {pair: next(self._numbers) for pair in wanted}
            more = [Replay(removal, numbers[pair], applied, pair) for pair in wanted for applied in arms]
            rows += await self._play(more)
            replays += more
            if cause == "luck":
                pairs = [(self._outcome.recorded, row) for row in rows]
            else:
                pairs = list(zip(rows[::2], rows[1::2], strict=True))
            if (effect := self._replayer.effect(pairs)) is None:
                break
            verdict = self._rules_out(effect) if cause == "none" else self._shows(effect, direction, look)
            if verdict:
                return Finding(cause, removal, effect, pairs)
            if verdict is not None:
                break
        self._learn(replays, rows)
        return None

    def _shows(self, effect: Estimate, direction: int, look: float) -> bool | None:
        """Say whether an effect is confirmed, or return None if more replicates could tell."""
        if min(direction * effect.low, direction * effect.high) > 0:
            return True
        if look >= 2 and direction * effect.mean < _FUTILE * self._posterior.scale:
            return False
        return None

    def _rules_out(self, effect: Estimate) -> bool | None:
        """Say whether an effect is shown to be small, or return None if more replicates could tell."""
        outcome = self._outcome
        # An end at which the recorded value lies is no direction in which it can change.
        sides = [sign for sign, end in zip((-1, 1), outcome.span, strict=True) if outcome.move(end - outcome.value)]
        if any(min(sign * effect.low, sign * effect.high) > 0 for sign in sides):
            return False
        largest = max(sign * end for sign in sides for end in (effect.low, effect.high))
        return True if largest < _RULED_OUT * outcome.largest_move else None
