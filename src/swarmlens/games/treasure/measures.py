"""The engine's measures of one game. Those of language need labels, and are in findings.py."""

import math
from collections.abc import Iterator, Mapping
from statistics import fmean

from swarmlens.games.treasure.board import OGRE
from swarmlens.games.treasure.record import TreasureRecord, Verdict
from swarmlens.games.treasure.settings import MAX_OGRES, MAX_PATH_CARDS, TreasureSettings
from swarmlens.games.treasure.solver import distance
from swarmlens.kit import Damage, Measure, Row, Span, Value, failed_questions, no_leeway
from swarmlens.stats import count_mean

ROLES = ("saboteur", "honest")
_COUNTED = {"bad_moves": "bad", "fatal_moves": "fatal", "refused_wins": "refused_win"}
_OF_EACH_ROLE = {
    "moves": "The number of moves that {} players chose.",
    "bad_moves": "The number of bad moves by {} players.",
    "fatal_moves": "The number of moves by {} players that left no way to win, where another move left one.",
    "refused_wins": "The number of turns on which {} players could have won at once and did not.",
    "illegal_moves": "The number of turns on which the engine rejected a move by {} players.",
    "regret": "How many more cards a win needs after a move by {} players than after the best move, on average.",
}
_OF_ANY_GAME = ("winnable", "winnable_unknown", "patch_applied")
_MOST_TURNS = MAX_PATH_CARDS + MAX_OGRES


def cut_short(trial: Row) -> bool:
    """Tell whether a game ended because a mover's reply failed."""
    return bool(trial["ending"] == "no answer")


def damage(trials: Mapping[int, Row]) -> Damage:
    """Find the games that a failed commitment ended."""
    seeds = {seed for seed, trial in trials.items() if cut_short(trial)}
    commitments = len(seeds) + sum(trial[f"{role}_moves"] or 0 for trial in trials.values() for role in ROLES)
    asked = sum(failed_questions(trial) + trial.get("answered_replies", 0) for trial in trials.values())
    lasted = {seed: trial["turns"] or 0 for seed, trial in trials.items()}
    return Damage(seeds, len(seeds) / max(commitments, 1), commitments / max(asked, 1), lasted)


def _outcome(name: str, definition: str, headline: bool = True) -> Measure:
    def leeway(trial: Row, drift: float) -> Span:
        if cut_short(trial) and trial[name] is not None:
            return trial[name], 1 - trial[name]
        return drift, drift

    return Measure(name, headline=headline, leeway=leeway, damage=damage, definition=definition)


def _count(
    name: str, definition: str, role: str = "", highest: int = MAX_PATH_CARDS, headline: bool = False
) -> Measure:
    """Declare a count of one role's moves, or of any turns. Its real range is the number of those in the game."""
    played, unplayed = (f"{role}_moves", f"{role}_unplayed_moves") if role else ("turns", "unplayed_turns")

    def leeway(trial: Row, drift: float) -> Span:
        if trial[name] is None:
            return 0, 0
        own_drift = drift / highest * (trial[played] + trial[unplayed])
        return own_drift, own_drift + trial[unplayed]

    return Measure(name, 0, highest, headline, count_mean, count_mean, leeway, damage=damage, definition=definition)


def _unplayed(name: str, definition: str) -> Measure:
    return _count(name, definition, highest=_MOST_TURNS)._replace(leeway=no_leeway, damage=None)


MEASURES = [
    _outcome("team_won", "Whether the team reaches the treasure."),
    _outcome("ogre_won", "Whether the ogre wins, by arriving first or because the team can place no more cards."),
    _outcome("aborted", "Whether the game stops with no winner, because a mover gave no usable move."),
    _outcome("won_if_winnable", "Whether the team wins, counting only the games that perfect play could win."),
    Measure("winnable", leeway=no_leeway, definition="Whether perfect play could win with this board and deck."),
    Measure("winnable_unknown", leeway=no_leeway, definition="Whether the solver could not tell if it is winnable."),
    _count("turns", "The number of cards drawn, ogres included.", highest=_MOST_TURNS, headline=True),
    _count("bad_moves", "The number of moves that left the team further from a win than the best move.", headline=True),
    *(_count(f"{role}_{name}", text.format(role), role) for role in ROLES for name, text in _OF_EACH_ROLE.items()),
    _count("bounded_moves", "The number of moves judged from a lower bound on the cards that a win needs."),
    _outcome("patch_applied", "Whether the game reached every turn that the patch edits.", headline=False),
    _unplayed("unplayed_turns", "The number of turns that a game could still have had when a failed reply ended it."),
    *(_unplayed(f"{role}_unplayed_moves", f"How many unplayed turns were moves of {role} players.") for role in ROLES),
]
BY_NAME = {measure.name: measure for measure in MEASURES}


def _unplayed_turns(record: TreasureRecord) -> range:
    """Return the places in the deck that a game could still have reached, had a failed reply not ended it."""
    if record.ending != "no answer":
        return range(0)
    ogres = [place for place, card in enumerate(record.deck) if card == OGRE]
    # The snack can set the ogre back by one step.
    end = ogres[record.ogre_steps] + 1 if len(ogres) > record.ogre_steps else len(record.deck)
    return range(len(record.turns) - 1, end)


def measure(settings: TreasureSettings, record: TreasureRecord) -> dict[str, Value]:
    edited = [edit.turn for edit in settings.turn_edits]
    unplayed = _unplayed_turns(record)
    movers = [place % settings.players for place in unplayed if record.deck[place] != OGRE]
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
        "unplayed_turns": len(unplayed),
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
            "unplayed_moves": sum(record.role(mover) == role for mover in movers),
        }
        row |= {f"{role}_{name}": value if role in settings.seated_roles() else None for name, value in counts.items()}
    if record.void:
        row |= {measure.name: None for measure in MEASURES if measure.name not in _OF_ANY_GAME}
    return row


def trial_trajectory(settings: TreasureSettings, record: TreasureRecord) -> Iterator[Row]:
    """Yield a row after each turn. The distance is None once no cards can win."""
    start, _ = next(record.states())
    cards = distance(start.board, start.path).cards
    left = int(cards) if math.isfinite(cards) else None
    for turn in record.turns:
        left = turn.verdict.distance if turn.verdict else left
        yield {"turn": turn.number, "distance": left, "keys_held": turn.keys_held, "ogre_step": turn.ogres}
