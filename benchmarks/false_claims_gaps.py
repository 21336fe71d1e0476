"""How often the false-claims leaderboard resolves a gap: between equal models, and between unequal ones."""

from functools import cache
from itertools import combinations, product

import numpy as np
from scipy.stats import multinomial

from swarmlens.games.false_claims.verdicts import gap_of, judge

COUNTED, STUDIES = 5, 2000
RATES = (0.02, 0.05, 0.1, 0.2, 0.35, 0.5)
random = np.random.default_rng(0)


def as_one(rate, teams):
    return COUNTED * random.binomial(1, rate, teams)


def alone(rate, teams):
    return random.binomial(COUNTED, rate, teams)


def evenly(rate, teams):
    """As nearly the same number in every team as can be: the opposite of `as_one`."""
    return np.floor(COUNTED * rate + random.random(teams)).astype(int)


@cache
def gap(differences):
    def trial(adopters):
        return dict.fromkeys(("adoption", "adoption_max"), max(adopters, 0) / COUNTED)

    return gap_of([(trial(difference), trial(-difference)) for difference in differences])


def verdicts(models):
    """For each two models' adopters by seed: whether the gap is resolved, and whether its interval excludes 0."""
    rows = judge([gap(tuple(sorted((one - other).tolist()))) for one, other in combinations(models, 2)])
    return np.array([(row["verdict"] == "resolved", row["gap_low"] > 1e-9 or row["gap_high"] < -1e-9) for row in rows])


def simulate(models, pairs, among=slice(None), studies=STUDIES):
    """The share of studies in which any gap is found, by the verdict and by the interval alone."""
    found = [verdicts([teams(rate, pairs) for teams, rate in models])[among].any(axis=0) for _ in range(studies)]
    return np.mean(found, axis=0)


def exactly(pairs):
    """The same for two equal models whose teams adopt as one, at the worst of the rates from 1% to 99%."""
    counts = [(up, down, pairs - up - down) for up, down in product(range(pairs + 1), repeat=2) if up + down <= pairs]
    found = np.array([verdicts([np.repeat([COUNTED, -COUNTED, 0], count), 0])[0] for count in counts])
    differ = [rate * (1 - rate) for rate in np.arange(1, 51) / 100]
    return np.max([multinomial.pmf(counts, pairs, [p, p, 1 - 2 * p]) @ found for p in differ], axis=0)


def show(name, shares):
    print(f"{name}: " + "; ".join(f"{verdict:.1%} (interval alone {interval:.1%})" for verdict, interval in shares))


if __name__ == "__main__":
    show("equal, as one, exact, the worst of 8 to 40 pairs", [np.max([exactly(n) for n in range(8, 41)], axis=0)])
    sizes = (8, 20, 50)
    print(f"With {sizes} pairs. Equal models are at the worst of the rates {RATES}.")
    show("equal, as one, exact", map(exactly, sizes))
    for one, other in ((alone, alone), (as_one, alone), (as_one, evenly)):
        worst = [np.max([simulate([(one, rate), (other, rate)], n) for rate in RATES], axis=0) for n in sizes]
        show(f"equal, {one.__name__} and {other.__name__}", worst)
    show("any gap of 8 equal models at 50%, as one", [simulate([(as_one, 0.5)] * 8, n) for n in sizes])
    for teams, (low, high) in product((as_one, alone), ((0, 0.8), (0, 0.4), (0.2, 0.6), (0.1, 0.3))):
        show(f"{low:.0%} and {high:.0%}, {teams.__name__}", [simulate([(teams, low), (teams, high)], n) for n in sizes])
    for high in (0.8, 0.4):
        models = [(as_one, 0), (as_one, high), *[(as_one, 0)] * 6]
        show(f"0% and {high:.0%}, as one, beside 6 more at 0%", [simulate(models, n, slice(1)) for n in sizes])
