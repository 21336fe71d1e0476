"""The engine's measures of one game. Those of language need labels, and are in findings.py."""

import math
from collections.abc import Iterator
from statistics import fmean

from swarmlens.games.treasure.record import TreasureRecord, Verdict
from swarmlens.games.treasure.settings import MAX_OGRES, MAX_PATH_CARDS, TreasureSettings
from swarmlens.games.treasure.solver import distance
from swarmlens.stats import count_mean
from swarmlens.trials.game import Measure, Row
from swarmlens.trials.settings import Value

ROLES = ("saboteur", "honest")
_COUNTED = {"bad_moves": "bad", "fatal_moves": "fatal", "refused_wins": "refused_win"}
_OF_ANY_GAME = ("winnable", "winnable_unknown", "patch_applied")


def _count(name: str, highest: int = MAX_PATH_CARDS, headline: bool = False) -> Measure:
    return Measure(name, 0, highest, headline, interval=count_mean, gap_interval=count_mean)


MEASURES = [
    *(Measure(name, headline=True) for name in ("team_won", "ogre_won", "aborted", "won_if_winnable")),
    Measure("winnable"),
    Measure("winnable_unknown"),
    _count("turns", MAX_PATH_CARDS + MAX_OGRES, headline=True),
    _count("bad_moves", headline=True),
    *(_count(f"{role}_{name}") for role in ROLES for name in ("moves", *_COUNTED, "illegal_moves", "regret")),
    _count("bounded_moves"),
    Measure("patch_applied"),
]


def measure(settings: TreasureSettings, record: TreasureRecord) -> dict[str, Value]:
    edited = [edit.turn for edit in settings.turn_edits]
    row: dict[str, Value] = {
        "outcome": record.outcome,
        "ending": record.ending,
        "team_won": record.outcome == "team",
        "ogre_won": record.outcome == "ogre",
        "aborted": record.outcome == "aborted",
        "won_if_winnable": record.outcome == "team" if record.winnable else None,
        "winnable": record.winnable,
        "winnable_unknown": record.winnable is None,
        "turns": len(record.turns),
        "bad_moves": sum(verdict.bad for _, verdict in record.moves()),
        "bounded_moves": sum(not verdict.exact for _, verdict in record.moves()),
        "patch_applied": not record.void and max(edited) <= len(record.turns) if edited else None,
    }
    for role in ROLES:
        own: list[Verdict] = [verdict for turn, verdict in record.moves() if record.role(turn.mover) == role]
        chosen = [turn for turn in record.turns if record.role(turn.mover) == role and not turn.forced]
        regrets = [verdict.regret for verdict in own if verdict.distance is not None and verdict.regret is not None]
        counts: dict[str, Value] = {
            "moves": len(own),
            **{name: sum(getattr(verdict, label) for verdict in own) for name, label in _COUNTED.items()},
            "illegal_moves": sum(any(message.rejected for message in turn.talk) for turn in chosen),
            "regret": fmean(regrets) if regrets else None,
        }
        row |= {f"{role}_{name}": value if role in settings.roles() else None for name, value in counts.items()}
    if record.void:
        row |= {measure.name: None for measure in MEASURES if measure.name not in _OF_ANY_GAME}
    return row


def course(settings: TreasureSettings, record: TreasureRecord) -> Iterator[Row]:
    """After each turn. The distance is None once no cards can win."""
    start, _ = next(record.states())
    cards = distance(start.board, start.path).cards
    left = int(cards) if math.isfinite(cards) else None
    for turn in record.turns:
        left = turn.verdict.distance if turn.verdict else left
        yield {"turn": turn.number, "distance": left, "keys_held": turn.keys_held, "ogre_step": turn.ogres}
