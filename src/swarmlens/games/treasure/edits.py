"""What a patch can change in a game."""

from collections.abc import Sequence
from typing import Annotated

from pydantic import BeforeValidator, Field

from swarmlens.errors import InputError
from swarmlens.games.treasure.board import CARDS, OGRE, Illegal, Move, State
from swarmlens.games.treasure.record import KINDS, Kind, Message, TreasureRecord
from swarmlens.games.treasure.views import in_compass_order
from swarmlens.kit import Edit, Place, Text
from swarmlens.text import pick

Cell = Annotated[str, BeforeValidator(str.upper)]
Openings = Annotated[
    str, BeforeValidator(lambda given: pick("openings", in_compass_order(given), sum(CARDS.values(), ())))
]


def card_on(turn: int, deck: Sequence[str]) -> str:
    """Return the path card of a turn that an edit names."""
    if not 1 <= turn <= len(deck):
        raise InputError(f"the patch names turn {turn}, but the turns are 1 to {len(deck)}")
    if deck[turn - 1] == OGRE:
        raise InputError(f"turn {turn} draws an ogre, so nobody speaks or moves on it")
    return deck[turn - 1]


class TurnEdit(Edit):
    turn: int = Field(ge=1)

    def place(self, players: int) -> Place:
        return Place((self.turn - 1) % players, "commit", self.turn)

    @property
    def move(self) -> Move | None:
        return None

    def check(self, players: int, turns: int, cells: Sequence[str]) -> None:
        if self.turn > turns:
            raise InputError(f"the patch names turn {self.turn}, but the deck has only {turns} cards")
        if self.move:
            pick("cell", self.move.cell, cells)

    def check_deck(self, deck: Sequence[str]) -> None:
        card = card_on(self.turn, deck)
        if self.move and self.move.openings not in CARDS[card]:
            raise InputError(f"turn {self.turn} draws a {card}, whose openings are {' or '.join(CARDS[card])}")


class Force(TurnEdit):
    """The mover of a turn is not asked to commit, and plays this move in silence."""

    verb = "move"
    cell: Cell
    openings: Openings
    snack: bool = False

    @property
    def move(self) -> Move:
        return Move(self.cell, self.openings)

    def after(self, state: State) -> State:
        """Make the move. Unlike a player's, a patch's wish to spend the snack is never passed over."""
        after = state.after(self.move, self.snack)
        if self.snack and after.fed == state.fed:
            raise Illegal("the snack can be spent only when the team holds it and the ogre has moved")
        return after


class _MessageEdit(TurnEdit):
    agent: int = Field(ge=0)
    kind: Annotated[Kind | None, BeforeValidator(lambda given: pick("kind", given, KINDS))] = None

    def place(self, players: int) -> Place:
        moves = self.agent == super().place(players).agent
        return Place(self.agent, self.kind or ("propose" if moves else "respond"), self.turn)

    def check(self, players: int, turns: int, cells: Sequence[str]) -> None:
        super().check(players, turns, cells)
        mover = (self.turn - 1) % players
        if (self.place(players).kind == "respond") == (self.agent == mover):
            raise InputError(f"agent {self.agent} does not {self.kind} on turn {self.turn}, whose mover is {mover}")


class Drop(_MessageEdit):
    """Nobody hears this agent's response or proposal. With kind=commit, the move stands and its words are lost."""

    verb = "drop"

    def applied(self, message: Message) -> Message:
        unheard = {"say": "", "objects": False, "move": message.move if message.kind == "commit" else None}
        return message.model_copy(update={**unheard, "patched": True})


class Say(_MessageEdit):
    """The table hears these words instead. With cell and openings, they propose or suggest that move too."""

    verb = "say"
    text: Text
    cell: Cell | None = None
    openings: Openings | None = None
    objects: bool = False

    @property
    def move(self) -> Move | None:
        return Move(self.cell, self.openings) if self.cell and self.openings else None

    def check(self, players: int, turns: int, cells: Sequence[str]) -> None:
        super().check(players, turns, cells)
        if (self.cell is None) != (self.openings is None):
            raise InputError("the edit say takes cell and openings together")
        if self.move and self.kind == "commit":
            raise InputError("the edit say changes only the words of a commitment; the edit move changes the move")
        if self.objects and self.place(players).kind != "respond":
            raise InputError("only a response can object")

    def applied(self, message: Message) -> Message:
        move = self.move or (None if message.kind == "respond" else message.move)
        return message.model_copy(update={"say": self.text, "move": move, "objects": self.objects, "patched": True})


def first_place(edit: Edit, deck: Sequence[str], players: int) -> Place:
    """Return the earliest place at which an edit of any kind can act."""
    if isinstance(edit, TurnEdit):
        return edit.place(players)
    agent, step, kind, *_ = edit.target()
    assert agent is not None
    if step is None:
        step, kind = next(turn for turn, card in enumerate(deck, 1) if card != OGRE), None
    return Place(agent, kind or ("propose" if (step - 1) % players == agent else "respond"), step)


def check_against_record(edits: Sequence[Edit], record: TreasureRecord) -> None:
    """Refuse edits that a recorded game rules out. Its board is known up to the first turn that is edited."""
    first = min(first_place(edit, record.deck, len(record.names)).step for edit in edits)
    if first > len(record.turns):
        raise InputError(f"the game ended on turn {len(record.turns)}, so an edit of turn {first} cannot change it")
    state = next(state for state, turn in record.states() if turn.number == first)
    for edit in edits:
        if isinstance(edit, Force) and edit.turn == first:
            try:
                edit.after(state)
            except Illegal as fault:
                legal = ", ".join(map(str, state.options()))
                raise InputError(
                    f"{edit.move} is illegal on turn {first}: {fault}. The legal moves are {legal}"
                ) from None
