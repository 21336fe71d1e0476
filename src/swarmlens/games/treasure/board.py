"""The rules engine: cards, cells, and what a move does. It is pure, and knows nothing of players.

Cells are numbered row by row from START, and END is one past the last. A set of cells is an integer's bits.
"""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Literal, NamedTuple

SIDES = "NESW"
OGRE = "ogre"
CARDS = {"straight": ("NS", "EW"), "corner": ("NE", "ES", "SW", "NW"), "T": ("NES", "ESW", "NSW", "NEW")}
"""Each path card's openings, in every rotation."""
MAX_CELLS = 62
Ending = Literal["treasure", "ogre arrived", "dead end", "deck empty"]


class Move(NamedTuple):
    cell: str
    openings: str

    def __str__(self) -> str:
        return f"{self.cell} {self.openings}"


class Path(NamedTuple):
    """All that matters of the cards on the board."""

    filled: int = 0
    reached: int = 1
    """The empty cells that an opening leads into. END can be among them while it is closed."""
    entries: int = 0b1111
    """Four bits for each of those cells: the sides from which it is reached. START takes a card any way round."""


def cells_in(cells: int) -> Iterator[int]:
    while cells:
        yield (cells & -cells).bit_length() - 1
        cells &= cells - 1


def cell_names(columns: int, rows: int) -> tuple[str, ...]:
    return (*(f"{chr(ord('A') + column)}{row}" for row in range(rows) for column in range(columns)), "END")


@cache
def _rotations(cell: str, neighbours: tuple[int, ...]) -> list[tuple[str, Move, int, int]]:
    """List each rotation of each card on a cell: the card, the move, its sides as bits, and the cells that it faces."""
    return [
        (
            card,
            Move(cell, openings),
            sum(1 << s for s in sides),
            sum(1 << neighbours[s] for s in sides if neighbours[s] >= 0),
        )
        for card, rotations in CARDS.items()
        for openings in rotations
        for sides in [list(map(SIDES.index, openings))]
    ]


@dataclass(frozen=True)
class Board:
    columns: int
    rows: int
    keys: tuple[int, ...]
    snack: int
    keys_needed: int
    ogre_steps: int

    @cached_property
    def end(self) -> int:
        return self.columns * self.rows

    @cached_property
    def names(self) -> tuple[str, ...]:
        return cell_names(self.columns, self.rows)

    @cached_property
    def neighbours(self) -> tuple[tuple[int, ...], ...]:
        """Give, for each cell, the cell on each of its sides, or -1 at the border."""
        width, last = self.columns, self.end - 1
        inside = [
            (
                cell - width if cell >= width else -1,
                cell + 1 if (cell + 1) % width or cell == last else -1,
                cell + width if cell + width <= last else -1,
                cell - 1 if cell % width else -1,
            )
            for cell in range(self.end)
        ]
        return (*inside, (-1, -1, -1, last))

    @cached_property
    def _key_cells(self) -> int:
        return sum(1 << key for key in self.keys)

    def keys_held(self, path: Path) -> int:
        return (path.filled & self._key_cells).bit_count()

    def won(self, path: Path) -> bool:
        return bool(path.filled >> self.end)

    def open_cells(self, path: Path) -> int:
        """Return the cells where a card can go. Any card can be turned to fit any of them."""
        closed = self.keys_held(path) < self.keys_needed
        return path.reached & ~(closed << self.end)

    def options(self, path: Path, card: str) -> dict[Move, Path]:
        """Return every legal move with a card, and the path after it."""
        return {move: self.extended(path, cell, sides) for _, move, cell, sides, _ in self.placings(path, [card])}

    def placings(self, path: Path, cards: Collection[str]) -> list[tuple[str, Move, int, int, tuple[int, int]]]:
        """List each card's legal moves by cell: the card, the move, its cell and sides, and (filled, reached)."""
        return [
            (card, move, cell, sides, (filled, (path.reached | beyond) & ~filled))
            for cell in cells_in(self.open_cells(path))
            for filled, entered in [(path.filled | 1 << cell, path.entries >> 4 * cell & 0b1111)]
            for card, move, sides, beyond in _rotations(self.names[cell], self.neighbours[cell])
            if sides & entered and card in cards
        ]

    def extended(self, path: Path, cell: int, sides: int) -> Path:
        filled, reached, entries = path.filled | 1 << cell, path.reached & ~(1 << cell), path.entries
        for side, beyond in enumerate(self.neighbours[cell]):
            if sides >> side & 1 and beyond >= 0 and not filled >> beyond & 1:
                reached |= 1 << beyond
                entries |= 1 << 4 * beyond + (side ^ 2)
        return Path(filled, reached, entries & ~(0b1111 << 4 * cell))


class Illegal(Exception):
    """The engine rejects a move. The message says why, to the player who made it."""


class State(NamedTuple):
    board: Board
    deck: tuple[str, ...]
    """The cards not yet played, top first."""
    path: Path = Path()
    tiles: tuple[Move, ...] = ()
    ogres: int = 0
    fed: bool = False
    """Whether the snack has been spent, and has taken one ogre card out of the game."""

    @property
    def ending(self) -> Ending | None:
        if self.board.won(self.path):
            return "treasure"
        if self.ogres >= self.board.ogre_steps:
            return "ogre arrived"
        if not self.board.open_cells(self.path):
            return "dead end"
        return None if self.deck else "deck empty"

    @property
    def has_snack(self) -> bool:
        return not self.fed and bool(self.path.filled >> self.board.snack & 1)

    def options(self) -> dict[Move, Path]:
        return self.board.options(self.path, self.deck[0])

    def after_ogre(self) -> "State":
        assert self.deck[0] == OGRE
        return self._replace(deck=self.deck[1:], ogres=self.ogres + 1)

    def after(self, move: Move, feed: bool) -> "State":
        """Place the top card. `feed` then spends the snack, if the team holds it and the ogre has moved."""
        if (path := self.options().get(move)) is None:
            raise Illegal(self._fault(move))
        placed = self._replace(deck=self.deck[1:], path=path, tiles=(*self.tiles, move))
        return placed._replace(ogres=self.ogres - 1, fed=True) if feed and placed.has_snack and self.ogres else placed

    def _fault(self, move: Move) -> str:
        board, cell = self.board, self.board.names.index(move.cell)
        if move.openings not in CARDS[self.deck[0]]:
            return f"a {self.deck[0]} card cannot have the openings {move.openings}"
        if self.path.filled >> cell & 1:
            return f"{move.cell} already holds a card"
        if cell == board.end and board.keys_held(self.path) < board.keys_needed:
            return "END is closed until the team has its keys"
        if not self.tiles:
            return "the first card must go on A0"
        return f"none of the openings {move.openings} meets an open end of the path at {move.cell}"
