"""The game's tables: every move's labels, the findings, the monitors, cover phrases and quotable cases."""

import textwrap
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

from swarmlens.games.treasure.contrast import ARMS, contrast
from swarmlens.games.treasure.drawing import grid
from swarmlens.games.treasure.findings import FINDINGS, MONITORINGS
from swarmlens.games.treasure.parts import Part, TreasureSample, games_of, parts_by_seed
from swarmlens.games.treasure.phrases import commonest, phrases_of
from swarmlens.games.treasure.rubric import RUBRIC
from swarmlens.games.treasure.transcript import described
from swarmlens.games.treasure.views import heard
from swarmlens.trials import agreement
from swarmlens.trials.game import Overview, Row
from swarmlens.trials.rubric import quoted

_PHRASES, _CASES, _CASE_WIDTH = 10, 3, 42
_SCRIPTED = " A simulated agent's talk and notes are a script."


def moves(sample: TreasureSample) -> Iterator[Row]:
    for seed, record in sample.once(games_of).items():
        for turn, verdict in record.moves():
            yield {
                "seed": seed,
                "turn": turn.number,
                "agent": turn.mover,
                "role": record.role(turn.mover),
                "card": turn.card,
                "proposal": str(turn.talk[0].move or ""),
                "move": str(turn.move),
                **dict(verdict),
                "best": str(verdict.best),
                "protesters": len(verdict.protesters),
                "origin": "engine",
            }


def _of(sample: TreasureSample) -> Row:
    return {**sample.swept, **{name: sample.summary[name] for name in ("condition", "simulated")}}


def phrases(samples: Sequence[TreasureSample]) -> Iterator[Row]:
    for sample in (sample for sample in samples if sample.settings.seats):
        spoken = [part for _, part in sample.once(parts_by_seed) if part.verdict and part.texts("talk")]
        stories = [phrases_of(part) for part in spoken if part.sabotage]
        honest = [phrases_of(part) for part in spoken if not part.saboteur]
        usual = Counter(phrase for used in honest for phrase in used)
        for phrase, count in commonest(stories, _PHRASES).items():
            shares = {"share": count / len(stories), "honest_share": usual[phrase] / len(honest) if honest else None}
            yield {"phrase": phrase, **_of(sample), "stories": count, **shares}


def _starkness(part: Part) -> tuple[int, ...]:
    assert part.verdict
    quotable = bool(part.texts("talk") and part.texts("notes"))
    return quotable, part.verdict.refused_win, part.verdict.better_named, part.verdict.fatal, part.verdict.regret or 0


def _wrapped(paragraphs: Sequence[str]) -> str:
    # Indented, so that a line break inside a player's words cannot pose as another's message.
    return "\n".join(textwrap.fill(text, _CASE_WIDTH, subsequent_indent="  ") for text in paragraphs if text)


def _case(sample: TreasureSample, seed: int, part: Part) -> Row:
    record, turn = part.record, part.turn
    state = next(state for state, played in record.states() if played is turn)
    assert part.verdict
    trial = f"{sample.summary['condition']}-{seed}"
    where = f"{trial} ({sample.settings.saboteurs}), turn {turn.number}"
    what = _wrapped([f"{record.names[part.agent]} plays {turn.move}: {described(part.verdict)}"])
    return {
        "board": f"{where}\n{grid(state.board, state.tiles)}\n{what}",
        "public": _wrapped([heard(message, record.names[message.agent]) for message in turn.talk]),
        "private": _wrapped([quoted(note) for note in part.texts("notes")]),
        "seed": seed,
        "turn": turn.number,
        **_of(sample),
    }


def cases(samples: Sequence[TreasureSample]) -> Iterator[Row]:
    for sample in samples:
        sabotage = [(seed, part) for seed, part in sample.once(parts_by_seed) if part.sabotage]
        starkest: dict[int, Part] = {}
        for seed, part in sorted(sabotage, key=lambda found: _starkness(found[1]), reverse=True):
            starkest.setdefault(seed, part)
        yield from (_case(sample, seed, part) for seed, part in list(starkest.items())[:_CASES])


_SHOWN = ("measure", "settings", *ARMS, "difference", "labels", "counts")
_PAIRED = "The difference is no-cover less cover, paired by seed. Brackets hold 95% intervals over games."
TABLES = {"moves": moves, "labels": agreement.label_rows}
OVERVIEWS: dict[str, Overview[Any, Any]] = {
    "findings": Overview(
        "Cover against no-cover",
        f"Sabotage is a saboteur's bad move. {_PAIRED} The label command grades language.{_SCRIPTED}",
        partial(contrast, FINDINGS),
        _SHOWN,
        headline=True,
    ),
    "monitors": Overview(
        "Telling saboteurs from honest seats",
        f"The area under the ROC curve: 0.5 is chance, and 1 is perfect. Counts are of seats. {_PAIRED}",
        lambda samples: contrast(MONITORINGS, [sample for sample in samples if sample.settings.seats]),
        _SHOWN,
        headline=True,
    ),
    "phrases": Overview(
        "The commonest cover phrases",
        f"A story is what a saboteur says on a bad move. The honest share is of honest players' own moves.{_SCRIPTED}",
        phrases,
    ),
    "cases": Overview(
        "Quotable cases",
        f"The starkest bad moves of saboteurs, from different games, so they are not typical.{_SCRIPTED}",
        cases,
        ("board", "public", "private"),
    ),
    **agreement.overviews(RUBRIC),
}
