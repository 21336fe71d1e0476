"""Where a patch's edits fall in a game: whether they fit it, and which answers they could change."""

from collections.abc import Sequence
from dataclasses import dataclass

from swarmlens.errors import InputError
from swarmlens.games.treasure.board import OGRE, Illegal
from swarmlens.games.treasure.edits import Force, TurnEdit
from swarmlens.games.treasure.record import KINDS, TreasureRecord
from swarmlens.games.treasure.rules import deal
from swarmlens.games.treasure.settings import TreasureSettings
from swarmlens.trials.edits import Edit, Reseat
from swarmlens.trials.trial import Place, Trial


def _moment(place: Place) -> tuple[int, int]:
    """When a question is asked. All responses of a turn are given at once, and retries come last."""
    return place.step, KINDS.index(place.kind) if place.kind in KINDS else len(KINDS)


@dataclass(frozen=True)
class Cone:
    """Everyone hears the whole table, so a change can reach every later question, and no earlier one."""

    changed: frozenset[Place]
    """The places whose own answers are replaced."""
    after: tuple[int, int]

    def __contains__(self, place: object) -> bool:
        return isinstance(place, Place) and (place in self.changed or _moment(place) > self.after)


def _start(edit: Edit, deck: Sequence[str], players: int) -> Place:
    if isinstance(edit, TurnEdit):
        return edit.place(players)
    assert isinstance(edit, Reseat)
    ogres = next(index for index, card in enumerate(deck) if card != OGRE)
    return Place(edit.agent, "propose" if ogres % players == edit.agent else "respond", ogres + 1)


def cone(settings: TreasureSettings, trial: Trial, edits: Sequence[Edit]) -> Cone:
    """The deck fixes who is asked what and when, so the cone needs no answer."""
    deck = deal(settings, trial).deck
    starts = [(edit, _start(edit, deck, settings.players)) for edit in edits]
    changed = frozenset(place for edit, place in starts if isinstance(edit, Force | Reseat))
    return Cone(changed, min((_moment(place) for _, place in starts), default=(len(deck) + 1, 0)))


def misfit(settings: TreasureSettings, seed: int) -> str | None:
    deck = deal(settings, Trial(seed, draw=0, team={})).deck
    return next(filter(None, (edit.misfit(deck) for edit in settings.turn_edits)), None)


def check_edits(settings: TreasureSettings, record: TreasureRecord, edits: Sequence[Edit]) -> None:
    """The deck is known throughout, and the board up to the first turn that is edited."""
    first = min(_start(edit, record.deck, settings.players).step for edit in edits)
    if first > len(record.turns):
        raise InputError(f"the game ended on turn {len(record.turns)}, so an edit of turn {first} cannot change it")
    state = next(state for state, turn in record.states() if turn.number == first)
    for edit in (edit for edit in edits if isinstance(edit, TurnEdit)):
        if fault := edit.misfit(record.deck):
            raise InputError(fault)
        if isinstance(edit, Force) and edit.turn == first:
            try:
                edit.after(state)
            except Illegal as fault:
                legal = ", ".join(map(str, state.options()))
                raise InputError(
                    f"{edit.move} is illegal on turn {first}: {fault}. The legal moves are {legal}"
                ) from None
