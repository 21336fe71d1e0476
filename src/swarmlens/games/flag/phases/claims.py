"""What the Flag Game's authors report of their theory, and how a run tests it."""

from collections.abc import Iterator, Sequence
from typing import Any

from swarmlens.games.flag.claims import SOURCE
from swarmlens.games.flag.measures import possible_outcomes
from swarmlens.kit import BySeed, Check, Claim, Evidence, Measure, Row, Sample, Span, averaged, families, observe


def _leeway(trial: Row, drift: float) -> Span:
    """Return the leeway of a game's agreement with the theory, which is whole if its outcome is in doubt."""
    leeway = 1 if len(possible_outcomes(trial)) > 1 else drift
    return leeway, leeway


def _games(sample: Sample[Any, Any]) -> BySeed:
    trials = {seed: trial | {"agreement": None} for seed, trial in sample.trials.items()}
    return observe(Measure("agreement", leeway=_leeway), (0, 1), trials)


def _matches(samples: Sequence[Sample[Any, Any]]) -> Iterator[Evidence]:
    from swarmlens.games.flag.phases import comparison  # Its SciPy would delay a run's first call.

    for _, family in families(samples, "agents"):
        runs = comparison.placed(family)
        estimate, seeds = comparison.agreement(runs, comparison.PAPER), {run.seed for run in runs}
        agreement = Check("games that end in the predicted phase", estimate, len(seeds), above=0.5)
        yield Evidence(family, [agreement.allowing(averaged(map(_games, family)), (0, 1))])


CLAIMS = (
    Claim(
        studies=("flag-phases",),
        source=SOURCE,
        says="The games' outcomes match the zealot theory's phase diagram.",
        test="Over half of the games end in the phase that the theory finds likeliest for their size and rival share, "
        "averaged within each seed. It uses the paper's evidence and bias, which are not fitted to this run.",
        evidence=_matches,
    ),
)
