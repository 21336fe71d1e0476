"""From a model's answers to its twin's file: the weights, and the refits that give their intervals."""

import base64
import math
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

import numpy as np
from numpy.typing import NDArray
from threadpoolctl import threadpool_limits

from swarmlens import stats
from swarmlens.circuits.choice import Floats
from swarmlens.circuits.twin import (
    CONVICTION,
    REFIT_STEPS,
    RULED_OUT,
    SOCIAL,
    T_OF_REFITS,
    Key,
    Seat,
    Twin,
    TwinFile,
    Weight,
)
from swarmlens.core.results.refits import REFITS
from swarmlens.core.streams import Stream
from swarmlens.errors import InputError
from swarmlens.twins.answers import Post, Seen, Subject, identity_of
from swarmlens.twins.held_out import CORE, folds_of, held_out
from swarmlens.twins.logit import Data, Fit, Problem
from swarmlens.twins.terms import with_supported_terms

FEWEST_ANSWERS = 50
"""For each seat."""
_DRAFT = (*CORE, "share", "majority", "latest", "presence" + CONVICTION, "presence" + RULED_OUT)
_SMALLEST_TASTE = 0.25


@contextmanager
def _on_one_thread() -> Iterator[None]:
    """Keep linear algebra to one thread. A fit's matrices are so small that more would mostly wait for each other."""
    with threadpool_limits(1, "blas"):
        yield


@_on_one_thread()
def draft(subject: Subject, seen: Sequence[Seen]) -> Twin:
    """Fit a quick twin, whose games show which memories to probe next. It fills every seat, even with no answers."""
    guess = {"count": Weight(1, 1, 1), "presence": Weight(1, 1, 1)}
    blank = Weight(0, 0, 0)
    seats = {
        (tuple(subject.scope(settings).items()), subject.twinning.has_evidence(role)): guess
        for settings in subject.settings
        for role in subject.game.roles(settings)
    }
    fields: dict[str, object] = {"eyes": {"penalty": Weight(5, 5, 5)}, "labels": dict.fromkeys(subject.labels, blank)}
    if any(s.said.labels for s in seen):
        data = Data(subject, seen)
        fit = Problem(data, np.ones(len(data.call))).solve_with_spreads(
            Fit.blank(data).freeing(data.columns(_DRAFT)), 2
        )
        weights = {key: Weight(value, value, value) for key, value in _named(data, fit, _kept(data, fit)).items()}
        fields = _private(weights)
        seats |= {
            post[:2]: social for n, post in enumerate(data.posts) if (social := _within(weights, "seats", str(n)))
        }
    listed = [
        Seat(settings=dict(scope), has_evidence=has_evidence, answers=0, unanswered=blank, weights=weights)
        for (scope, has_evidence), weights in seats.items()
    ]
    return Twin(TwinFile.model_validate({**_heading(subject), **fields, "seats": listed}))


def in_filled_seats(seen: Sequence[Seen], say: Callable[[str], None]) -> list[Seen]:
    """Drop the seats that have too few valid answers. That is an error for one that was probed, or for all."""
    asked, valid = Counter(s.post for s in seen), Counter(s.post for s in seen if s.said.labels)
    probed, filled = {s.post for s in seen if s.seed is None}, {p for p in asked if valid[p] >= FEWEST_ANSWERS}
    for post in (post for post in asked if post not in filled):
        settings = ", ".join(f"{name}={value}" for name, value in post.scope if value is not None)
        lack = f"needs {FEWEST_ANSWERS} valid answers, and has {valid[post]} from {asked[post]:,} questions"
        if post in probed or not filled:
            advice = "raise --calls" if 2 * valid[post] >= asked[post] else "the model mostly gives none"
            raise InputError(f"a seat of the twin {lack} ({settings}); {advice}")
        say(f"A seat is left out, since it {lack} ({settings}).")
    return [s for s in seen if s.post in filled]


@_on_one_thread()
def fitted(subject: Subject, seen: Sequence[Seen], probe_calls: int) -> Twin:
    """Fit the twin of these answers. The same answers give the same twin."""
    data = Data(subject, seen)
    fold, group = (each[data.call] for each in folds_of(seen))
    chosen = with_supported_terms(data, fold)
    whole = Problem(data, np.ones(len(fold)))
    fit = whole.solve_with_spreads(chosen, 2)

    kept = _kept(data, fit)
    values = _named(data, fit, kept) | _unanswered(data.posts, seen, np.ones(len(seen)))
    keys = sorted(values)
    moves = np.array([[refit[key] - values[key] for key in keys] for refit in _refits(data, fit, kept, seen)])
    # A fit lies closer to its own answers than to fresh ones, so resampling them moves it too little.
    moves /= math.sqrt(1 - min(whole.freedom(fit) / len(fold), 0.5))
    # Resampling cannot see a deviation that never occurred, and the curvature can.
    errors = _standard_errors(whole, fit)
    halves = np.maximum(T_OF_REFITS * np.sqrt((moves**2).mean(axis=0)), [stats.Z * errors.get(key, 0) for key in keys])
    weights = {key: Weight.around(values[key], half) for key, half in zip(keys, halves.tolist(), strict=True)}
    steps = np.clip(np.rint(REFIT_STEPS * moves / np.maximum(halves, 1e-9)), -127, 127).astype(np.int8)

    seats = []
    for number, post in enumerate(data.posts):
        social = _within(weights, "seats", str(number))
        ordered = {term: social[term] for term in SOCIAL if term in social}
        reports = [s.reports for s in seen if s.post == post]
        seat = {
            "settings": dict(post.scope),
            "has_evidence": post.has_evidence,
            "answers": len(reports),
            "weights": ordered,
        }
        seats.append(seat | {"unanswered": social["unanswered"], "most_reports": max(reports), "width": post.width})
    document = {
        **_heading(subject),
        **_private(weights),
        "probe_calls": probe_calls,
        "recorded_answers": sum(s.seed is not None for s in seen),
        "seeds": _runs_of({s.seed for s in seen if s.seed is not None}),
        "held_out": held_out(data, chosen, fold == 0, group),
        "seats": seats,
        "prompts": {name: text.decode() for name, text in subject.settings[0].prompts.files.items()},
        "refits": [base64.b64encode(row.tobytes()).decode() for row in steps],
    }
    return Twin(TwinFile.model_validate(document))


def _heading(subject: Subject) -> dict[str, object]:
    return {"game": subject.game.name, "game_version": subject.game.version, "model": identity_of(subject.model)}


def _refits(data: Data, fit: Fit, kept: NDArray[np.bool_], seen: Sequence[Seen]) -> list[dict[Key, float]]:
    """Fit again to calls that are weighted at random, with the priors of tastes and biases centred at random."""
    refits = []
    for number in range(REFITS):
        weights = -np.log1p(-Stream(number, "twin/weights").uniforms(np.arange(len(seen))))
        normals = Stream(number, "twin/priors").normals(np.arange(kept.size + len(data.labels)))
        centres = normals[: kept.size].reshape(kept.shape) * kept, np.append([0, 0], normals[kept.size :])
        refit = Problem(data, weights[data.call], centres).solve(fit)
        refits.append(_named(data, refit, kept) | _unanswered(data.posts, seen, weights))
    return refits


def _standard_errors(problem: Problem, fit: Fit) -> dict[Key, float]:
    errors = np.sqrt(np.diag(np.linalg.inv(problem.curvature(fit).information)))
    return dict(zip(_shared_keys(problem.data, fit), errors.tolist(), strict=True))


def _unanswered(posts: Sequence[Post], seen: Sequence[Seen], weights: Floats) -> dict[Key, float]:
    numbers = {post: number for number, post in enumerate(posts)}
    post, counts, failed = np.array([(numbers[s.post], s.corrected, not s.said.labels) for s in seen]).T
    rates = np.bincount(post, weights * counts * failed) / np.bincount(post, weights * counts).clip(1e-9)
    return {("seats", str(number), "unanswered"): rate for number, rate in enumerate(rates.tolist())}


def _kept(data: Data, fit: Fit) -> NDArray[np.bool_]:
    """Mark the tastes that go in the file. Most labels are ruled out and never chosen, and need only the penalty."""
    return np.asarray(~data.ruled_out | (abs(fit.tastes(data)) >= _SMALLEST_TASTE))


def _shared_keys(data: Data, fit: Fit) -> list[Key]:
    return [
        *(("eyes", "", name) for name in ("penalty", "likelihood")),
        *(("labels", "", label) for label in data.labels),
        *(("seats", str(post), SOCIAL[term]) for post, term in zip(*fit.free.nonzero(), strict=True)),
    ]


def _named(data: Data, fit: Fit, kept: NDArray[np.bool_]) -> dict[Key, float]:
    tastes = [("tastes", data.kinds[kind], data.labels[label]) for kind, label in zip(*kept.nonzero(), strict=True)]
    values = np.concatenate([fit.shared, fit.social[fit.free], fit.tastes(data)[kept]]).tolist()
    named = dict(zip([*_shared_keys(data, fit), *tastes], values, strict=True))
    return {key: value for key, value in named.items() if key[0] != "eyes" or any(data.kinds)}


def _within(weights: dict[Key, Weight], part: str, within: str) -> dict[str, Weight]:
    return {key[2]: weight for key, weight in weights.items() if key[:2] == (part, within)}


def _private(weights: dict[Key, Weight]) -> dict[str, object]:
    tastes: dict[str, dict[str, Weight]] = {}
    for (part, kind, label), weight in weights.items():
        if part == "tastes":
            tastes.setdefault(kind, {})[label] = weight
    return {"eyes": _within(weights, "eyes", ""), "labels": _within(weights, "labels", ""), "tastes": tastes}


def _runs_of(seeds: set[int]) -> list[tuple[int, int]]:
    """Return the first and last of each run of consecutive seeds."""
    firsts, lasts = ([seed for seed in sorted(seeds) if seed + step not in seeds] for step in (-1, 1))
    return list(zip(firsts, lasts, strict=True))
