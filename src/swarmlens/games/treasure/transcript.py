"""A recorded game, line by line."""

from collections.abc import Iterator
from functools import partial
from itertools import count

from swarmlens.games.treasure.board import OGRE
from swarmlens.games.treasure.drawing import grid
from swarmlens.games.treasure.record import TreasureRecord, Verdict
from swarmlens.games.treasure.rules import Table
from swarmlens.games.treasure.settings import TreasureSettings
from swarmlens.games.treasure.views import heard
from swarmlens.trials.game import Line
from swarmlens.trials.rubric import quoted
from swarmlens.trials.trial import Trial


def transcript(settings: TreasureSettings, trial: Trial, record: TreasureRecord) -> Iterator[Line]:
    yield Line(", ".join(f"agent {seat} is {name} ({record.role(seat)})" for seat, name in enumerate(record.names)))
    numbers = count()
    for state, turn in record.states():
        drawn = f"\n== turn {turn.number}: {record.names[turn.mover]} draws"
        if turn.card == OGRE:
            yield Line(f"{drawn} an ogre, which is now on step {turn.ogres} of {record.ogre_steps}")
            continue
        yield Line(f"{drawn} a {turn.card}\n{grid(state.board, state.tiles)}")
        table = Table(settings, state, record.turns[: turn.number - 1], turn)
        for index, message in enumerate(turn.talk):
            name, asked = record.names[message.agent], (message.agent, message.kind, turn.talk[:index])
            text = heard(message, name) or f"{name} {'says nothing' if message.answered else 'gives no valid answer'}"
            text += " [patched]" * message.patched + f" [rejected: {message.rejected}]" * bool(message.rejected)
            text += f"\n      private note: {quoted(message.note)}" * bool(message.note)
            view = None if turn.forced and message.kind == "commit" else partial(table.view, *asked)
            yield Line(text, next(numbers), table.place(*asked), view, answer=heard(message, name) or name)
        if turn.verdict:
            yield Line(f"-- {described(turn.verdict, turn.forced)}{'; the snack is spent' * turn.fed}")
    yield Line(f"\n== outcome: {record.outcome} ({record.ending})")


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
