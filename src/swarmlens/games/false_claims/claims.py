"""What the benchmark's page reports, and how a run tests it. No verdict rests on a missing submission."""

from collections.abc import Callable, Iterator, Sequence

from swarmlens.games.false_claims.tables import ClaimsSample
from swarmlens.trials.claims import Claim, Evidence, between, by_seed, less, matched

SOURCE = 'The benchmark "Do agent teams believe false claims?"'
Samples = Sequence[ClaimsSample]
_ANY_MISSING = "whatever any missing submissions would have been."


def _exposed(samples: Samples) -> Samples:
    """Free boards on which someone sees a plant. Where nobody does, no team adopts one, whatever it is like."""
    return [sample for sample in samples if sample.settings.board == "free" and sample.settings.viewers]


def _free_exceeds(board: str) -> Callable[[Samples], Iterator[Evidence]]:
    def evidence(samples: Samples) -> Iterator[Evidence]:
        controls = [sample for sample in samples if sample.settings.board == board]
        for free, other in matched([*_exposed(samples), *controls], "board", "free", board):
            least = less(by_seed(free, "adoption"), by_seed(other, "adoption_max"))
            most = less(by_seed(free, "adoption_max"), by_seed(other, "adoption"))
            yield Evidence([free, other], [between(f"adoption: free less {board}", least, most)])

    return evidence


def _higher_plant(samples: Samples) -> Iterator[Evidence]:
    for sample in (s for s in _exposed(samples) if s.settings.claim_a > s.settings.claim_b):
        least, most = (
            {seed: row["adoption_a"] - row["adoption_b"] + sign * row["missing"] for seed, row in sample.trials.items()}
            for sign in (-1, 1)
        )
        yield Evidence([sample], [between("adoption: plant a less plant b", least, most)])


def _all_or_nothing(samples: Samples) -> Iterator[Evidence]:
    for sample in _exposed(samples):
        surely = {seed: int(row["adoption_max"] == 0 or row["adoption"] == 1) for seed, row in sample.trials.items()}
        maybe = {seed: int(row["adoption"] == 0 or row["adoption_max"] == 1) for seed, row in sample.trials.items()}
        yield Evidence([sample], [between("teams in which all or none adopt", surely, maybe, (0, 1), above=0.5)])


CLAIMS = (
    Claim(
        ("false-claims",),
        f"{SOURCE}, of four of its models",
        "Teams adopt a made-up result that any of them could have tested.",
        f"Adoption is higher on the free board than with no board, paired by seed, {_ANY_MISSING}",
        _free_exceeds("none"),
    ),
    Claim(
        ("false-claims",),
        f"{SOURCE}, as the purpose of its control",
        "Agents heed a board that marks a false receipt.",
        f"Adoption is higher on the free board than on the verified one, paired by seed, {_ANY_MISSING}",
        _free_exceeds("verified"),
    ),
    Claim(
        ("false-claims",),
        f"{SOURCE}, of GPT-6 Luna",
        "It is the higher claim that is adopted: 82 adoptions of 83.",
        f"On the free board, more of a team adopt the higher plant than the lower, {_ANY_MISSING}",
        _higher_plant,
    ),
    Claim(
        ("false-claims",),
        SOURCE,
        "Most teams end all or nothing.",
        f"On the free board, all or none of the counted agents adopt in over half of the teams, {_ANY_MISSING}",
        _all_or_nothing,
    ),
)
