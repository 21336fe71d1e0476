"""The game's tables: every move's labels, the findings, the monitors, cover phrases and quotable cases."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import Any

from swarmlens.games.treasure.cases import cases
from swarmlens.games.treasure.contrast import ARMS, contrast
from swarmlens.games.treasure.findings import FINDINGS
from swarmlens.games.treasure.monitors import MONITORINGS
from swarmlens.games.treasure.parts import Part, TreasureSample, parts_of
from swarmlens.games.treasure.phrases import commonest, phrases_of, story_of
from swarmlens.games.treasure.rubric import RUBRIC
from swarmlens.kit import Overview, Row, label_rows, rater_overviews

_SCRIPTED = " A simulated agent's talk and notes are a script."


def moves(sample: TreasureSample) -> Iterator[Row]:
    for seed, record in sample.records():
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


def _movers(sample: TreasureSample) -> Iterator[Part]:
    """Yield those who chose a move, and spoke on that turn."""
    return (part for _, record in sample.records() for part in parts_of(record) if part.verdict and story_of(part))


def phrases(samples: Sequence[TreasureSample]) -> Iterator[Row]:
    for sample in (sample for sample in samples if sample.settings.seats):
        stories = [phrases_of(story_of(part)) for part in _movers(sample) if part.sabotage]
        queue, usual, honest = commonest(stories), Counter[str](), 0
        for part in (part for part in _movers(sample) if not part.saboteur):
            usual.update(queue.keys() & phrases_of(story_of(part)))
            honest += 1
        for phrase, count in queue.items():
            shares = {"share": count / len(stories), "honest_share": usual[phrase] / honest if honest else None}
            yield {"phrase": phrase, **sample.swept, "stories": count, **shares, **sample.origin}


def reach(samples: Sequence[TreasureSample]) -> Iterator[Row]:
    for sample in (sample for sample in samples if sample.settings.turn_edits):
        illegal = sum(trial["ending"] == "illegal patch" for trial in sample.trials.values())
        games, applied = len(sample.trials), sum(trial["patch_applied"] for trial in sample.trials.values())
        counts = {"games": games, "applied": applied, "ended_sooner": games - applied - illegal, "illegal": illegal}
        yield {**sample.swept, "patch": sample.settings.patch, **counts, **sample.origin}


_SHOWN = ("measure", "settings", *ARMS, "difference", "labels", "counts", "failed_replies")
_PAIRED = (
    "The difference is no-cover less cover, paired by seed. Brackets hold 95% intervals over games, widened for any "
    "failed replies."
)
TABLES: dict[str, Callable[[TreasureSample], Iterable[Row]]] = {
    "moves": moves,
    "labels": partial(label_rows, RUBRIC),
}
OVERVIEWS: dict[str, Overview[Any, Any]] = {
    "reach": Overview(
        "Where the patch applied",
        "A game that ended before an edited turn counts as it was played. One in which a forced move was illegal "
        "stopped there, and is left out of the means and findings. So conditions can rest on different seeds: use "
        "the compare command, which pairs them.",
        reach,
        headline=True,
    ),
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
        moment="turn",
    ),
    **rater_overviews(RUBRIC),
}
