"""What the benchmark's page reports, and how a run tests it."""

from collections.abc import Callable, Iterator, Sequence

from swarmlens.games.false_claims.measures import ADOPTION, BY_NAME
from swarmlens.games.false_claims.tables import ClaimsSample
from swarmlens.kit import Claim, Evidence, Measure, Row, Span, by_seed, check, exceeds, less, matched, observe

SOURCE = 'The benchmark "Do agent teams believe false claims?"'
Samples = Sequence[ClaimsSample]
_ANY_MISSING = "whatever any missing submissions would have been."


def _exposed(samples: Samples) -> Samples:
    """Keep the free boards on which someone sees a plant. Where nobody does, no team adopts one."""
    return [sample for sample in samples if sample.settings.board == "free" and sample.settings.viewers]


def _free_exceeds(board: str) -> Callable[[Samples], Iterator[Evidence]]:
    def evidence(samples: Samples) -> Iterator[Evidence]:
        controls = [sample for sample in samples if sample.settings.board == board]
        for free, other in matched([*_exposed(samples), *controls], "board", "free", board):
            gap = exceeds(ADOPTION, "board", free, other)
            yield Evidence([free, other], [gap._replace(what=f"adoption: free less {board}")])

    return evidence


def _higher_plant(samples: Samples) -> Iterator[Evidence]:
    for sample in (s for s in _exposed(samples) if s.settings.claim_a > s.settings.claim_b):
        gaps = less(by_seed(sample, BY_NAME["adoption_a"]), by_seed(sample, BY_NAME["adoption_b"]))
        yield Evidence([sample], [check("adoption: plant a less plant b", gaps)])


def _as_one_leeway(trial: Row, drift: float) -> Span:
    might_be = trial["adoption"] == 0 or trial["adoption_max"] == 1
    return drift, drift + (might_be and not trial["as_one"])


def _all_or_nothing(samples: Samples) -> Iterator[Evidence]:
    for sample in _exposed(samples):
        trials = {
            seed: row | {"as_one": int(row["adoption_max"] == 0 or row["adoption"] == 1)}
            for seed, row in sample.trials.items()
        }
        teams = observe(Measure("as_one", leeway=_as_one_leeway), (0, 1), trials)
        yield Evidence([sample], [check("teams in which all or none adopt", teams, (0, 1), above=0.5)])


CLAIMS = (
    Claim(
        studies=("false-claims",),
        source=f"{SOURCE}, of four of its models",
        says="Teams adopt a made-up result that any of them could have tested.",
        test=f"Adoption is higher on the free board than with no board, paired by seed, {_ANY_MISSING}",
        evidence=_free_exceeds("none"),
    ),
    Claim(
        studies=("false-claims",),
        source=f"{SOURCE}, as the purpose of its control",
        says="Agents heed a board that marks a false receipt.",
        test=f"Adoption is higher on the free board than on the verified one, paired by seed, {_ANY_MISSING}",
        evidence=_free_exceeds("verified"),
    ),
    Claim(
        studies=("false-claims",),
        source=f"{SOURCE}, of GPT-6 Luna",
        says="It is the higher claim that is adopted: 82 adoptions of 83.",
        test=f"On the free board, more of a team adopt the higher plant than the lower, {_ANY_MISSING}",
        evidence=_higher_plant,
    ),
    Claim(
        studies=("false-claims",),
        source=SOURCE,
        says="Most teams end all or nothing.",
        test=f"On the free board, all or none of the counted agents adopt in over half of the teams, {_ANY_MISSING}",
        evidence=_all_or_nothing,
    ),
)
