"""The model that fit_presets.py fits, and the loss of its predictions."""

from dataclasses import dataclass, field

import numpy as np
from preset_data import POOL, SIZE, SOCIAL, Answers, Part
from scipy.sparse import csr_array
from scipy.special import expit, softmax

from swarmlens.circuits.choice import PRESET_TERMS
from swarmlens.core.streams import Stream
from swarmlens.games.flag.sight import (
    CUES,
    LEVELS,
    Fit,
    FitFile,
    cues_of,
    traits_of,
)
from swarmlens.text import fold

# How many seeds a prediction is averaged over.
SEEDS = 400
# The standard deviation of each social weight's prior. It only keeps a weight finite.
PRIOR = 10


@dataclass(frozen=True)
class Spec:
    """What cross-validation chooses."""

    cues: tuple[str, ...] = tuple(cue for cue in CUES if cue != "decisive")
    cue_spread: float = 3
    """The standard deviation of the prior of each cue's weight."""
    social: tuple[str, ...] = PRESET_TERMS
    spreads: dict[str, float] = field(default_factory=lambda: dict.fromkeys(LEVELS, 1.5))
    repeats: float = 3
    """How many free answers the 50 repeats of one forced choice count for."""
    borrowed: float = 0
    """The multiple of another fit's tastes on which the priors are centred."""


class Problem:
    """The logit with normal tastes, fitted by variational Bayes: each taste gets a mean and a standard deviation."""

    def __init__(self, answers: Answers, spec: Spec, part: Part, lender: FitFile | None) -> None:
        self.answers, self.spec = answers, spec
        traits = [[t for t in traits_of(pattern) if t.level in spec.spreads] for pattern in answers.patterns]
        lent = lender.tastes if lender and spec.borrowed else {}
        known = [(level, name) for level in lent if level in spec.spreads for name in lent[level]]
        self.traits = list(dict.fromkeys([*(trait[:2] for each in traits for trait in each), *known]))
        loadings = np.zeros((len(traits), len(self.traits)))
        for crop, each in enumerate(traits):
            for level, name, loading in each:
                loadings[crop, self.traits.index((level, name))] = loading
        self.loadings = csr_array(loadings)
        self.spreads = np.array([[spec.spreads[level]] for level, _ in self.traits])
        self.centres = np.zeros((len(self.traits), SIZE))
        for row, (level, name) in enumerate(self.traits):
            for country, (mean, _) in lent.get(level, {}).get(name, {}).items():
                self.centres[row, POOL.label(country)] = spec.borrowed * mean
        self.cues = np.array([cues_of(POOL, pattern) for pattern in answers.patterns]) * np.isin(CUES, spec.cues)
        self.lone = np.zeros((len(traits), SIZE))
        np.add.at(self.lone, (answers.lone_crop, answers.lone_answer), part.lone)
        self.forced, self.counts = spec.repeats * part.forced, answers.counts * part.cells[..., None]

    def slopes(self, private: np.ndarray, social: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Differentiate the log likelihood by each draw's private scores, and by the social weights."""
        answers, every = self.answers, slice(None)
        by_private = self.lone - self.lone.sum(axis=1, keepdims=True) * softmax(private, axis=2)

        first, second = (every, answers.forced_crop, answers.first), (every, answers.forced_crop, answers.second)
        surprise = self.forced * (answers.share - expit(private[first] - private[second]))
        np.add.at(by_private, first, surprise)
        np.add.at(by_private, second, -surprise)

        # A cell's counts are of classes, and are summed over its stimuli.
        chances, classes = answers.probe(private, social)
        pull = (self.counts / classes)[:, :, :, None] @ answers.member.mT / answers.probe_crop.shape[1]
        by_score = chances * (pull - (pull * chances).sum(axis=-1, keepdims=True))
        np.add.at(by_private, (every, answers.probe_crop), by_score.sum(axis=(1, 4)))
        by_social = by_score.mean(axis=0).ravel() @ answers.terms.reshape(-1, len(SOCIAL))
        return by_private, by_social * np.isin(SOCIAL, self.spec.social)

    def solve(self, steps: int) -> FitFile:
        """Climb the evidence lower bound by Adam. Tastes are in units of their spread, about their centre."""
        random, shape = np.random.default_rng(0), self.centres.shape
        values = [np.zeros(len(CUES)), np.zeros(len(SOCIAL)), np.zeros(shape), np.full(shape, -1.0)]
        momenta, squares, totals = ([np.zeros_like(value) for value in values] for _ in range(3))
        for step in range(1, steps + 1):
            weights, social, means, log_deviations = values
            noise = np.exp(log_deviations) * random.standard_normal(shape)
            middle = self.cues @ weights + self.loadings @ (self.centres + self.spreads * means)
            offset = self.loadings @ (self.spreads * noise)
            # Two opposite draws cancel most of the noise in the slopes.
            (above, below), by_social = self.slopes(np.array([middle + offset, middle - offset]), social)
            slopes = [
                np.tensordot((above + below) / 2, self.cues) - weights / self.spec.cue_spread**2,
                by_social - social / PRIOR**2,
                self.spreads * (self.loadings.T @ (above + below)) / 2 - means,
                self.spreads * (self.loadings.T @ (above - below)) / 2 * noise + 1 - np.exp(2 * log_deviations),
            ]
            for number, rate in enumerate((0.4, 0.4, 0.1, 0.1)):
                momenta[number] += 0.1 * (slopes[number] - momenta[number])
                squares[number] += max(0.02, 1 / step) * (slopes[number] ** 2 - squares[number])
                values[number] += rate * (1 - step / steps) * momenta[number] / np.sqrt(squares[number] + 1e-4)
                if step > steps - steps // 4:
                    totals[number] += values[number] / (steps // 4)
        return self._file(*totals)

    def _file(self, weights: np.ndarray, social: np.ndarray, means: np.ndarray, log_deviations: np.ndarray) -> FitFile:
        """Name the numbers, and leave out the tastes that the data hardly moved."""
        means = self.centres + self.spreads * means
        moved = (abs(means) > 0.05 * self.spreads) | (abs(log_deviations) > 0.1)
        pairs = np.stack([means, self.spreads * np.exp(log_deviations)], axis=2).round(2) + 0.0
        tastes = {level: {} for level in LEVELS if level in self.spec.spreads}
        for row, country in zip(*moved.nonzero(), strict=True):
            level, name = self.traits[row]
            tastes[level].setdefault(name, {})[fold(POOL.countries[country])] = pairs[row, country].tolist()
        return FitFile(
            source="",
            cues={cue: round(weights[CUES.index(cue)], 2) for cue in CUES if cue in self.spec.cues},
            social={term: round(social[SOCIAL.index(term)], 2) for term in SOCIAL if term in self.spec.social},
            spreads={level: self.spec.spreads[level] for level in tastes},
            tastes=tastes,
        )


@dataclass
class Prediction:
    """An agent's private scores for the crops of the data under many seeds, and its SOCIAL weights."""

    private: np.ndarray
    social: np.ndarray

    def memory_probe(self, answers: Answers) -> np.ndarray:
        return answers.probe(self.private[: SEEDS // 4], self.social)[1].mean(axis=0)

    def forced(self, answers: Answers) -> np.ndarray:
        """Return the chance of the first country of each forced choice, by seed."""
        first, second = (self.private[:, answers.forced_crop, side] for side in (answers.first, answers.second))
        return expit(first - second)

    def losses(self, answers: Answers, part: Part) -> list[np.ndarray]:
        """Return the log loss of each lone answer, of each forced choice and of each cell's answers in this part."""
        lone = softmax(self.private, axis=2).mean(axis=0)[answers.lone_crop, answers.lone_answer]
        # A forced choice is scored as two answers under one seed. That tells a lasting error from fresh noise.
        chance, share = self.forced(answers), answers.share
        both = [(chance**2, share**2), (chance * (1 - chance), 2 * share * (1 - share))]
        both.append(((1 - chance) ** 2, (1 - share) ** 2))
        forced = sum(observed * np.log(predicted.mean(axis=0) + 1e-12) for predicted, observed in both) / 2
        cells = (answers.counts * np.log(self.memory_probe(answers))).sum(axis=(0, 3))
        return [-np.log(lone) * part.lone, -forced * part.forced, -cells * part.cells]


def predicted(answers: Answers, file: FitFile) -> Prediction:
    """Predict with the package's own code, so that what is scored is what plays."""
    fit, keys = Fit(file), [np.uint64(Stream(seed, "taste").key) for seed in range(SEEDS)]
    odds = [[fit.rule(POOL, pattern, 1, key).odds for pattern in answers.patterns] for key in keys]
    return Prediction(np.log(odds), np.array([file.social.get(term, 0) for term in SOCIAL]))
