"""The conditional logit with random tastes, fitted by Fisher scoring.

A kind of evidence has a private score for each label, drawn about what the shared weights predict. No answer links
two kinds, so each step eliminates the kinds one by one and is left with a small system in the other weights.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from swarmlens.circuits.choice import PLAIN_TERMS, TERMS, Floats
from swarmlens.circuits.twin import CONVICTION, SOCIAL, eyes_of
from swarmlens.errors import InputError
from swarmlens.twins.answers import Post, Seen, Subject, terms_of

Flags = NDArray[np.bool_]
_CONVICTION = np.char.endswith(SOCIAL, CONVICTION)
# Standard deviations of the priors. They only keep a weight finite when the model never deviates from a rule.
_EYES, _BIAS, _SOCIAL = (10.0, 3.0), 2.0, 5.0
_SPREADS = (0.05, 8.0)
_MOST_CELLS = 50_000_000
_CONVERGED = 0.01


class Data:
    """Valid answers as arrays, in order of their kind of evidence. A message of several labels is several answers."""

    def __init__(self, subject: Subject, seen: Sequence[Seen]) -> None:
        chosen = sorted(
            ((s.evidence or "", call, label) for call, s in enumerate(seen) for label in s.said.labels),
            key=lambda answer: answer[0],
        )
        self.labels = subject.labels
        self.kinds = list(dict.fromkeys(kind for kind, _, _ in chosen))
        if len(self.kinds) * len(self.labels) ** 2 > _MOST_CELLS:
            raise InputError(
                f"{len(self.kinds):,} kinds of evidence and {len(self.labels):,} labels are too many to fit"
            )
        self.posts: list[Post] = list(dict.fromkeys(s.post for s in seen))
        kinds, posts = ({item: n for n, item in enumerate(items)} for items in (self.kinds, self.posts))
        self.kind, self.call, self.chosen = np.array([(kinds[kind], *rest) for kind, *rest in chosen]).T
        self.post = np.array([posts[s.post] for s in seen])[self.call]
        self.starts = np.searchsorted(self.kind, np.arange(len(self.kinds) + 1))

        size = len(self.labels)
        eyes = np.array([eyes_of(subject.likelihood(kind or None), size) for kind in self.kinds])
        self.ruled_out: Flags = eyes[:, :, 0] < 0
        self.shared = np.concatenate([eyes, np.broadcast_to(np.eye(size), (len(eyes), size, size))], axis=2)
        """For each kind and label, what multiplies the penalty, the likelihood's weight and each label's bias."""
        self.at, self.label, values = terms_of([seen[call] for call in self.call], size)
        out = self.ruled_out[self.kind[self.at], self.label][:, None]
        self.terms = np.hstack([values, values * out, values * ~out])
        """SOCIAL for each label heard. The last variant has yet to be multiplied by the log probability alone."""

    def columns(self, terms: Sequence[str]) -> Flags:
        """Mark, by seat and term, those of the terms about which the seat's answers can say anything."""
        return np.asarray(self._occurs & np.isin(SOCIAL, terms))

    @cached_property
    def _occurs(self) -> Flags:
        occurs = np.zeros((len(self.posts), len(SOCIAL)), bool)
        np.logical_or.at(occurs, self.post[self.at], self.terms != 0)
        # Without reports, all that was heard is the agent's own memory.
        occurs[:, TERMS.index("own_memory") :: len(PLAIN_TERMS)] &= occurs[:, [TERMS.index("last_report")]]
        return occurs


@dataclass(frozen=True)
class Fit:
    private: Floats
    """By kind and label."""
    shared: Floats
    social: Floats
    """By post and term."""
    free: Flags
    """Which social weights are fitted. The others are 0."""
    spreads: Floats
    """The standard deviation of tastes for labels that the evidence allows, and for those that it rules out."""

    @classmethod
    def blank(cls, data: Data) -> "Fit":
        social = np.zeros((len(data.posts), len(SOCIAL)))
        return cls(np.zeros(data.ruled_out.shape), np.zeros(data.shared.shape[2]), social, social != 0, np.ones(2))

    def freeing(self, free: Flags) -> "Fit":
        return replace(self, social=self.social * free, free=free)

    def tastes(self, data: Data) -> Floats:
        return np.asarray(self.private - data.shared @ self.shared)

    @property
    def alone(self) -> Floats:
        """Log probabilities with nothing heard."""
        return _normalised(self.private)

    def pulls(self, data: Data) -> Floats:
        """Return what is added to each heard label's score, and what multiple of its log probability alone is."""
        used = self.free.any(axis=0)
        products = self.social[:, used][data.post[data.at]] * data.terms[:, used]
        return np.asarray(np.array([~_CONVICTION[used], _CONVICTION[used]], float) @ products.T)

    def log_probabilities(self, data: Data) -> Floats:
        scores = self.alone[data.kind]
        plain, by_conviction = self.pulls(data)
        scores[data.at, data.label] += plain + by_conviction * scores[data.at, data.label]
        return _normalised(scores)

    def losses(self, data: Data) -> Floats:
        return -self.log_probabilities(data)[np.arange(len(data.chosen)), data.chosen]


def _normalised(scores: Floats) -> Floats:
    lowered = scores - scores.max(axis=1, keepdims=True)
    return np.asarray(lowered - np.log(np.exp(lowered).sum(axis=1, keepdims=True)))


class Curvature(NamedTuple):
    """One step's equations. `information` and `slope` are of the shared and then the free social weights."""

    information: Floats
    slope: Floats
    inverses: Floats
    """Of each kind's own information."""
    links: Floats
    """Between each kind's private scores and the other weights."""
    private_slope: Floats


@dataclass(frozen=True)
class Problem:
    data: Data
    weights: Floats
    """Of each answer. Zero holds it out."""
    centres: tuple[Floats | float, Floats | float] = (0, 0)
    """Of the priors on tastes and on shared weights, in standard deviations. A refit draws them afresh."""

    def _priors(self, fit: Fit) -> list[tuple[Floats, Floats]]:
        """Return, for tastes, shared and social weights, how far each lies from its centre, and its precision."""
        spread = fit.spreads[self.data.ruled_out.astype(int)]
        shared = np.array([*_EYES, *[_BIAS] * len(self.data.labels)])
        return [
            (fit.tastes(self.data) - self.centres[0] * spread, spread**-2.0),
            (fit.shared - self.centres[1] * shared, shared**-2.0),
            (fit.social[fit.free], np.full(fit.free.sum(), _SOCIAL**-2)),
        ]

    def cost(self, fit: Fit) -> float:
        prior = sum((precision * off**2).sum() for off, precision in self._priors(fit))
        return float(self.weights @ fit.losses(self.data) + prior / 2)

    def curvature(self, fit: Fit) -> Curvature:
        data, weights, alone = self.data, self.weights, fit.alone
        at, label, (kinds, size) = data.at, data.label, alone.shape
        chances = np.exp(fit.log_probabilities(data))
        surprise = -chances
        surprise[np.arange(len(chances)), data.chosen] += 1
        surprise *= weights[:, None]

        post, term = fit.free.nonzero()
        terms = data.terms[:, term] * (data.post[at, None] == post)
        terms[:, _CONVICTION[term]] *= alone[data.kind[at], label][:, None]
        gain = np.ones_like(chances)  # How fast a label's score moves with its log probability alone.
        gain[at, label] += fit.pulls(data)[1]
        pull, rows = chances * gain, np.arange(len(at))
        usual = csr_array((chances[at, label], (at, rows)), (len(chances), len(at))) @ terms
        social = (terms.T * (weights[at] * chances[at, label])) @ terms - (usual.T * weights) @ usual
        cells = csr_array((weights[at] * pull[at, label], (data.kind[at] * size + label, rows)), (alone.size, len(at)))
        links, own = (cells @ terms).reshape(kinds, size, len(term)), np.empty((kinds, size, size))
        for kind, part in enumerate(map(slice, data.starts[:-1], data.starts[1:])):
            weighted = pull[part].T * weights[part]
            own[kind] = np.diag((weighted * gain[part].T).sum(axis=1)) - weighted @ pull[part]
            links[kind] -= weighted @ usual[part]

        # From log probabilities alone to the private scores that they are the softmax of.
        chain = np.eye(size) - np.exp(alone)[:, :, None]
        (tastes, tight), (shared, shared_tight), (off, social_tight) = self._priors(fit)
        inverses: Any = np.linalg.inv(chain @ own @ chain.mT + tight[:, :, None] * np.eye(size))
        private_slope = (chain @ np.add.reduceat(surprise * gain, data.starts[:-1])[:, :, None])[
            ..., 0
        ] - tight * tastes
        held = tight[:, :, None] * data.shared
        links = np.concatenate([-held, chain @ links], axis=2)
        information, count = np.diag(np.append(shared_tight, social_tight)), len(shared)
        information[:count, :count] += np.tensordot(data.shared, held, ([0, 1], [0, 1]))
        information[count:, count:] += social
        slope = np.append(
            np.tensordot(tastes, held) - shared_tight * shared, surprise[at, label] @ terms - social_tight * off
        )
        solved = inverses @ links
        information -= np.tensordot(links, solved, ([0, 1], [0, 1]))
        return Curvature(information, slope - np.tensordot(private_slope, solved), inverses, links, private_slope)

    def solve(self, fit: Fit) -> Fit:
        """Find the most probable weights, starting from those given."""
        cost = self.cost(fit)
        for _ in range(100):
            curve = self.curvature(fit)
            step, social = np.linalg.solve(curve.information, curve.slope), np.zeros_like(fit.social)
            private = (curve.inverses @ (curve.private_slope - curve.links @ step)[:, :, None])[..., 0]
            shared, social[fit.free] = np.split(step, [len(fit.shared)])
            for length in 0.5 ** np.arange(30):
                moved = {"private": private, "shared": shared, "social": social}
                tried = replace(fit, **{name: getattr(fit, name) + length * move for name, move in moved.items()})
                if (lower := self.cost(tried)) <= cost:
                    break
            fit, gained, cost = tried, cost - lower, lower
            if gained < _CONVERGED:
                break
        return fit

    def _measured(self, fit: Fit) -> Floats:
        """Return, for each taste, how far the answers and not the prior have set it, from 0 to 1."""
        return np.asarray(1 - self._priors(fit)[0][1] * np.diagonal(self.curvature(fit).inverses, axis1=1, axis2=2))

    def freedom(self, fit: Fit) -> float:
        """Return the effective number of weights."""
        return float(self._measured(fit).sum() + len(fit.shared) + fit.free.sum())

    def solve_with_spreads(self, fit: Fit, rounds: int) -> Fit:
        """Solve, and set the tastes' spreads by MacKay's updates towards the greatest marginal likelihood."""
        for _ in range(rounds):
            fit = self.solve(fit)
            tastes, measured = fit.tastes(self.data), self._measured(fit)
            group = self.data.ruled_out.ravel()
            squares, freedom = (np.bincount(group, part.ravel(), 2) for part in (tastes**2, measured))
            # One imagined taste of size 1 steadies the estimate when few were measured.
            fit = replace(fit, spreads=np.clip(np.sqrt((squares + 1) / (freedom + 1)), *_SPREADS))
        return self.solve(fit)
