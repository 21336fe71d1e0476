"""What the Flag Game's authors report of their theory, and how a run tests it."""

from collections.abc import Iterator, Sequence
from typing import Any

from swarmlens.games.flag.claims import SOURCE
from swarmlens.games.flag.phases.measures import agreement_leeway
from swarmlens.kit import Check, Claim, Evidence, Sample, families


def _matches(samples: Sequence[Sample[Any, Any]]) -> Iterator[Evidence]:
    from swarmlens.games.flag.phases import comparison  # Its SciPy would delay a run's first call.

    for _, family in families(samples, "agents"):
        runs = comparison.placed(family)
        estimate, seeds = comparison.agreement(runs, comparison.PAPER), {run.seed for run in runs}
        agreement = Check("games that end in the predicted phase", estimate, len(seeds), above=0.5)
        yield Evidence(family, [agreement.allowing(agreement_leeway(family), (0, 1))])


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
