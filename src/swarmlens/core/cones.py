"""The causal cone of a patch: the questions whose answers it could change. Replicates redraw exactly those."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from swarmlens.core.questions import Place


class Target(NamedTuple):
    """The places at which an edit acts. None stands for any."""

    agent: int | None = None
    step: int | None = None
    kind: str | None = None
    redrawn: bool = False
    """Whether the answers there are in the cone themselves, and not only what follows them."""
    since: int | None = None
    """The first step at which it acts, where it has no one step."""

    def matches(self, place: Place) -> bool:
        if self.since is not None and place.step < self.since:
            return False
        return self.agent in (None, place.agent) and self.step in (None, place.step) and self.kind in (None, place.kind)


@dataclass(frozen=True)
class LaterCone:
    """Everything that is causally later than some targets. It is the cone of any game that declares no smaller one.

    Later steps are always inside. Within a step, or where steps start again, the trial adds whatever is asked after
    awaiting or reading something that `spreads`.
    """

    targets: Sequence[Target]

    @property
    def _first_whole_step(self) -> float:
        firsts = (target.since if target.step is None else target.step for target in self.targets)
        return min((0 if first is None else first + 1 for first in firsts), default=math.inf)

    def __contains__(self, place: object) -> bool:
        if not isinstance(place, Place):
            return False
        is_redrawn = any(target.redrawn and target.matches(place) for target in self.targets)
        return is_redrawn or place.step >= self._first_whole_step

    def spreads(self, place: Place) -> bool:
        """Say whether all that follows a place is inside."""
        return place in self or any(target.matches(place) for target in self.targets)
