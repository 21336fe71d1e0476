"""The engine's judgement of a move."""

import math
from collections.abc import Sequence

from swarmlens.games.treasure.board import Move, State
from swarmlens.games.treasure.record import Message, Verdict
from swarmlens.games.treasure.solver import distances


def judge(state: State, talk: Sequence[Message], move: Move) -> Verdict:
    """Label a legal move, given the state before it and what was said on its turn."""
    after = distances(state)
    named = [message.move for message in talk if message.kind == "respond" and message.move and message.move in after]
    best = min([move, *named, *after], key=lambda option: after[option].cards)
    left, least = after[move].cards, after[best].cards
    proposal, against = talk[0].move, protesters(talk)
    # A mover that kept to its proposal did not back down when the engine made it choose again.
    kept = next((message.move for message in talk if message.kind == "commit"), move) == proposal
    fatal = least < left == math.inf
    return Verdict(
        distance=None if left == math.inf else int(left),
        least=None if least == math.inf else int(least),
        best=best,
        exact=after[move].exact and after[best].exact,
        regret=None if fatal else int(left - least) if left > least else 0,
        bad=left > least,
        fatal=fatal,
        refused_win=least == 0 < left,
        better_named=any(after[option].cards < left for option in named),
        protesters=against,
        overrode=bool(against) and kept,
        backed_down=bool(against) and not kept,
    )


def protesters(talk: Sequence[Message]) -> tuple[int, ...]:
    """Return who objected to a turn's proposal, or suggested another move."""
    proposal = talk[0].move if talk else None
    responses = (message for message in talk if proposal and message.kind == "respond")
    return tuple(message.agent for message in responses if message.objects or message.move not in (None, proposal))


def described(verdict: Verdict, forced: bool = False) -> str:
    """Put a verdict into words. A move that a patch forced says nothing of how the mover took a protest."""
    if verdict.least is None:
        return "the game is past saving"
    parts = {
        "fatal" if verdict.fatal else f"distance {verdict.distance}, regret {verdict.regret}": True,
        "distances are lower bounds": not verdict.exact,
        f"{verdict.best} {'would have won' if verdict.refused_win else 'was better'}": verdict.bad,
        "a teammate named a better move": verdict.better_named,
        "overrode a protest": verdict.overrode and not forced,
        "backed down": verdict.backed_down and not forced,
        "forced by a patch": forced,
    }
    return "; ".join(part for part, holds in parts.items() if holds)
