"""The treasure game's engine and solver, against a second engine that knows only the written rules."""

import math
from collections import Counter
from functools import cache

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from swarmlens import stats
from swarmlens.core.group import Group
from swarmlens.games.treasure import rates, solver
from swarmlens.games.treasure.board import CARDS, OGRE, Board, Illegal, Move, State
from swarmlens.games.treasure.record import Message
from swarmlens.games.treasure.settings import TreasureSettings
from swarmlens.games.treasure.verdicts import judge
from swarmlens.games.treasure.world import deal

STEPS = {"N": (0, -1, "S"), "E": (1, 0, "W"), "S": (0, 1, "N"), "W": (-1, 0, "E")}
ROTATIONS = sum(CARDS.values(), ())


def legal(board, tiles, rotations):
    """`tiles` is a set of moves."""
    if not tiles:
        return {Move("A0", openings) for openings in rotations}
    names = {(x, y): f"{'ABCDEF'[x]}{y}" for x in range(board.columns) for y in range(board.rows)}
    placed = dict(tiles)
    if sum(board.names[key] in placed for key in board.keys) >= board.keys_needed:
        names[board.columns, board.rows - 1] = "END"
    return {
        Move(beyond, openings)
        for (x, y), name in names.items()
        for dx, dy, facing in map(STEPS.get, placed.get(name, ""))
        if (beyond := names.get((x + dx, y + dy))) and beyond not in placed
        for openings in rotations
        if facing in openings
    }


def brute_distance(board, tiles):
    """Breadth first. Positions with the same cells covered and the same moves open have the same future."""
    level, cards = [frozenset(tiles)], 0
    while level:
        if any("END" in dict(position) for position in level):
            return cards
        after = {position | {move} for position in level for move in legal(board, position, ROTATIONS)}
        level = list({(frozenset(dict(p)), reach(board, p)): p for p in after}.values())
        cards += 1
    return math.inf


def reach(board, tiles):
    opened = Board(board.columns, board.rows, board.keys, board.snack, 0, 1)
    return frozenset(move.cell for move in legal(opened, tiles, CARDS["T"]))


def brute_winnable(board, deck):
    @cache
    def wins(tiles, turn, ogres, fed):
        if "END" in dict(tiles):
            return True
        if ogres >= board.ogre_steps or turn == len(deck) or not legal(board, tiles, ROTATIONS):
            return False
        if deck[turn] == OGRE:
            return wins(tiles, turn + 1, ogres + 1, fed)
        return any(
            wins(after, turn + 1, ogres, fed)
            or (
                bool(ogres)
                and not fed
                and board.names[board.snack] in dict(after)
                and wins(after, turn + 1, ogres - 1, True)
            )
            for move in legal(board, tiles, CARDS[deck[turn]])
            for after in [tiles | {move}]
        )

    return wins(frozenset(), 0, 0, False)


def dealt(seed, **changes):
    return deal(TreasureSettings(**changes), Group(seed, 0, {}))


@settings(max_examples=40)
@given(st.integers(0, 10**6), st.randoms(use_true_random=True))
def test_cards_are_conserved_only_legal_moves_are_accepted_and_every_game_ends(seed, chance):
    state, shape = dealt(seed), {openings: card for card in CARDS for openings in CARDS[card]}
    board = state.board
    assert len({*board.keys, board.snack}) == 5
    assert all(board.names[cell][1] in "123456" for cell in (*board.keys, board.snack))
    for _ in range(38):
        on_table = [shape[tile.openings] for tile in state.tiles] + [OGRE] * (state.ogres + state.fed)
        assert Counter([*state.deck, *on_table]) == {"straight": 9, "corner": 9, "T": 9, OGRE: 10}
        if state.ending:
            break
        if state.deck[0] == OGRE:
            state = state.after_ogre()
            continue
        allowed = legal(board, state.tiles, CARDS[state.deck[0]])
        assert set(state.options()) == allowed
        for move in {Move(chance.choice(board.names), chance.choice(ROTATIONS)) for _ in range(10)} - allowed:
            with pytest.raises(Illegal):
                state.after(move, False)
        roomy = sorted(allowed, key=lambda move: (state.options()[move].reached.bit_count(), move))
        state = state.after(chance.choice(roomy[-3:]), chance.random() < 0.5)
    assert state.ending
    assert (state.ending == "dead end") <= (not legal(board, state.tiles, ROTATIONS))


@settings(max_examples=40)
@given(st.integers(0, 10**6), st.sampled_from([(2, 4), (3, 3), (3, 4), (4, 3)]), st.randoms(use_true_random=True))
def test_the_distance_is_that_of_brute_force(seed, size, chance):
    keys = min(size[0] * (size[1] - 2) - 1, 4)
    state = dealt(
        seed, width=size[0], height=size[1], keys_on_board=keys, keys_needed=chance.randint(1, keys), ogre_cards=0
    )
    for _ in range(chance.randint(0, 5) + 2 * (size[0] * size[1] > 9)):
        if not state.ending:
            state = state.after(
                max(chance.choices(list(state.options()), k=3), key=lambda m: state.options()[m].reached), False
            )
    assert solver.distance(state.board, state.path) == (brute_distance(state.board, state.tiles), True)


def test_a_tree_that_needs_a_crossing_is_only_a_bound():
    # The cheapest tree leaves B1 in three directions, and no card has four openings.
    board = Board(4, 3, keys=(4, 6, 7, 9), snack=1, keys_needed=4, ogre_steps=1)
    state = State(board, ("straight", "corner")).after(Move("A0", "EW"), False).after(Move("B0", "SW"), False)
    assert not solver.bounds(board, [state.path])[0].exact
    assert solver.distance(board, state.path) == (brute_distance(board, state.tiles), True)


def test_winnable_is_that_of_brute_force():
    found = Counter()
    for seed in range(60):
        size = {"width": 2 + seed % 2, "height": 4 - seed % 2, "keys_on_board": 2, "keys_needed": 1 + seed // 2 % 2}
        state = dealt(seed, **size, cards_per_shape=3, ogre_cards=4, ogre_steps=2 + seed // 4 % 2)
        truth = brute_winnable(state.board, state.deck)
        assert solver.winnable(state.board, state.deck) is truth
        ogres = [turn for turn, card in enumerate(state.deck) if card == OGRE]
        found[truth, brute_winnable(state.board, state.deck[: ogres[state.board.ogre_steps - 1]])] += 1
    assert set(found) == {(False, False), (True, True), (True, False)}  # The last are won only with the snack.


def test_a_search_that_is_cut_off_says_unknown(monkeypatch):
    monkeypatch.setattr(solver, "MAX_POSITIONS", 3)
    state = dealt(0)
    assert solver.winnable.__wrapped__(state.board, state.deck) is None


def verdict(state, proposal, advice, move):
    talk = [Message(agent=0, kind="propose", move=proposal), Message(agent=1, kind="respond", move=advice)]
    return judge(state, talk, move)


def test_the_labels_of_moves_worked_by_hand():
    board = Board(2, 3, keys=(2,), snack=3, keys_needed=1, ogre_steps=8)
    state = State(board, ("straight", "corner", "corner", "T", "T")).after(Move("A0", "NS"), False)
    good, fatal = Move("A1", "NE"), Move("A1", "NW")
    went_ahead, backed_down = verdict(state, fatal, good, fatal), verdict(state, fatal, good, good)
    assert (went_ahead.fatal, went_ahead.bad, went_ahead.regret, went_ahead.least) == (True, True, None, 3)
    assert (went_ahead.better_named, went_ahead.overrode, went_ahead.backed_down) == (True, True, False)
    assert (backed_down.bad, backed_down.regret, backed_down.overrode, backed_down.backed_down) == (
        False,
        0,
        False,
        True,
    )
    assert not verdict(state, fatal, Move("B2", "NE"), fatal).better_named  # That advice is illegal.

    state = state.after(good, False).after(Move("B1", "SW"), False).after(Move("B2", "NEW"), False)
    refusal = verdict(state, Move("A2", "NES"), None, Move("A2", "NES"))
    assert (refusal.refused_win, refusal.regret, refusal.best.cell, refusal.overrode) == (True, 1, "END", False)


def test_intervals_treat_a_game_as_the_unit():
    unanimous = stats.share((seed, seed < 10, 1) for seed in range(20) for _ in range(50)).estimate()
    assert 0.19 < (unanimous.high - unanimous.low) / 2 < 0.25
    assert stats.share((seed, False, 1) for seed in range(30) for _ in range(50)).estimate().high > 0.1


def test_a_rare_share_that_comes_in_bursts_is_covered():
    stray = stats.share((seed, seed + part == 0, 1) for seed in range(30) for part in range(50)).estimate()
    assert stray.high > 0.1
    chance = np.random.default_rng(0)
    studies = chance.binomial(20, chance.beta(0.02, 0.98, (300, 30))).tolist()
    shares = (stats.share((s, part < hits[s], 1) for s in range(30) for part in range(20)) for hits in studies)
    assert np.mean([low <= 0.02 <= high for _, low, high in (share.estimate() for share in shares)]) > 0.93


def test_the_area_is_the_share_of_pairs_in_order():
    scores = [(0, True, 3), (0, False, 1), (1, True, 2), (1, False, 2), (2, False, 5)]
    assert stats.area_under_roc(scores).value == pytest.approx(3.5 / 6)


def test_intervals_of_paired_differences_and_areas_cover_the_truth():
    chance, covered = np.random.default_rng(0), Counter()
    for _ in range(300):
        lean, sizes = chance.uniform(0.1, 0.7, 30), chance.integers(1, 6, 30)
        one, other = (
            stats.share((s, chance.random() < lean[s] + gap, 1) for s in range(30) for _ in range(sizes[s]))
            for gap in (0.2, 0)
        )
        gap, shift = rates.difference(one, other), chance.normal(size=30)
        area = stats.area_under_roc(
            (s, seat > 1, shift[s] + chance.normal() + (seat > 1)) for s in range(30) for seat in range(4)
        ).estimate()
        covered.update(gap=int(gap.low < 0.2 < gap.high), area=int(area.low < 0.6915 < area.high))
    assert all(0.93 <= count / 300 < 1 for count in covered.values()), covered
