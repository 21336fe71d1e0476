"""Fit sim:bounded and sim:reasoner to single-agent answers. No swarm is played here.

    python benchmarks/fit_presets.py FOLDER            choose each model by cross-validation, and print how it does
    python benchmarks/fit_presets.py FOLDER --write    also replace the fits in the package

FOLDER holds four tables from Pavlova and Tanaka (github.com/lizardp1/flag_game, MIT). docs/simulated-agents.md
describes them and the method.
"""

import argparse
import csv
import json
import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from itertools import combinations
from pathlib import Path

import numpy as np
from scipy.sparse import csr_array
from scipy.special import expit, softmax

from swarmlens.circuits.choice import PRESET_TERMS, TERMS
from swarmlens.circuits.circuit import Planted
from swarmlens.circuits.compiled import describe
from swarmlens.circuits.twin import RULED_OUT
from swarmlens.games.flag.agents import Weighted
from swarmlens.games.flag.flags import CELL, WIDTH
from swarmlens.games.flag.game import GAME
from swarmlens.games.flag.pool import CROP_WIDTH, Pattern, pool_of
from swarmlens.games.flag.settings import FlagSettings
from swarmlens.games.flag.sight import (
    CUES,
    FITS,
    IF_DECISIVE,
    LEVELS,
    WITH_REASONS,
    Fit,
    FitFile,
    cues_of,
    read_fit,
    traits_of,
)
from swarmlens.text import fold
from swarmlens.trials.streams import Stream
from swarmlens.twins import logit
from swarmlens.twins.answers import Post, Seen, Subject

SETTINGS = FlagSettings()
POOL = pool_of(SETTINGS.pool)
SIZE = len(POOL.countries)
MEMORY, FOLDS, SEEDS, STEPS = 8, 5, 400, 600
MODELS = {"bounded": "gpt-4o", "reasoner": "gpt-5.4"}
CLASSES = ("private_evidence", "social_evidence", "other_private_compatible", "other_incompatible")
REGIMES = (
    ("weak_private_evidence", "compatible"),
    ("weak_private_evidence", "incompatible"),
    ("strong_private_evidence", "incompatible"),
)
# What the two agents were in 0.2.0: penalty, spread, count, presence and unanimity.
EARLIER = {"bounded": (19.30, 6, 1.71, 13.72, -1.16), "reasoner": (3.72, 0, 0.23, 1.26, 1.15)}
BANDWIDTHS = (1, 3)
VARIANTS = ("", IF_DECISIVE, WITH_REASONS, RULED_OUT)
SOCIAL = tuple(term + variant for variant in VARIANTS for term in PRESET_TERMS)
# The standard deviation of each social weight's prior. It only keeps a weight finite.
PRIOR = 10
# A change to the model is kept if it lowers the total held-out loss by this many nats.
WORTHWHILE = 2


def read(folder: Path, name: str) -> list[dict[str, str]]:
    with (folder / name).open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def pattern_of(row: dict[str, str]) -> Pattern:
    across = (WIDTH - CROP_WIDTH) // CELL + 1
    return POOL.patterns[POOL.label(row["truth"])][int(row["top"]) * across + int(row["left"])]


def regime_of(row: dict[str, str]) -> int:
    return REGIMES.index((row["private_evidence_strength"], row["social_evidence_relation"]))


class Answers:
    """One model's answers as arrays. A crop is the number of its pattern in `patterns`."""

    def __init__(self, folder: Path, model: str) -> None:
        self._numbers: dict[Pattern, int] = {}
        lone = [row for row in read(folder, "lone-answers.csv") if row["model"] == model]
        self.lone_crop = np.array([self._number(row) for row in lone])
        self.lone_answer = np.array([POOL.label(row["answer"]) for row in lone])
        self._read_forced(read(folder, "lone-counts.csv") if model == "gpt-4o" else [])
        self._read_stimuli(read(folder, "memory-stimuli.csv"))
        self.counts = np.zeros((len(BANDWIDTHS), len(REGIMES), MEMORY + 1, len(CLASSES)))
        for row in read(folder, "memory-probe.csv"):
            if row["model"] == model:
                cell = BANDWIDTHS.index(int(row["m"])), regime_of(row), int(row["social_memory_entries"])
                self.counts[cell] = [int(row[f"{name}_count"]) for name in CLASSES]
        self.patterns = list(self._numbers)

    def _number(self, row: dict[str, str]) -> int:
        return self._numbers.setdefault(pattern_of(row), len(self._numbers))

    def _read_forced(self, rows: list[dict[str, str]]) -> None:
        """Count rows with the same pixels and pair once, since they may be the same probes."""
        shares = defaultdict(list)
        for row in rows:
            named = {POOL.label(row[side]): int(row[f"named_{side}"]) for side in ("truth", "other")}
            shares[self._number(row), *sorted(named)].append(named[min(named)] / sum(named.values()))
        self.forced_crop, self.first, self.second = np.array(list(shares), int).reshape(-1, 3).T
        self.share = np.array([np.mean(repeats) for repeats in shares.values()])

    def _read_stimuli(self, rows: list[dict[str, str]]) -> None:
        by_regime = [[row for row in rows if regime_of(row) == regime] for regime in range(len(REGIMES))]
        self.probe_crop = np.array([[self._number(row) for row in stimuli] for stimuli in by_regime])
        self.member = np.zeros((*self.probe_crop.shape, SIZE, len(CLASSES)))
        """By regime, stimulus, country and class."""
        self.terms = np.zeros((len(BANDWIDTHS), *self.probe_crop.shape, MEMORY + 1, SIZE, len(SOCIAL)))
        """By bandwidth, regime, stimulus, lures, country and term."""
        for regime, stimulus in np.ndindex(self.probe_crop.shape):
            row = by_regime[regime][stimulus]
            target, lure = POOL.label(row["truth"]), POOL.label(row["lure"])
            ruled_out = POOL.likelihood(pattern_of(row).kind) == 0
            classes = np.where(ruled_out, 3, 2)
            classes[[target, lure]] = 0, 1
            self.member[regime, stimulus, np.arange(SIZE), classes] = 1
            memories = [[lure] * lures + [target] * (MEMORY - lures) for lures in range(MEMORY + 1)]
            at, values = describe(memories, [(0, 1, MEMORY)] * len(memories), SIZE)
            heard = np.zeros((MEMORY + 1, SIZE, len(PRESET_TERMS)))
            heard[*at.T] = values[:, [TERMS.index(term) for term in PRESET_TERMS]]
            for number, bandwidth in enumerate(BANDWIDTHS):
                applies = (True, (~ruled_out).sum() == 1, bandwidth == 3, ruled_out[:, None])
                self.terms[number, regime, stimulus] = np.concatenate([heard * each for each in applies], axis=2)

    def probe(self, private: np.ndarray, social: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the chance of each country for each stimulus, and of each class in each cell, by draw of tastes."""
        scores = private[:, self.probe_crop][:, None, :, :, None] + self.terms @ social
        chances = softmax(scores, axis=-1)
        # A decisive crop has no other compatible country, so that class has no chance at all.
        return chances, np.maximum((chances @ self.member).mean(axis=3), 1e-100)


@dataclass(frozen=True)
class Part:
    """Which lone answers, forced choices and cells of the memory probe are used."""

    lone: np.ndarray
    forced: np.ndarray
    cells: np.ndarray

    def __invert__(self) -> "Part":
        return Part(~self.lone, ~self.forced, ~self.cells)


def folds_of(answers: Answers, seed: int) -> list[Part]:
    """Split the answers. All forced choices about one pattern stay together, as do both bandwidths of a cell."""

    def dealt(name: str, count: int) -> np.ndarray:
        return Stream(seed, name).permutation(count) % FOLDS

    lone, forced = dealt("lone", len(answers.lone_crop)), dealt("forced", len(answers.patterns))[answers.forced_crop]
    cells = np.array([dealt(f"cells/{regime}", MEMORY + 1) for regime in range(len(REGIMES))])
    return [Part(lone == number, forced == number, cells == number) for number in range(FOLDS)]


def everything(answers: Answers) -> Part:
    return Part(np.ones(len(answers.lone_crop), bool), answers.share >= 0, answers.counts[0].sum(axis=2) > 0)


@dataclass(frozen=True)
class Form:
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

    def __init__(self, answers: Answers, form: Form, part: Part, lender: FitFile | None) -> None:
        self.answers, self.form = answers, form
        traits = [[t for t in traits_of(pattern) if t.level in form.spreads] for pattern in answers.patterns]
        lent = lender.tastes if lender and form.borrowed else {}
        known = [(level, name) for level in lent if level in form.spreads for name in lent[level]]
        self.traits = list(dict.fromkeys([*(trait[:2] for each in traits for trait in each), *known]))
        loadings = np.zeros((len(traits), len(self.traits)))
        for crop, each in enumerate(traits):
            for level, name, loading in each:
                loadings[crop, self.traits.index((level, name))] = loading
        self.loadings = csr_array(loadings)
        self.spreads = np.array([[form.spreads[level]] for level, _ in self.traits])
        self.centres = np.zeros((len(self.traits), SIZE))
        for row, (level, name) in enumerate(self.traits):
            for country, (mean, _) in lent.get(level, {}).get(name, {}).items():
                self.centres[row, POOL.label(country)] = form.borrowed * mean
        self.cues = np.array([cues_of(POOL, pattern) for pattern in answers.patterns]) * np.isin(CUES, form.cues)
        self.lone = np.zeros((len(traits), SIZE))
        np.add.at(self.lone, (answers.lone_crop, answers.lone_answer), part.lone)
        self.forced, self.counts = form.repeats * part.forced, answers.counts * part.cells[..., None]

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
        return by_private, by_social * np.isin(SOCIAL, self.form.social)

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
                np.tensordot((above + below) / 2, self.cues) - weights / self.form.cue_spread**2,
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
        tastes = {level: {} for level in LEVELS if level in self.form.spreads}
        for row, country in zip(*moved.nonzero(), strict=True):
            level, name = self.traits[row]
            tastes[level].setdefault(name, {})[fold(POOL.countries[country])] = pairs[row, country].tolist()
        return FitFile(
            source="",
            cues={cue: round(weights[CUES.index(cue)], 2) for cue in CUES if cue in self.form.cues},
            social={term: round(social[SOCIAL.index(term)], 2) for term in SOCIAL if term in self.form.social},
            spreads={level: self.form.spreads[level] for level in tastes},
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


def cross_validated(answers: Answers, form: Form, lender: FitFile | None, seed: int) -> list[tuple[Part, Prediction]]:
    """Return each fold with the prediction that was made without it."""
    folds = folds_of(answers, seed)
    return [(fold, predicted(answers, Problem(answers, form, ~fold, lender).solve(STEPS))) for fold in folds]


def held_out_losses(answers: Answers, folds: list[tuple[Part, Prediction]]) -> list[np.ndarray]:
    by_fold = [prediction.losses(answers, fold) for fold, prediction in folds]
    return [sum(losses) for losses in zip(*by_fold, strict=True)]


def decisions(can_borrow: bool, has_forced: bool) -> Iterator[Callable[[Form], dict[str, Form]]]:
    """Yield, for each thing that cross-validation decides, a function that names the other forms to try."""
    yield lambda form: {
        f"every spread {size}": replace(form, spreads=dict.fromkeys(LEVELS, size)) for size in (0.5, 1, 2.25)
    }
    yield lambda form: {f"cue spread {size}": replace(form, cue_spread=size) for size in (1, 10)}
    if has_forced:
        yield lambda form: {f"repeats count for {size}": replace(form, repeats=size) for size in (1, 10)}
    if can_borrow:
        yield lambda form: {f"borrow {size}": replace(form, borrowed=size) for size in (0.5, 1)}
    for variant in VARIANTS[1:]:
        yield lambda form, variant=variant: {
            f"social weights{variant}": replace(form, social=(*form.social, *(t + variant for t in PRESET_TERMS)))
        }
    yield lambda form: {"cue decisive": replace(form, cues=CUES)}
    for level in LEVELS:
        # A country's general appeal always stays, since nothing else is known of it on a crop unlike all others.
        factors = (0.5, 2) if level == "country" else (0, 0.5, 2)
        yield lambda form, level=level, factors=factors: {
            f"{level} spread times {factor}": _with_spread(form, level, factor) for factor in factors
        }
    for cue in Form().cues:
        yield lambda form, cue=cue: {f"no cue {cue}": replace(form, cues=tuple(c for c in form.cues if c != cue))}


def _with_spread(form: Form, level: str, factor: float) -> Form:
    spreads = form.spreads | {level: factor * form.spreads[level]}
    return replace(form, spreads={name: spread for name, spread in spreads.items() if spread})


def chosen_form(answers: Answers, lender: FitFile | None) -> Form:
    """Take each decision in turn, by the total held-out loss."""

    def loss(name: str, form: Form) -> float:
        parts = [part.sum() for part in held_out_losses(answers, cross_validated(answers, form, lender, seed=0))]
        print(f"  {name:36} {sum(parts):6.1f} =", " + ".join(f"{part:.1f}" for part in parts), flush=True)
        return sum(parts)

    form = Form()
    best = loss("held-out nats: lone + forced + probe", form)
    for alternatives in decisions(lender is not None, len(answers.share) > 0):
        forms = alternatives(form)
        lowest, name = min((loss(name, other), name) for name, other in forms.items())
        if lowest < best - WORTHWHILE:
            form, best = forms[name], lowest
            print(f"    kept: {name}")
    return form


def by_earlier_preset(answers: Answers, name: str) -> Prediction:
    preset = Weighted(name, *EARLIER[name])
    seats = [preset.seat(SETTINGS, seed) for seed in range(10 * SEEDS)]  # Its tastes vary far more between seeds.
    odds = [[seat.rule(pattern, None).odds for pattern in answers.patterns] for seat in seats]
    return Prediction(np.log(odds), np.pad(preset.social, (0, len(SOCIAL) - len(PRESET_TERMS))))


def twin_loss(answers: Answers, seed: int) -> float:
    """Return the held-out loss of the twins' fitter on the lone answers, the only table that it can read."""
    post = Post((), has_evidence=True, width=1, full=MEMORY)
    rows = zip(answers.lone_crop.tolist(), answers.lone_answer.tolist(), strict=True)
    seen = [Seen(post, answers.patterns[crop].kind, (), 0, (), Planted((answer,))) for crop, answer in rows]
    data, losses = logit.Data(Subject(GAME, "", [SETTINGS]), seen), []
    for part in folds_of(answers, seed):
        held = part.lone[data.call]
        fit = logit.Problem(data, 1.0 - held).solve_with_spreads(logit.Fit.blank(data), 4)
        losses += fit.losses(data)[held].tolist()
    return float(np.mean(losses))


def observed_facts(answers: Answers) -> dict[str, float]:
    named = np.eye(SIZE)[answers.lone_answer]
    return _facts(answers, named[None], answers.share[None])


def predicted_facts(answers: Answers, prediction: Prediction) -> dict[str, float]:
    facts = _facts(answers, softmax(prediction.private[:, answers.lone_crop], axis=2), prediction.forced(answers))
    return facts | _distances(answers, prediction.memory_probe(answers))


def _distances(answers: Answers, classes: np.ndarray) -> dict[str, float]:
    """Summarise the total variation from the memory probe's 27 cells, with the bandwidths pooled."""
    pooled = answers.counts.sum(axis=0)
    distances = abs(classes.mean(axis=0) - pooled / pooled.sum(axis=2, keepdims=True)).sum(axis=2) / 2
    return {"mean cell": distances.mean(), "worst cell": distances.max()}


def _facts(answers: Answers, lone: np.ndarray, first: np.ndarray) -> dict[str, float]:
    """Summarise the chances of each lone answer, and of the first country of each forced choice, over seeds."""
    kinds = [answers.patterns[crop].kind for crop in answers.lone_crop]
    one, other = np.array([pair for pair in combinations(range(len(kinds)), 2) if kinds[pair[0]] == kinds[pair[1]]]).T
    ruled_out = np.array([POOL.likelihood(pattern.kind) == 0 for pattern in answers.patterns])
    facts = {
        "two crops of a kind agree": (lone[:, one] * lone[:, other]).sum(axis=2).mean(),
        "under two seeds": (lone[:, one].mean(axis=0) * lone[:, other].mean(axis=0)).sum(axis=1).mean(),
        "incompatible": (lone * ruled_out[answers.lone_crop]).sum(axis=2).mean(),
    }
    if len(answers.share):
        wrong = first * ruled_out[answers.forced_crop, answers.first]
        wrong += (1 - first) * ruled_out[answers.forced_crop, answers.second]
        facts["a forced error repeats"] = (wrong**2).sum() / wrong.sum()
    return facts


def _error_of_sum(values: np.ndarray) -> np.ndarray:
    return np.sqrt(values.size * values.var(ddof=1)) if values.size else values


def report(name: str, answers: Answers, form: Form, lender: FitFile | None, file: FitFile) -> None:
    def per_answer(losses: list[np.ndarray]) -> dict[str, float]:
        sizes = {"lone": len(answers.lone_crop), "forced": len(answers.share), "probe": answers.counts.sum()}
        return {table: loss.sum() / size for (table, size), loss in zip(sizes.items(), losses, strict=True) if size}

    def show(heading: str, figures: dict[str, float]) -> None:
        print(f"  {heading:38}", ", ".join(f"{key} {value:.3f}" for key, value in figures.items()))

    # These folds are dealt afresh, so they are not those by which the form was chosen.
    folds = cross_validated(answers, form, lender, seed=1)
    new, earlier = held_out_losses(answers, folds), by_earlier_preset(answers, name)
    old = earlier.losses(answers, everything(answers))
    show("log loss, held out", per_answer(new))
    show("log loss, 0.2.0", per_answer(old))
    gains = [was - now for was, now in zip(old, new, strict=True)]
    show("standard error of the difference", per_answer([_error_of_sum(gain) for gain in gains]))
    show("log loss, twins' fitter, held out", {"lone": twin_loss(answers, seed=1)})
    show("the data", observed_facts(answers))
    show("the fit", predicted_facts(answers, predicted(answers, file)))
    classes = sum(prediction.memory_probe(answers) * fold.cells[..., None] for fold, prediction in folds)
    show("the fit, held out", _distances(answers, classes))
    show("0.2.0", predicted_facts(answers, earlier))


def text_of(file: FitFile) -> str:
    """Lay the file out as JSON with one trait on each line."""
    flat = json.dumps(file.model_dump(mode="json"), indent=1, ensure_ascii=False)
    return re.sub(r"\n {4,}|\n {3}(?=\})", " ", flat).replace("[ ", "[").replace(" ]", "]") + "\n"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--write", action="store_true")
    arguments, lender = parser.parse_args(), None
    for name, model in MODELS.items():
        print(f"sim:{name}, from {model}")
        answers = Answers(arguments.folder, model)
        form = chosen_form(answers, lender)
        file = Problem(answers, form, everything(answers), lender).solve(STEPS)
        file.source = f"Fitted to answers of {model} from Pavlova and Tanaka, github.com/lizardp1/flag_game (MIT)."
        print(f"  {form}\n  {file.cues}\n  {file.social}")
        report(name, answers, form, lender, file)
        print(f"  This is {'the same as' if Fit(file).hash == read_fit(name).hash else 'not'} the fit in the package.")
        if arguments.write:
            (FITS / f"{name}.json").write_text(text_of(file), encoding="utf-8")
        lender = file  # GPT-4o has the most answers, and GPT-5.4 may see as it does.


if __name__ == "__main__":
    main()
