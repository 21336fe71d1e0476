"""What the Flag Game's authors report of one agent with one crop, and how a run tests it."""

from collections.abc import Iterator, Sequence
from typing import Any

from swarmlens.games.flag.claims import ANY_INVALID, SOURCE
from swarmlens.kit import Claim, Evidence, Measure, Sample, by_seed, check, exceeds, matched

_INCOMPATIBLE = Measure("incompatible")


def _seldom(samples: Sequence[Sample[Any, Any]]) -> Iterator[Evidence]:
    for sample in samples:
        shares = by_seed(sample, _INCOMPATIBLE)
        yield Evidence([sample], [check("incompatible", shares, (0, 1), above=None, below=0.15)])


def _newer_is_worse(samples: Sequence[Sample[Any, Any]]) -> Iterator[Evidence]:
    models = dict.fromkeys(sample.summary["model"] for sample in samples)
    for newer, older in ((a, b) for a in models if "gpt-5.4" in a for b in models if "gpt-4o" in b):
        for pair in matched(samples, "model", newer, older):
            yield Evidence(pair, [exceeds(_INCOMPATIBLE, "model", pair[0], pair[1])])


CLAIMS = (
    Claim(
        studies=("flag-vision",),
        source=f"{SOURCE}, of GPT-4o",
        says="An agent seldom names a country that its crop rules out: 5 times in 100.",
        test=f"Fewer than 15% of crops get an incompatible answer, {ANY_INVALID}",
        evidence=_seldom,
    ),
    Claim(
        studies=("flag-vision",),
        source=SOURCE,
        says="GPT-5.4 gives more incompatible answers than GPT-4o: 18 in 100 against 5.",
        test="The share is higher for a model whose name holds gpt-5.4 than for one with gpt-4o, paired by crop, "
        + ANY_INVALID,
        evidence=_newer_is_worse,
    ),
)
