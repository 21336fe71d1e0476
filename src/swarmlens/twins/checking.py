"""A twin beside live games that it was not fitted on: how they end, and how single agents answer in them."""

import math
from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtri

from swarmlens import stats
from swarmlens.circuits.choice import TERMS
from swarmlens.circuits.twin import Twin, eyes_of
from swarmlens.core.results.samples import Row
from swarmlens.runner.stored import span
from swarmlens.twins.answers import Seen, Subject, identity_of, predicted, recorded, terms_of
from swarmlens.twins.live import Live
from swarmlens.twins.playing import outcomes

_TOLERANCE = 0.05
"""Of a game's measure, as a share of its greatest value."""
_ANSWER_TOLERANCE = 0.1
"""Looser, since it applies to the hardest answers alone, and errors in single answers partly cancel in a swarm."""
FEWEST_GAMES = 5
_DRAWS = 50
_MOST_ANSWERS = 20_000
_FEWEST_ANSWERS = 30
_DOUBT = 0.05

Verdict = Literal["bad", "close", "no fault found"]


class Findings(NamedTuple):
    games: list[Row]
    """For each condition and headline measure: live, twin, and their gap with its interval."""
    answers: list[Row]
    """The same for each condition and sort of answer."""

    @property
    def verdict(self) -> Verdict:
        """A gap must be shown to be large for `bad`, and every gap in the games to be small for `close`."""
        if any(row["verdict"] == "bad" for row in self.games + self.answers):
            return "bad"
        return "close" if all(row["verdict"] == "close" for row in self.games) else "no fault found"


async def check(twin: Twin, lives: Sequence[Live]) -> Findings:
    findings = Findings([], [])
    for live in lives:
        game, seeds = live.condition.game, [trial.seed for trial in live.trials]
        simulated = await outcomes(live.twinned, seeds, _DRAWS)
        for number, measure in enumerate(game.measures):
            pairs = zip(live.values(measure), simulated[:, :, number].mean(axis=1), strict=True)
            if measure.headline and (known := [pair for pair in pairs if not np.isnan(pair).any()]):
                (lowest, highest), (real, ours) = span(measure, live.design), np.array(known).T
                gap = stats.mean(ours - real, lowest - highest, highest - lowest)
                row = _compared(measure.name, len(known), real.mean(), ours.mean(), gap, _TOLERANCE * highest)
                findings.games.append(live.columns | row)
        # A planted or fixed answer is not the model's, and a variant of the game has no circuit to read answers from.
        if live.condition.settings.edits or game.name != twin.file.game:
            continue
        each = math.ceil(_MOST_ANSWERS / len(seeds))
        replaced = (model for role, model in live.condition.team.items() if role in live.twinned.twins)
        for model in {identity_of(model)["name"]: model for model in replaced}.values():
            subject = Subject(game, model, [live.condition.settings])
            seen = [s for s in recorded(subject, live.study, live.condition, live.trials, each) if s.said.labels]
            findings.answers.extend(live.columns | row for row in (_answers(twin, subject, seen) if seen else ()))
    rows = findings.games + findings.answers
    for row in rows:
        row["verdict"] = _judged(row, len(rows))
    return findings


def _answers(twin: Twin, subject: Subject, seen: Sequence[Seen]) -> Iterator[Row]:
    """Compare how often agents gave each sort of answer with how often the twin would have in their places.

    Each answer is a fresh draw in its situation, so the intervals are about the situations of these games.
    """
    chances = predicted(twin, subject, seen)
    given = np.array([np.bincount(s.said.labels, minlength=len(subject.labels)) / len(s.said.labels) for s in seen])
    first = np.eye(len(subject.labels), dtype=bool)[chances.argmax(axis=1)]
    sorts = {"the twin's first choice": first, **_sorts(subject, seen)}
    cases = [("the twin's first choice, when it is sure", first, chances.max(axis=1) > 1 - _DOUBT)]
    # Most answers of a settled swarm are certain, and would hide errors in the few that decide a game.
    cases += [(name, sort, abs((chances * sort).sum(axis=1) - 0.5) <= 0.5 - _DOUBT) for name, sort in sorts.items()]
    for name, sort, asked in cases:
        if asked.sum() >= _FEWEST_ANSWERS:
            ours, real = ((table * sort).sum(axis=1)[asked] for table in (chances, given))
            yield _compared(
                name, len(ours), real.mean(), ours.mean(), stats.mean(ours - real, -1, 1), _ANSWER_TOLERANCE
            )


def _sorts(subject: Subject, seen: Sequence[Seen]) -> dict[str, NDArray[np.bool_]]:
    size = len(subject.labels)
    at, label, values = terms_of(seen, size)
    sorts = {}
    for name, term in (
        ("one that was heard", "presence"),
        ("the commonest heard", "plurality"),
        ("the latest", "latest"),
    ):
        sorts[name] = np.zeros((len(seen), size), bool)
        sorts[name][at, label] = values[:, TERMS.index(term)] > 0
    kinds = {kind for s in seen for kind in (s.evidence, *s.sources)}
    rules_out = {kind: eyes_of(subject.likelihood(kind), size)[:, 0] < 0 for kind in kinds | {None}}
    sorts["ruled out by own evidence"] = np.array([rules_out[s.evidence] for s in seen])
    # The twin reads no notes, so this is where a model that is swayed by reasons parts from it.
    theirs = np.array([np.any([rules_out[kind] for kind in (None, *s.sources)], axis=0) for s in seen])
    sorts["ruled out by a speaker's evidence alone"] = theirs & ~sorts["ruled out by own evidence"]
    return sorts


def _compared(name: str, count: int, real: float, ours: float, gap: stats.Estimate, tolerance: float) -> Row:
    row = {"compared": name, "count": count, "live": float(real), "twin": float(ours), **gap.columns("gap")}
    return row | {"tolerance": tolerance}


def _judged(row: Row, comparisons: int) -> Verdict:
    """Judge a gap. One of many intervals will miss by chance, so `bad` needs Bonferroni's wider interval."""
    gap, low, high, tolerance = (row[name] for name in ("gap", "gap_low", "gap_high", "tolerance"))
    wider = float(ndtri(1 - 0.05 / comparisons)) / stats.Z
    if max(gap - wider * (gap - low), -gap - wider * (high - gap)) > tolerance:
        return "bad"
    return "close" if -tolerance <= low and high <= tolerance else "no fault found"
