"""Which agent of a Flag Game mattered: its score S = delta_p * closeness, and the patch that tests the score."""

import asyncio
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from pydantic import BaseModel

from swarmlens.circuits.closeness import Contacts, closeness, contacts_of
from swarmlens.core.group import Group
from swarmlens.core.results.samples import Row
from swarmlens.errors import InputError
from swarmlens.games.flag.lone import Prober, alike
from swarmlens.games.flag.pool import pool_of
from swarmlens.games.flag.record import FlagRecord
from swarmlens.games.flag.rules import FlagMatch
from swarmlens.games.flag.settings import FlagSettings
from swarmlens.games.flag.world import role_of
from swarmlens.runner.condition import Condition, Job, Outcome
from swarmlens.runner.recorded import RecordedTrial


class Lone(BaseModel):
    """For each role, the lone accuracy of each crop that was probed, and which of them is the informative one."""

    accuracy: dict[str, dict[int, float]]
    informative: dict[str, int]


@dataclass(frozen=True)
class Suspects:
    """The agents of a recorded trial that have a crop."""

    origin: RecordedTrial

    def __post_init__(self) -> None:
        if not isinstance(self.origin.record, FlagRecord):
            raise InputError(
                f"attribution needs crops, so it is for the game flag, not {self.origin.condition.game.name}"
            )

    @property
    def record(self) -> FlagRecord:
        record: FlagRecord = self.origin.record
        return record

    @cached_property
    def table(self) -> FlagMatch:
        settings = self.origin.condition.settings
        assert isinstance(settings, FlagSettings)
        return FlagMatch(settings, self.origin.group, self.record)

    @cached_property
    def contacts(self) -> Contacts:
        return contacts_of(self.table.circuit, len(self.record.positions))

    @cached_property
    def seats(self) -> list[tuple[str, int]]:
        """Each agent's role, and the first position that has the picture which it sees."""
        first, positions = alike(self.table.pool, self.record.truth), self.record.positions.tolist()
        return [(role_of(self.record, self.origin.group, agent), first[at]) for agent, at in enumerate(positions)]

    def probing(self, base: Condition) -> Condition:
        """Return the lone probes, as a job beside the original. Its record is a `Lone`."""

        async def probe(group: Group) -> Outcome:
            probers = {
                role: Prober(self.table.settings, group, role, self.record.truth) for role in sorted(dict(self.seats))
            }
            async with asyncio.TaskGroup() as tasks:
                for role, position in sorted(set(self.seats)):
                    tasks.create_task(probers[role].accuracy(position))
            informative = {role: await prober.informative() for role, prober in probers.items()}
            accuracy = {role: {at: await p.accuracy(at) for at in sorted(p.answers)} for role, p in probers.items()}
            return Outcome({}, Lone(accuracy=accuracy, informative=informative))

        return replace(
            base,
            job=Job(probe, base.settings.most_questions),
            purpose={"purpose": "lone", "parent": self.origin.design.id},
        )

    def scores(self, lone: Lone) -> list[Row]:
        pool, rows = pool_of(self.table.settings.pool), []
        arrivals, closes = (values.tolist() for values in closeness(self.contacts))
        for agent, (role, position) in enumerate(self.seats):
            own, best = lone.accuracy[role][position], lone.accuracy[role][lone.informative[role]]
            delta_p = round(best - own, 9)
            rows.append(
                {
                    "agent": agent,
                    "crop": pool.crop(self.record.truth, position).text,
                    "position": int(self.record.positions[agent]),
                    "lone_accuracy": own,
                    "informative_position": lone.informative[role],
                    "informative_accuracy": best,
                    "delta_p": delta_p,
                    "mean_arrival": None if math.isnan(arrivals[agent]) else arrivals[agent],
                    "closeness": closes[agent],
                    "score": delta_p * closes[agent],
                }
            )
        return rows


def leaders(rows: Sequence[Row], name: str) -> list[int]:
    """The agents whose value ties with the highest or, if it is an estimate, whose interval meets that one's."""
    best = max(rows, key=lambda row: row[name])
    if (low := best.get(f"{name}_low", best[name])) is None:
        return [row["agent"] for row in rows]
    return [row["agent"] for row in rows if row.get(f"{name}_high", row[name]) >= low - 1e-9]


def agreement(scores: Sequence[float], effects: Sequence[float]) -> Row:
    """Spearman's correlation, and how much effect is lost by choosing the top score. A tie is chosen from at random."""
    from scipy.stats import spearmanr

    varied = len(set(scores)) > 1 and len(set(effects)) > 1
    chosen = np.array(effects)[np.isclose(scores, max(scores))]
    return {
        "rank_correlation": float(spearmanr(scores, effects).statistic) if varied else None,
        "regret": max(0.0, max(effects) - float(chosen.mean())),
    }
