"""What the Flag Game's authors report of their theory, and how a run tests it."""

from collections.abc import Iterator, Sequence
from typing import Any

from swarmlens import stats
from swarmlens.games.flag.claims import SOURCE
from swarmlens.trials.claims import Check, Claim, Evidence
from swarmlens.trials.game import Sample, families


def _matches(samples: Sequence[Sample[Any, Any]]) -> Iterator[Evidence]:
    from swarmlens.games.flag.phases.comparison import fits, placed  # Its SciPy would delay a run's first call.

    for _, family in families(samples, "agents"):
        for row in fits(family):
            ends = [row[f"paper_agreement{end}"] for end in ("", "_low", "_high")]
            estimate, seeds = None if None in ends else stats.Estimate._make(ends), {r.seed for r in placed(family)}
            yield Evidence(family, [Check("games that end in the predicted phase", estimate, len(seeds), above=0.5)])


CLAIMS = (
    Claim(
        ("flag-phases",),
        SOURCE,
        "The games' outcomes match the zealot theory's phase diagram.",
        "Over half of the games end in the phase that the theory finds likeliest for their size and rival share, "
        "averaged within each seed. It uses the paper's evidence and bias, which are not fitted to this run.",
        _matches,
    ),
)
