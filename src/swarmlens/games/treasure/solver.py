"""How far a position is from a win, and whether a deal can be won at all."""

import math
from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from swarmlens.games.treasure.board import OGRE, Board, Move, Path, State
from swarmlens.games.treasure.steiner import CELL, NEVER, costs, grow
from swarmlens.native import native

MAX_POSITIONS = 20_000
"""Where a search is cut off. It counts positions and not seconds, so that every machine gives the same answer."""
_CARDS = [*(math.ceil(cost / CELL) for cost in range(NEVER)), math.inf]


class Distance(NamedTuple):
    """The fewest further cards, of any shape, that collect the keys and reach END. It is infinite if none do."""

    cards: float
    exact: bool = True
    """False when the search was cut off, and `cards` is only a lower bound."""


def bounds(board: Board, paths: Iterable[Path]) -> list[Distance]:
    """Return quick lower bounds on distances, nearly all of them exact."""
    return [Distance(_CARDS[cost], cost == NEVER or not cost % CELL) for cost in _costs(board, paths, snack=False)]


def least_cards(board: Board, paths: Iterable[tuple[int, ...]], snack: bool = False) -> list[float]:
    """Return the same bounds as plain numbers. With `snack`, the snack must be covered too."""
    return [_CARDS[cost] for cost in _costs(board, paths, snack)]


def _costs(board: Board, paths: Iterable[tuple[int, ...]], snack: bool) -> list[int]:
    rows = np.array([cells for path in paths for cells in path[:2]], np.int64).reshape(-1, 2)
    found: list[int] = native(costs, grow)(*_arrays(board, snack), rows).tolist()
    return found


@lru_cache(maxsize=256)
def _arrays(board: Board, snack: bool) -> tuple[Any, Any, int, Any]:
    stops = [board.end, board.snack] if snack else [board.end]
    return np.array(board.neighbours, np.int64), np.array(board.keys, np.int64), board.keys_needed, np.array(stops)


def distance(board: Board, path: Path) -> Distance:
    return _settled(board, path, *bounds(board, [path]))


def distances(state: State) -> dict[Move, Distance]:
    """Return the distance after each legal move with the top card."""
    options = state.options()
    quick = bounds(state.board, options.values())
    return {move: _settled(state.board, options[move], bound) for move, bound in zip(options, quick, strict=True)}


def _settled(board: Board, path: Path, bound: Distance) -> Distance:
    """Search with ever more T cards where the cheapest tree needs a crossing: a T can stand in for any other."""
    if bound.exact:
        return bound
    for cards in range(int(bound.cards), board.end + 2 - path.filled.bit_count()):
        if (found := _search(board, path, ["T"] * cards, cards, MAX_POSITIONS // 10)) is not False:
            return Distance(cards, exact=bool(found))
    return Distance(math.inf)


@lru_cache(maxsize=1_024)
def winnable(board: Board, deck: tuple[str, ...]) -> bool | None:
    """Say whether some play wins, given the deck's order, or return None if the search was cut off."""
    ogres = [turn for turn, card in enumerate(deck) if card == OGRE] + [len(deck)] * (board.ogre_steps + 1)
    plain, fed = ([card for card in deck[: ogres[board.ogre_steps - 1 + more]] if card != OGRE] for more in (0, 1))
    # The snack is spent with a path card, and only once the ogre has moved.
    can_feed = len(plain) > ogres[0]
    return _search(board, Path(), fed if can_feed else plain, len(plain), MAX_POSITIONS)


def _search(board: Board, start: Path, cards: Sequence[str], unfed: int, limit: int) -> bool | None:
    """Say whether the cards can win in order. Those after the first `unfed` need the snack covered by then."""
    seen, waiting, first = {start}, [start], start.filled.bit_count()
    for _ in range(limit):
        if not waiting:
            return False
        path = waiting.pop()
        played = path.filled.bit_count() - first + 1
        if played > len(cards):
            continue
        after = [new for new in dict.fromkeys(board.options(path, cards[played - 1]).values()) if new not in seen]
        if any(map(board.won, after)):
            return True
        seen.update(after)
        spare = [unfed - played - needed for needed in least_cards(board, after)]
        if len(cards) > unfed:
            for index, (new, needed) in enumerate(zip(after, least_cards(board, after, snack=True), strict=True)):
                if played < unfed or new.filled >> board.snack & 1:
                    spare[index] = max(spare[index], len(cards) - played - needed)
        ranked = sorted((slack, new.reached.bit_count(), new) for slack, new in zip(spare, after, strict=True))
        waiting += [new for slack, _, new in ranked if slack >= 0]
    return None if waiting else False
