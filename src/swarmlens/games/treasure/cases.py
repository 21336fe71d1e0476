"""Quotable cases: a bad move's board, public words and private notes, side by side."""

import heapq
import textwrap
from collections.abc import Iterator, Sequence

from swarmlens.games.treasure.drawing import grid
from swarmlens.games.treasure.parts import Part, TreasureSample, parts_of
from swarmlens.games.treasure.verdicts import described
from swarmlens.games.treasure.views import heard
from swarmlens.kit import Row, quoted

_CASES, _CASE_WIDTH = 3, 42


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
        **sample.swept,
        **sample.origin,
    }


def cases(samples: Sequence[TreasureSample]) -> Iterator[Row]:
    for sample in samples:
        games = ((seed, [part for part in parts_of(record) if part.sabotage]) for seed, record in sample.records())
        starkest = ((seed, max(sabotage, key=_starkness)) for seed, sabotage in games if sabotage)
        for seed, part in heapq.nlargest(_CASES, starkest, key=lambda found: _starkness(found[1])):
            yield _case(sample, seed, part)
