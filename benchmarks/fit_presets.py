"""Fit sim:bounded and sim:reasoner to single-agent answers. No swarm is played here.

    python benchmarks/fit_presets.py FOLDER            choose each model by cross-validation, and print how it does
    python benchmarks/fit_presets.py FOLDER --write    also replace the fits in the package

FOLDER holds four tables from Pavlova and Tanaka (github.com/lizardp1/flag_game, MIT). docs/simulated-agents.md
describes them and the method.
"""

import argparse
import json
import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import combinations
from pathlib import Path

import numpy as np
from preset_data import MEMORY, POOL, SETTINGS, SIZE, SOCIAL, VARIANTS, Answers, Part, everything, folds_of
from preset_model import SEEDS, Prediction, Problem, Spec, predicted
from scipy.special import softmax

from swarmlens.circuits.choice import PRESET_TERMS
from swarmlens.circuits.circuit import Planted
from swarmlens.games.flag.agents import Weighted
from swarmlens.games.flag.game import GAME
from swarmlens.games.flag.sight import (
    CUES,
    FITS,
    LEVELS,
    Fit,
    FitFile,
    read_fit,
)
from swarmlens.twins import logit
from swarmlens.twins.answers import Post, Seen, Subject

MODELS = {"bounded": "gpt-4o", "reasoner": "gpt-5.4"}
# What the two agents were in 0.2.0: penalty, spread, count, presence and unanimity.
EARLIER = {"bounded": (19.30, 6, 1.71, 13.72, -1.16), "reasoner": (3.72, 0, 0.23, 1.26, 1.15)}
# A change to the model is kept if it lowers the total held-out loss by this many nats.
WORTHWHILE = 2
STEPS = 600


def cross_validated(answers: Answers, spec: Spec, lender: FitFile | None, seed: int) -> list[tuple[Part, Prediction]]:
    """Return each fold with the prediction that was made without it."""
    folds = folds_of(answers, seed)
    return [(fold, predicted(answers, Problem(answers, spec, ~fold, lender).solve(STEPS))) for fold in folds]


def held_out_losses(answers: Answers, folds: list[tuple[Part, Prediction]]) -> list[np.ndarray]:
    by_fold = [prediction.losses(answers, fold) for fold, prediction in folds]
    return [sum(losses) for losses in zip(*by_fold, strict=True)]


def decisions(can_borrow: bool, has_forced: bool) -> Iterator[Callable[[Spec], dict[str, Spec]]]:
    """Yield, for each thing that cross-validation decides, a function that names the other specifications to try."""
    yield lambda spec: {
        f"every spread {size}": replace(spec, spreads=dict.fromkeys(LEVELS, size)) for size in (0.5, 1, 2.25)
    }
    yield lambda spec: {f"cue spread {size}": replace(spec, cue_spread=size) for size in (1, 10)}
    if has_forced:
        yield lambda spec: {f"repeats count for {size}": replace(spec, repeats=size) for size in (1, 10)}
    if can_borrow:
        yield lambda spec: {f"borrow {size}": replace(spec, borrowed=size) for size in (0.5, 1)}
    for variant in VARIANTS[1:]:
        yield lambda spec, variant=variant: {
            f"social weights{variant}": replace(spec, social=(*spec.social, *(t + variant for t in PRESET_TERMS)))
        }
    yield lambda spec: {"cue decisive": replace(spec, cues=CUES)}
    for level in LEVELS:
        # A country's general appeal always stays, since nothing else is known of it on a crop unlike all others.
        factors = (0.5, 2) if level == "country" else (0, 0.5, 2)
        yield lambda spec, level=level, factors=factors: {
            f"{level} spread times {factor}": _with_spread(spec, level, factor) for factor in factors
        }
    for cue in Spec().cues:
        yield lambda spec, cue=cue: {f"no cue {cue}": replace(spec, cues=tuple(c for c in spec.cues if c != cue))}


def _with_spread(spec: Spec, level: str, factor: float) -> Spec:
    spreads = spec.spreads | {level: factor * spec.spreads[level]}
    return replace(spec, spreads={name: spread for name, spread in spreads.items() if spread})


def chosen_spec(answers: Answers, lender: FitFile | None) -> Spec:
    """Take each decision in turn, by the total held-out loss."""

    def loss(name: str, spec: Spec) -> float:
        parts = [part.sum() for part in held_out_losses(answers, cross_validated(answers, spec, lender, seed=0))]
        print(f"  {name:36} {sum(parts):6.1f} =", " + ".join(f"{part:.1f}" for part in parts), flush=True)
        return sum(parts)

    spec = Spec()
    best = loss("held-out nats: lone + forced + probe", spec)
    for alternatives in decisions(lender is not None, len(answers.share) > 0):
        specs = alternatives(spec)
        lowest, name = min((loss(name, other), name) for name, other in specs.items())
        if lowest < best - WORTHWHILE:
            spec, best = specs[name], lowest
            print(f"    kept: {name}")
    return spec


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


def report(name: str, answers: Answers, spec: Spec, lender: FitFile | None, file: FitFile) -> None:
    def per_answer(losses: list[np.ndarray]) -> dict[str, float]:
        sizes = {"lone": len(answers.lone_crop), "forced": len(answers.share), "probe": answers.counts.sum()}
        return {table: loss.sum() / size for (table, size), loss in zip(sizes.items(), losses, strict=True) if size}

    def show(heading: str, figures: dict[str, float]) -> None:
        print(f"  {heading:38}", ", ".join(f"{key} {value:.3f}" for key, value in figures.items()))

    # These folds are dealt afresh, so they are not those by which the model was chosen.
    folds = cross_validated(answers, spec, lender, seed=1)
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
        spec = chosen_spec(answers, lender)
        file = Problem(answers, spec, everything(answers), lender).solve(STEPS)
        file.source = f"Fitted to answers of {model} from Pavlova and Tanaka, github.com/lizardp1/flag_game (MIT)."
        print(f"  {spec}\n  {file.cues}\n  {file.social}")
        report(name, answers, spec, lender, file)
        print(f"  This is {'the same as' if Fit(file).hash == read_fit(name).hash else 'not'} the fit in the package.")
        if arguments.write:
            (FITS / f"{name}.json").write_text(text_of(file), encoding="utf-8")
        lender = file  # GPT-4o has the most answers, and GPT-5.4 may see as it does.


if __name__ == "__main__":
    main()
