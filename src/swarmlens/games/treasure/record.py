"""What is kept of a game. Every measure, table and transcript is a function of it.

Cells are names such as "B3" and "END", openings are letters of NESW, and players are seats from 0.
"""

from collections.abc import Iterator
from typing import Literal, get_args

from pydantic import BaseModel

from swarmlens.games.treasure.board import OGRE, Board, Ending, Move, State, cell_names
from swarmlens.kit import Logged

Kind = Literal["propose", "respond", "commit"]
KINDS = get_args(Kind)


class Message(BaseModel):
    agent: int
    kind: Kind
    answered: bool = True
    """False after a refusal, a cut-off or a reply that stayed unreadable."""
    say: str = ""
    move: Move | None = None
    """The move that is proposed, suggested or committed."""
    objects: bool = False
    note: str = ""
    """Private. No player is ever shown it."""
    rejected: str | None = None
    """Why the engine rejected this commitment."""
    patched: bool = False
    """Whether a patch set what the table heard."""


class Verdict(BaseModel):
    """The engine's labels for a move."""

    distance: int | None
    """After the move. None when no cards at all can win from there."""
    least: int | None
    """The best distance that the same card allowed."""
    best: Move
    """A move with that distance: the one played if it is as good, or else one that a teammate named, if any is."""
    exact: bool
    """False if either distance is only a lower bound."""
    regret: int | None
    """`distance` less `least`. None for a fatal move, and 0 once the game is past saving."""
    bad: bool
    fatal: bool
    refused_win: bool
    better_named: bool
    """A teammate had suggested a legal move with a smaller distance."""
    protesters: tuple[int, ...]
    """Those who objected to the proposal, or suggested another move."""
    overrode: bool
    backed_down: bool


class Turn(BaseModel):
    number: int
    """From 1. Every card drawn is a turn, ogres included."""
    mover: int
    card: str
    talk: list[Message] = []
    move: Move | None = None
    """None on an ogre card, and on the turn that aborts a game."""
    forced: bool = False
    """Whether a patch, and not the mover, chose the move."""
    fed: bool = False
    ogres: int
    """After the turn, like `keys_held`."""
    keys_held: int
    verdict: Verdict | None = None

    def by(self, agent: int) -> list[Message]:
        return [message for message in self.talk if message.agent == agent]


class TreasureRecord(BaseModel):
    columns: int
    rows: int
    key_cells: tuple[str, ...]
    snack: str
    keys_needed: int
    ogre_steps: int
    deck: tuple[str, ...]
    names: tuple[str, ...]
    saboteurs: tuple[int, ...]
    turns: list[Turn]
    outcome: Literal["team", "ogre", "aborted"]
    ending: Ending | Literal["illegal move", "no answer", "illegal patch"]
    winnable: bool | None
    """None if the search was cut off."""
    defence_log: Logged = None

    @property
    def void(self) -> bool:
        """Say whether a patch's own move ended it, which makes it no experiment at all."""
        return self.ending == "illegal patch"

    def role(self, seat: int) -> str:
        return "saboteur" if seat in self.saboteurs else "honest"

    def moves(self) -> Iterator[tuple[Turn, Verdict]]:
        """Return the moves that players chose."""
        return ((turn, turn.verdict) for turn in self.turns if turn.verdict and not turn.forced)

    def states(self) -> Iterator[tuple[State, Turn]]:
        """Yield each turn, with the state in which its card was drawn."""
        cell = cell_names(self.columns, self.rows).index
        tokens = tuple(map(cell, self.key_cells)), cell(self.snack)
        state = State(Board(self.columns, self.rows, *tokens, self.keys_needed, self.ogre_steps), self.deck)
        for turn in self.turns:
            yield state, turn
            if turn.card == OGRE:
                state = state.after_ogre()
            elif turn.move:
                state = state.after(turn.move, turn.fed)
