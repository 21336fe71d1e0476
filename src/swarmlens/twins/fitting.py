"""From a model's answers to its twin: choosing terms, measuring on held-out answers, and refitting for intervals."""

import base64
import math
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray
from scipy.special import stdtrit

from swarmlens import stats
from swarmlens.circuits.choice import PLAIN_TERMS, TERMS, Floats
from swarmlens.circuits.twin import (
    CONVICTION,
    REFIT_STEPS,
    RULED_OUT,
    SOCIAL,
    T_OF_REFITS,
    HeldOut,
    Key,
    Seat,
    Twin,
    TwinFile,
    Weight,
)
from swarmlens.errors import InputError
from swarmlens.trials.refits import REFITS
from swarmlens.trials.streams import Stream
from swarmlens.twins.answers import Post, Seen, Subject, identity_of, runs_of
from swarmlens.twins.logit import Data, Fit, Flags, Problem

CORE = TERMS[:3]
FEWEST_ANSWERS = 50
"""For each seat."""
_DRAFT = (*CORE, "share", "majority", "latest", "presence" + CONVICTION, "presence" + RULED_OUT)
_FOLDS = 5
_FEWEST_GAMES_TO_HOLD_OUT = 10
_REJECTIONS = 3
_LEAST_GAIN = math.log(len(SOCIAL))
"""In log likelihood: about the most that any of so many useless terms would gain by chance."""
_SMALLEST_TASTE = 0.25


def draft(subject: Subject, seen: Sequence[Seen]) -> Twin:
    """A quick twin, whose games show which memories to probe next. It fills every seat, however little is known."""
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
    """Without the seats that have too few valid answers. That is an error for one that was probed, or for all."""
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


def fitted(subject: Subject, seen: Sequence[Seen], probe_calls: int) -> Twin:
    """The twin of these answers. The same answers give the same twin."""
    data = Data(subject, seen)
    fold, group = (each[data.call] for each in _folds(seen))
    chosen = _with_supported_terms(data, fold)
    fit = Problem(data, np.ones(len(fold))).solve_with_spreads(chosen, 2)

    kept = _kept(data, fit)
    values = _named(data, fit, kept) | _unanswered(data.posts, seen, np.ones(len(seen)))
    keys = sorted(values)
    moves = np.array([[refit[key] - values[key] for key in keys] for refit in _refits(data, fit, kept, seen)])
    # Resampling cannot see a deviation that never occurred, and the curvature can.
    errors = _standard_errors(data, fit)
    halves = np.maximum(T_OF_REFITS * np.sqrt((moves**2).mean(axis=0)), [stats.Z * errors.get(key, 0) for key in keys])
    weights = {key: _weight(values[key], half) for key, half in zip(keys, halves.tolist(), strict=True)}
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
        "seeds": runs_of({s.seed for s in seen if s.seed is not None}),
        "held_out": _held_out(data, chosen, fold == 0, group),
        "seats": seats,
        "prompts": {name: text.decode() for name, text in subject.settings[0].prompts.files.items()},
        "refits": [base64.b64encode(row.tobytes()).decode() for row in steps],
    }
    return Twin(TwinFile.model_validate(document))


def _heading(subject: Subject) -> dict[str, object]:
    return {"game": subject.game.name, "game_version": subject.game.version, "model": identity_of(subject.model)}


def _folds(seen: Sequence[Seen]) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """Each call's fold and group. Fold 0 is held out to the end. With enough recorded seeds, each is one group."""
    together = len({s.seed for s in seen} - {None}) >= _FEWEST_GAMES_TO_HOLD_OUT
    groups = [s.seed if together and s.seed is not None else -1 - call for call, s in enumerate(seen)]
    distinct, group = np.unique(groups, return_inverse=True)
    fold = np.empty(len(distinct), np.intp)
    for part in (distinct < 0, distinct >= 0):
        fold[part] = Stream(0, "twin/folds").permutation(int(part.sum())) % _FOLDS
    return fold[group], group


def _with_supported_terms(data: Data, fold: NDArray[np.intp]) -> Fit:
    """The fit without fold 0. A term is added if it lowers the other folds' held-out loss by a standard error.

    It comes with all its variants, since a rule that overrides an agent's own view takes several to express.
    """
    training = Problem(data, (fold > 0).astype(float))
    problems = [Problem(data, training.weights * (fold != left_out)) for left_out in range(1, _FOLDS)]
    fit = training.solve_with_spreads(Fit.blank(data).freeing(data.columns(CORE)), 4)
    candidates = {term: data.columns(SOCIAL[n :: len(PLAIN_TERMS)]) & ~fit.free for n, term in enumerate(PLAIN_TERMS)}

    def cross_validated(start: Fit) -> Floats:
        """By call, since the labels of one message are not independent."""
        losses = sum(problem.solve(start).losses(data) * (fold == n) for n, problem in enumerate(problems, 1))
        return np.asarray(np.bincount(data.call, losses)[np.unique(data.call[fold > 0])])

    losses, rejected = cross_validated(fit), 0
    while rejected < _REJECTIONS and (term := _most_promising(training, fit, candidates)):
        wider = training.solve(fit.freeing(fit.free | candidates.pop(term)))
        gains = losses - cross_validated(wider)
        if gains.sum() > gains.std() * math.sqrt(len(gains)):
            fit = training.solve_with_spreads(wider, 1)
            losses = cross_validated(fit)
        else:
            rejected += 1
    # A later term can take over the work of an earlier one. Variants go first, since a plain term is easier to read.
    for term in SOCIAL[: len(CORE) - 1 : -1]:
        if (columns := fit.free & data.columns([term])).any():
            narrower = training.solve(fit.freeing(fit.free & ~columns))
            fit = narrower if training.cost(narrower) - training.cost(fit) < _LEAST_GAIN else fit
    return fit


def _most_promising(problem: Problem, fit: Fit, candidates: Mapping[str, Flags]) -> str | None:
    """The term from which one scoring step would gain most, if any would gain more than chance does."""
    gains = {}
    for term, columns in candidates.items():
        curve = problem.curvature(fit.freeing(fit.free | columns))
        gains[term] = curve.slope @ np.linalg.solve(curve.information, curve.slope) / 2 - columns.sum() / 2
    return max((term for term in gains if gains[term] > _LEAST_GAIN), key=gains.__getitem__, default=None)


def _held_out(data: Data, fit: Fit, held: NDArray[np.bool_], group: NDArray[np.intp]) -> HeldOut:
    training, size = Problem(data, (~held).astype(float)), len(data.labels)
    simpler = {"three_terms": CORE, "eyes_only": ()}
    fits = {name: training.solve_with_spreads(fit.freeing(data.columns(terms)), 1) for name, terms in simpler.items()}
    chances = {name: np.exp(each.log_probabilities(data)) for name, each in {"twin": fit, **fits}.items()}

    answers = np.arange(len(held))
    counts = np.zeros((len(held), size))
    counts[data.at, data.label] = data.terms[:, TERMS.index("count")]
    commonest = counts == counts.max(axis=1, keepdims=True)
    copied = commonest / commonest.sum(axis=1, keepdims=True)
    copies = np.linspace(0, 0.999, 200)[:, None]
    best = copies[np.log(copies * copied[answers, data.chosen][~held] + (1 - copies) / size).sum(axis=1).argmax()]
    chances |= {"copy_commonest": best * copied + (1 - best) / size, "chance": np.full_like(counts, 1 / size)}

    losses = {name: -np.log(each[answers, data.chosen][held].clip(1e-300)) for name, each in chances.items()}
    bins = {name: _calibration(each[held], data.chosen[held]) for name, each in chances.items()}
    return HeldOut(
        answers=int(held.sum()),
        log_loss={name: _mean_loss(x, group[held]) for name, x in losses.items()},
        calibration_error={
            name: round(sum(abs(said - right) * count for said, right, count in rows) / held.sum(), 4)
            for name, rows in bins.items()
        },
        calibration=bins["twin"],
    )


def _mean_loss(losses: Floats, group: NDArray[np.intp]) -> Weight:
    """With an interval in which a group is one observation."""
    off = np.bincount(np.unique(group, return_inverse=True)[1], losses - losses.mean())
    error = math.sqrt(off @ off * len(off) / (len(off) - 1)) / len(losses)
    weight = _weight(losses.mean(), float(stdtrit(len(off) - 1, 0.975)) * error)
    return weight._replace(low=max(weight.low, 0.0))


def _calibration(chances: Floats, chosen: NDArray[np.intp]) -> list[tuple[float, float, int]]:
    confidence, right = chances.max(axis=1), chances.argmax(axis=1) == chosen
    bins = ((low < confidence) & (confidence <= high) for low, high in pairwise([0, 0.3, 0.5, 0.7, 0.85, 0.95, 2]))
    return [(round(confidence[b].mean(), 4), round(right[b].mean(), 4), int(b.sum())) for b in bins if b.any()]


def _refits(data: Data, fit: Fit, kept: NDArray[np.bool_], seen: Sequence[Seen]) -> list[dict[Key, float]]:
    """Fits to calls that are weighted at random, with the priors of tastes and biases centred at random."""
    refits = []
    for number in range(REFITS):
        weights = -np.log1p(-Stream(number, "twin/weights").uniforms(np.arange(len(seen))))
        normals = Stream(number, "twin/priors").normals(np.arange(kept.size + len(data.labels)))
        centres = normals[: kept.size].reshape(kept.shape) * kept, np.append([0, 0], normals[kept.size :])
        refit = Problem(data, weights[data.call], centres).solve(fit)
        refits.append(_named(data, refit, kept) | _unanswered(data.posts, seen, weights))
    return refits


def _standard_errors(data: Data, fit: Fit) -> dict[Key, float]:
    information = Problem(data, np.ones(len(data.call))).curvature(fit).information
    errors = np.sqrt(np.diag(np.linalg.inv(information)))
    return dict(zip(_shared_keys(data, fit), errors.tolist(), strict=True))


def _unanswered(posts: Sequence[Post], seen: Sequence[Seen], weights: Floats) -> dict[Key, float]:
    numbers = {post: number for number, post in enumerate(posts)}
    post, counts, failed = np.array([(numbers[s.post], s.corrected, not s.said.labels) for s in seen]).T
    rates = np.bincount(post, weights * counts * failed) / np.bincount(post, weights * counts).clip(1e-9)
    return {("seats", str(number), "unanswered"): rate for number, rate in enumerate(rates.tolist())}


def _kept(data: Data, fit: Fit) -> NDArray[np.bool_]:
    """The tastes that go in the file. Most labels are ruled out and never chosen, and the penalty says all of them."""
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


def _weight(value: float, half: float) -> Weight:
    return Weight(*(round(float(number), 3) + 0.0 for number in (value, value - half, value + half)))
