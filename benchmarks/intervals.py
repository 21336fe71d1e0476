"""How often the 95% intervals hold the true mean, beside plain Student's t.

    python benchmarks/intervals.py

A simulated run of many seeds stands for the truth, and small studies are drawn from it.
"""

import tempfile

import numpy as np
from scipy.stats import t

import swarmlens
from swarmlens import stats

STUDIES = 2_000


def main() -> None:
    with tempfile.TemporaryDirectory() as out:
        options = {"settings": {"agents": [4, 16, 64]}, "seeds": "0-2999", "report": False, "progress": False}
        trials = swarmlens.run("flag-population", model=["sim:bounded", "sim:bayes"], out=out, **options).trials
    populations: dict[str, list] = {"accuracy": [], "uplift": [], "polarization": [], "paired difference": []}
    for (model, agents), group in trials.group_by("model", "agents", maintain_order=True):
        for measure, lowest in (("accuracy", 0), ("uplift", -1), ("polarization", 0)):
            populations[measure].append((group[measure].to_numpy(), lowest))
        if agents > 4:
            smaller = trials.filter(model=model, agents=agents // 4)
            populations["paired difference"].append(((group["accuracy"] - smaller["accuracy"]).to_numpy(), -1))

    chance = np.random.default_rng(0)
    for seeds in (10, 40):
        for name, cases in populations.items():
            ours, plain = [], []
            for values, lowest in cases:
                samples, truth = chance.choice(values, (STUDIES, seeds)), values.mean()
                ours.append(
                    np.mean([low <= truth <= high for _, low, high in (stats.mean(s, lowest, 1) for s in samples)])
                )
                half = t.ppf(0.975, seeds - 1) * samples.std(axis=1, ddof=1) / np.sqrt(seeds)
                plain.append(np.mean(abs(samples.mean(axis=1) - truth) <= half))
            print(f"{seeds} seeds, {name}: {min(ours):.1%} to {max(ours):.1%}; t {min(plain):.1%} to {max(plain):.1%}")


if __name__ == "__main__":
    main()
