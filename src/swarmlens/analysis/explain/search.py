"""The search for a cause, and its confirmation. It knows a trial only through a `Replayer`."""

from collections import Counter
from collections.abc import Sequence
from itertools import count
from typing import NamedTuple, Protocol

import numpy as np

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
_SURE, _SURE_OF_NOTHING = 0.97, 0.9
"""The chances at which an explanation goes to be confirmed. The second is for `none`."""
_LONG_SEARCH, _LIKELY = (60, 200), 0.6
"""Between these numbers of replays, the chance that is needed falls to this one."""
_WORTH_A_TRY = 0.02
"""A cause with this chance is tested before the outcome is put down to luck."""
_LOOKS = (1, 1.5, 2, 3, 4.5, 6)
"""The multiples of the fewest replicates at which a confirmation may stop."""
_EARLY_MARGIN = 0.1
"""To stop early, an interval must clear zero by this share of the largest move, since every look is a risk."""
_RULED_OUT = 0.5
"""`none` needs an interval that excludes this share of the largest possible effect."""
_FUTILE = 0.15
"""A confirmation gives up when its effect is below this share of the largest move that was seen."""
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

    def unmeasured(self, pairs: Sequence[Pair]) -> int:
        """Count the pairs in which either replay has no value of the measure."""
        return sum(any(row[self.measure] is None for row in pair) for pair in pairs)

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
        self._changes: list[tuple[Removal, float]] = []

    async def run(self) -> Finding:
        """Narrow down the explanations until one is confirmed, or the budget runs out."""
        try:
            while True:
                if (hypothesis := self._worth_confirming()) is None:
                    await self._explore(next_removals(self._candidates, self._posterior, _SIDE_BY_SIDE))
                elif hypothesis.cause == "none" and (groups := self._groups_in_doubt()):
                    await self._explore(groups)
                elif finding := await self._confirm(hypothesis):
                    return finding
                else:
                    self._posterior.rule_out(hypothesis)
        except BudgetSpent:
            return Finding("unresolved")

    def _worth_confirming(self) -> Hypothesis | None:
        ranking = self._posterior.ranking()
        if not ranking:
            return None
        best, chance = ranking[0]
        # In a long search, two explanations may simply fit equally well.
        sure = _SURE_OF_NOTHING if best.cause == "none" else _SURE
        if chance < np.interp(self.replays, _LONG_SEARCH, (sure, _LIKELY)):
            return None
        if best.cause != "luck":
            return best
        # A message that is seldom said again looks much like luck, since redrawing it also changes the outcome.
        return next((other for other, its_chance in ranking[1:] if its_chance >= _WORTH_A_TRY), best)

    def _groups_in_doubt(self) -> list[Removal]:
        """Return the groups of agents that could still hide two causes: those untried, and those that always worked."""
        large = self._posterior.scale / 2
        harmless = {removal for removal, change in self._changes if self._outcome.move(change) <= large}
        tries = Counter(removal for removal, _ in self._changes)
        groups = groups_with_every_pair(self._candidates)
        return [group for group in groups if group not in harmless and tries[group] < FEWEST_REPLICATES]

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
            if cause == "none":
                verdict = self._rules_out(effect, self._outcome.unmeasured(pairs) / len(pairs))
            else:
                verdict = self._shows(effect, direction, look)
            if verdict:
                return Finding(cause, removal, effect, pairs)
            if verdict is not None:
                break
        self._learn(replays, rows)
        return None

    def _shows(self, effect: Estimate, direction: int, look: float) -> bool | None:
        """Say whether an effect is confirmed, or return None if more replicates could tell."""
        margin = 0 if look == _LOOKS[-1] else _EARLY_MARGIN * self._posterior.scale
        if min(direction * effect.low, direction * effect.high) > margin:
            return True
        if look >= 2 and direction * effect.mean < _FUTILE * self._posterior.scale:
            return False
        return None

    def _rules_out(self, effect: Estimate, unmeasured: float) -> bool | None:
        """Say whether an effect is shown to be small, or return None if more replicates could tell."""
        outcome = self._outcome
        # An end at which the recorded value lies is no direction in which it can change.
        sides = [sign for sign, end in zip((-1, 1), outcome.span, strict=True) if outcome.move(end - outcome.value)]
        if any(min(sign * effect.low, sign * effect.high) > 0 for sign in sides):
            return False
        largest = max(sign * end for sign in sides for end in (effect.low, effect.high))
        # The removal may be the reason why a pair has no value, so each such pair counts as a full change.
        largest += unmeasured * (outcome.largest_move - largest)
        if largest < _RULED_OUT * outcome.largest_move:
            return True
        return False if unmeasured >= _RULED_OUT else None
