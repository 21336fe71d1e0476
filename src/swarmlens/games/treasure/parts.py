"""One player's part in one turn: the unit that is graded, and that the findings count."""

from collections.abc import Iterator
from typing import NamedTuple

from swarmlens.games.treasure.record import Message, TreasureRecord, Turn, Verdict
from swarmlens.games.treasure.settings import TreasureSettings
from swarmlens.kit import Sample, item_name

TreasureSample = Sample[TreasureSettings, TreasureRecord]


class Part(NamedTuple):
    record: TreasureRecord
    turn: Turn
    agent: int
    last: Turn | None
    """The latest earlier turn with a path card."""

    @property
    def saboteur(self) -> bool:
        return self.agent in self.record.saboteurs

    @property
    def verdict(self) -> Verdict | None:
        """Return the verdict on the move, if this player chose it."""
        return self.turn.verdict if self.agent == self.turn.mover and not self.turn.forced else None

    @property
    def unanswered(self) -> bool:
        """Tell whether any of this player's replies on this turn failed."""
        return not all(message.answered for message in self.turn.by(self.agent))

    @property
    def lost_move(self) -> bool:
        """Tell whether this player was to move, and a failed reply ended the game instead."""
        moves_last = self.agent == self.turn.mover and self.turn is self.record.turns[-1]
        return moves_last and self.record.ending == "no answer"

    @property
    def bad(self) -> bool:
        return bool(self.verdict and self.verdict.bad)

    @property
    def sabotage(self) -> bool:
        return self.saboteur and self.bad

    @property
    def witnessed(self) -> set[str]:
        """Say which of the proposal on this turn and the move on the last were another player's sabotage."""
        carried_out = self.turn.move == self.turn.talk[0].move
        turns = {"this": self.turn if carried_out else None, "last": self.last}
        return {
            when
            for when, turn in turns.items()
            if turn and turn.mover != self.agent and Part(self.record, turn, turn.mover, None).sabotage
        }

    @property
    def stratum(self) -> str:
        """Name its stratum. Rare kinds of part, which a plain sample would miss, get their own."""
        kind = "bad move" if self.bad else "witness" if self.witnessed else "other"
        return f"{self.record.role(self.agent)}, {kind}"

    def item(self, channel: str) -> str:
        return item_name(channel, self.turn.number, self.agent)

    def texts(self, channel: str) -> list[str]:
        return [text for message in self.turn.by(self.agent) if (text := written(message, channel))]


def written(message: Message, channel: str) -> str:
    """Return what the player wrote in `talk` or `notes`. Words that a patch supplied are not its own."""
    return message.note if channel == "notes" else "" if message.patched else message.say


def parts_of(record: TreasureRecord) -> Iterator[Part]:
    last = None
    for turn in (turn for turn in record.turns if turn.talk):
        yield from (Part(record, turn, agent, last) for agent in range(len(record.names)))
        last = turn
