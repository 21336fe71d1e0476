"""Games beside the zealot theory: how often it names their phase, its accuracy curve, and its fit."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from swarmlens import stats
from swarmlens.games.flag.phases.measures import BY_NAME, agreement_leeway
from swarmlens.games.flag.phases.record import PhaseRecord
from swarmlens.games.flag.phases.settings import PhaseSettings
from swarmlens.kit import BySeed, Observed, Row, Sample, Span, allow_for_failures, by_seed, failed_replies, families
from swarmlens.theory import OUTCOMES, PHASES, ZealotFit, Zealots, fit_zealots, outcome_grid
from swarmlens.theory.fits import MAX_BIAS, MAX_FITTED_AGENTS
from swarmlens.theory.zealots import phase_chances

PhaseSample = Sample[PhaseSettings, PhaseRecord]
MAX_SOLVED_AGENTS = 4_096
"""A larger swarm is given the outcomes of this size, which are near their limit and quick to solve."""
PAPER = Zealots()
"""The evidence and bias that the paper chose by eye."""
_RANGES = {"evidence": (0, 1), "bias": (-MAX_BIAS, MAX_BIAS), "firmness": (0, 1), "stray": (0, 1)}


class Run(NamedTuple):
    agents: int
    share: float
    outcome: str
    seed: int
    accuracy: float

    @property
    def phase(self) -> int:
        """A place in PHASES. Both kinds of split count as polarization."""
        return min(OUTCOMES.index(self.outcome), len(PHASES) - 1)


def placed(samples: Sequence[PhaseSample]) -> tuple[Run, ...]:
    """The games that have a place on the diagram, which takes a zealot and an outcome."""
    return tuple(
        Run(sample.settings.agents, trial["zealot_rival_share"], trial["valid_outcome"], seed, trial["valid_accuracy"])
        for sample in samples
        for seed, trial in sample.trials.items()
        if trial["zealot_rival_share"] is not None and trial["valid_outcome"]
    )


def _fitted(samples: Sequence[PhaseSample]) -> tuple[tuple[int, int, int, str, int], ...]:
    return tuple(
        (sample.settings.agents, trial["truth_zealots"], trial["rival_zealots"], trial["valid_outcome"], seed)
        for sample in samples
        for seed, trial in sample.trials.items()
        if sample.settings.agents <= MAX_FITTED_AGENTS and trial["valid_outcome"]
    )


def fit(samples: Sequence[PhaseSample]) -> ZealotFit | None:
    return _fit(_fitted(samples))


@lru_cache(maxsize=64)
def _fit(games: tuple[tuple[int, int, int, str, int], ...]) -> ZealotFit | None:
    return fit_zealots(*zip(*games, strict=True)) if games else None


def models(samples: Sequence[PhaseSample]) -> dict[str, Zealots]:
    fitted = fit(samples)
    return {"paper": PAPER} | ({"fitted": Zealots(fitted.evidence.mean, bias=fitted.bias.mean)} if fitted else {})


@lru_cache(maxsize=256)
def _predicted(runs: tuple[Run, ...], model: Zealots) -> dict[Run, tuple[int, float]]:
    """Each game's likeliest phase and expected accuracy, from its size and rival share."""
    found: dict[Run, tuple[int, float]] = {}
    for agents in {run.agents for run in runs}:
        own = [run for run in runs if run.agents == agents]
        shares, at = np.unique([run.share for run in own], return_inverse=True)
        grid = outcome_grid(min(agents, MAX_SOLVED_AGENTS), [model.evidence], shares, model.bias)[0, at]
        found |= zip(
            own, zip(phase_chances(grid).argmax(axis=1).tolist(), grid[:, -1].tolist(), strict=True), strict=True
        )
    return found


def _columns(name: str, estimate: stats.Estimate | None, leeway: BySeed, span: Span = (0, 1)) -> Row:
    """Return an estimate with an interval that allows for failed replies. The leeway is a share of its range."""
    width = span[1] - span[0]
    scaled = [Observed(None, down * width, up * width) for _, down, up in leeway.values()]
    return stats.columns(name, estimate and allow_for_failures(estimate, scaled, span))


def _estimate(values: dict[Run, float]) -> stats.Estimate | None:
    """Estimate a mean over games. Those of one seed share a flag and crops, so they are one observation."""
    by_seed = defaultdict(list)
    for run, value in values.items():
        by_seed[run.seed].append(value)
    return stats.mean([np.mean(own) for own in by_seed.values()], 0, 1) if values else None


def agreement(runs: tuple[Run, ...], model: Zealots) -> stats.Estimate | None:
    """Estimate the share of games that end in the phase which the theory finds likeliest."""
    return _estimate({run: float(phase == run.phase) for run, (phase, _) in _predicted(runs, model).items()})


def by_size(samples: Sequence[PhaseSample]) -> Iterator[Row]:
    for _, family in families(samples, "agents"):
        for sample in family:
            runs = placed([sample])
            row: Row = {"agents": sample.settings.agents, **sample.swept, "games": len(runs)}
            unanswered = sum(trial["valid_outcome"] is None for trial in sample.trials.values())
            row |= {"no_zealot": len(sample.trials) - len(runs) - unanswered, "unanswered": unanswered}
            measured = _estimate({run: run.accuracy for run in runs})
            row |= _columns("accuracy", measured, by_seed(sample, BY_NAME["valid_accuracy"]))
            for name, model in models(family).items():
                predicted = _estimate({run: accuracy for run, (_, accuracy) in _predicted(runs, model).items()})
                row |= _columns(f"{name}_accuracy", predicted, by_seed(sample, BY_NAME["zealot_rival_share"]))
                row |= _columns(f"{name}_agreement", agreement(runs, model), agreement_leeway([sample]))
            yield row | sample.origin


def fits(samples: Sequence[PhaseSample]) -> Iterator[Row]:
    for shared, family in families(samples, "agents"):
        fitted, runs = fit(family), placed(family)
        if not (fitted or runs):
            continue
        row: Row = {**shared, "games": len(_fitted(family))}
        leeway = agreement_leeway(family)
        for name, span in _RANGES.items():
            row |= _columns(name, getattr(fitted, name, None), leeway, span)
        for name, model in models(family).items():
            row |= _columns(f"{name}_agreement", agreement(runs, model), leeway)
        commonest = np.bincount([run.phase for run in runs], minlength=1).argmax()
        row |= _columns("baseline_agreement", _estimate({run: run.phase == commonest for run in runs}), leeway)
        origin = {name: value for sample in family for name, value in sample.origin.items() if name != "condition"}
        if failed := failed_replies(sample.summary for sample in family):
            origin["failed_replies"] = failed
        yield row | {"log_likelihood": fitted.log_likelihood if fitted else None} | origin
