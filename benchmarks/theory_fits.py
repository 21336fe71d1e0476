"""How often the fits' 95% intervals hold the true values, on studies drawn from the theories themselves.

python benchmarks/theory_fits.py
"""

import numpy as np

from swarmlens.theory import OUTCOMES, Gossip, Swarm, fit_alpha, fit_zealots
from swarmlens.theory.zealots import classes

EVIDENCE, BIAS, ALPHA = 0.45, 0.3, 0.1
SIZES = (4, 8, 16, 32, 64)


def zealot_study(rng: np.random.Generator, firmness: float) -> list[tuple[int, int, int, str, int]]:
    """40 seeds at each size. As in the Flag Game, a seed has one rival share, and a larger swarm holds a smaller."""
    games, counted = [], EVIDENCE / firmness
    for seed, share in enumerate(rng.beta(2, 3, 40)):
        kinds = rng.choice(3, max(SIZES), p=[counted * (1 - share), counted * share, 1 - counted])
        firm = rng.random(max(SIZES)) < firmness
        for agents in SIZES:
            truth, rival, _ = np.bincount(kinds[:agents][firm[:agents]], minlength=3)
            law = Swarm(truth, rival, agents - truth - rival, BIAS).law()
            outcome = OUTCOMES[classes(agents)[truth + rng.choice(len(law), p=law)]]
            games.append((agents, *np.bincount(kinds[:agents], minlength=3)[:2], outcome, seed))
    return games


def gossip_study(study: int, seeds: int) -> list[tuple[np.ndarray, dict[int, np.ndarray]]]:
    curves = []
    for agents in (4, 8, 16):
        times = np.arange(31) * 8
        runs = Gossip(agents, 3, ALPHA).simulate(times * agents**2, seeds, seed=100 * study + agents)
        curves.append((times, dict(enumerate(runs.agreement))))
    return curves


def effective_alpha(model: Gossip, rounds: int = 30) -> float:
    """The fit to the chance that two agents' draws agree, which is what a poll measures."""
    size = model.agents
    runs = model.simulate(np.arange(rounds + 1) * size, 10_000)
    pairs = (runs.agreement - runs.disagreement / (size * (size - 1))).mean(axis=0)
    return fit_alpha([(np.arange(rounds + 1) / (size * model.bandwidth), {0: pairs})]).alpha.mean


def report(name: str, true: float, estimates: list) -> None:
    mean, low, high = np.transpose(estimates)
    covered = np.sum((low <= true) & (true <= high))
    print(f"{name}: true {true}, median fit {np.median(mean):.3f}, covered in {covered} of {len(mean)}")


def main() -> None:
    for alpha in (0.2, 0.5, 1):
        sizes = [f"{effective_alpha(Gossip(agents, 3, alpha)):.2f}" for agents in (2, 4, 8, 16, 32)]
        widths = [f"{effective_alpha(Gossip(4, 10, alpha, bandwidth)):.2f}" for bandwidth in (1, 2, 3, 4)]
        print(f"effective alpha of gossip with alpha {alpha}: by size", *sizes, "and by bandwidth", *widths)
    rng = np.random.default_rng(0)
    for firmness in (1, 0.5):
        fits = [fit_zealots(*zip(*zealot_study(rng, firmness), strict=True)) for _ in range(60)]
        report(f"evidence, firmness {firmness}", EVIDENCE, [fit.evidence for fit in fits])
        report(f"bias, firmness {firmness}", BIAS, [fit.bias for fit in fits])
    for seeds in (6, 20):
        report(f"alpha, {seeds} seeds", ALPHA, [fit_alpha(gossip_study(study, seeds)).alpha for study in range(200)])


if __name__ == "__main__":
    main()
