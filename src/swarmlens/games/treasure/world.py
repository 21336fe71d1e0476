"""The deal: the board and the deck."""

from typing import TYPE_CHECKING

from swarmlens.games.treasure.board import CARDS, OGRE, Board, State
from swarmlens.kit import Group

if TYPE_CHECKING:
    from swarmlens.games.treasure.settings import TreasureSettings


def deal(settings: "TreasureSettings", group: Group) -> State:
    """Deal the board and the deck, which depend on the seed and their own sizes, and on nothing about the players."""
    columns, rows = settings.width, settings.height
    snack, *keys = (columns + group.stream("tokens").permutation(columns * (rows - 2))).tolist()
    cards = [*CARDS] * settings.cards_per_shape + [OGRE] * settings.ogre_cards
    board = Board(
        columns, rows, tuple(sorted(keys[: settings.keys_on_board])), snack, settings.keys_needed, settings.ogre_steps
    )
    return State(board, tuple(cards[index] for index in group.stream("deck").permutation(len(cards))))
