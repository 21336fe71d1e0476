"""Choosing a move from what is public: to win, to lose, or to make a rehearsal last."""

from collections.abc import Collection
from functools import cache, lru_cache
from operator import itemgetter
from typing import NamedTuple

from swarmlens.games.treasure.board import CARDS, Board, Move, Path, cells_in
from swarmlens.games.treasure.solver import least_cards

_BEAMS = (4, 2)
"""How many moves are followed up, at each card of the lookahead."""
_WON, _LOST, _BEHIND, _OPEN_END = -100.0, 100.0, 1.5, 0.05


class Public(NamedTuple):
    """All that a player can work out from the table. The deck's order is not in it."""

    board: Board
    path: Path
    card: str
    unseen: tuple[int, ...]
    """How many of each of `CARDS` are left in the deck."""
    unseen_ogres: int


Ranked = list[tuple[float, Move, int, int]]
"""Moves from the best: the cost, the move, its cell and its sides."""


@lru_cache(maxsize=4_096)
def planned_move(public: Public) -> Move:
    """Choose the move that leaves the least expected distance two cards later."""
    board, total = public.board, sum(public.unseen)
    drawn = {card: count / total for card, count in zip(CARDS, public.unseen, strict=True) if count}
    # The snack buys the path cards that lie between two ogres.
    bought = total / (public.unseen_ogres + 1)

    def ranked(path: Path, cards: Collection[str]) -> dict[str, Ranked]:
        """Rank all cards at once, since the solver's work on a cell serves every card that could go there."""
        placings = board.placings(path, cards)
        spots = dict.fromkeys(map(itemgetter(-1), placings))
        direct = least_cards(board, spots)
        detour = direct if path.filled >> board.snack & 1 else least_cards(board, spots, snack=True)
        cost = {
            spot: min(plain, fed - bought, _LOST) - _OPEN_END * spot[1].bit_count() if plain else _WON
            for spot, plain, fed in zip(spots, direct, detour, strict=True)
        }
        found: dict[str, Ranked] = {card: [] for card in cards}
        for card, move, cell, sides, spot in placings:
            found[card].append((cost[spot], move, cell, sides))
        return {card: sorted(options) for card, options in found.items()}

    def foreseen(path: Path, options: Ranked, beams: tuple[int, ...]) -> tuple[float, Move]:
        lead, move, *_ = options[0]
        if lead == _WON or not beams or not total:
            return lead - len(beams) * (lead == _WON), move
        return min(
            (expected(board.extended(path, cell, sides), beams[1:]) + cost / 1_000, move)
            for cost, move, cell, sides in options[: beams[0]]
            if cost <= lead + _BEHIND
        )

    @cache  # Two cards often leave the same path.
    def expected(path: Path, beams: tuple[int, ...]) -> float:
        if not board.open_cells(path):
            return _LOST
        return sum(drawn[card] * foreseen(path, options, beams)[0] for card, options in ranked(path, drawn).items())

    return foreseen(public.path, ranked(public.path, [public.card])[public.card], _BEAMS)[1]


def distances_after(public: Public) -> dict[Move, float]:
    options = public.board.options(public.path, public.card)
    return dict(zip(options, least_cards(public.board, options.values()), strict=True))


def stalling_move(public: Public) -> Move:
    """Choose a move that heads for the snack without winning or boxing the path in, to make the game last."""
    board = public.board
    snack = divmod(board.snack, board.columns)

    def lasting(path: Path) -> tuple[int, ...]:
        ends = room = path.reached & ~(1 << board.end)
        fresh = ends
        while fresh:
            near = {beyond for cell in cells_in(fresh) for beyond in board.neighbours[cell] if 0 <= beyond < board.end}
            fresh = sum(1 << cell for cell in near) & ~path.filled & ~room
            room |= fresh
        places = (divmod(cell, board.columns) for cell in cells_in(ends))
        away = min((abs(row - snack[0]) + abs(column - snack[1]) for row, column in places), default=0)
        nearness = 1 if path.filled >> board.snack & 1 else -away
        return not board.won(path), min(room.bit_count(), sum(public.unseen) + 1), nearness, ends.bit_count()

    options = board.options(public.path, public.card)
    return max(options, key=lambda move: lasting(options[move]))
