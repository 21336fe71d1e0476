"""The zealot simulator against a Mesa model, the exact solver, and the gossip model's scaling. All in CPU time.

pip install mesa
python benchmarks/theory.py
"""

import math
from functools import partial

import mesa
import numpy as np
from timing import cpu_seconds

from swarmlens.theory import Gossip, Zealots, phase_diagram

MODEL = Zealots(evidence=0.45, rival_share=0.35, bias=0.3)


class Believer(mesa.Agent):
    def __init__(self, model: mesa.Model) -> None:
        super().__init__(model)
        self.zealot = self.random.random() < MODEL.evidence
        self.on_truth = self.random.random() >= (MODEL.rival_share if self.zealot else 0.5)


class MesaSwarm(mesa.Model):
    """Pairs are drawn a round at a time from a plain list, which is far quicker than drawing from an AgentSet."""

    def __init__(self, agents: int, seed: int) -> None:
        super().__init__(rng=seed)
        self.everyone = list(Believer.create_agents(self, agents))
        self.accepts = [1 / (1 + math.exp(MODEL.bias)), 1 / (1 + math.exp(-MODEL.bias))]

    def step(self) -> None:
        uniform, accepts = self.random.random, self.accepts
        drawn = iter(self.random.choices(self.everyone, k=2 * len(self.everyone)))
        for speaker, listener in zip(drawn, drawn, strict=True):
            if not listener.zealot and listener.on_truth != speaker.on_truth and uniform() < accepts[speaker.on_truth]:
                listener.on_truth = speaker.on_truth


def in_mesa(agents: int, rounds: int, runs: int) -> np.ndarray:
    held = []
    for seed in range(runs):
        swarm = MesaSwarm(agents, seed)
        for _ in range(rounds):
            swarm.step()
        held.append(sum(agent.on_truth for agent in swarm.everyone))
    return np.array(held)


def main() -> None:
    MODEL.simulate(2, 1), MODEL.outcomes(2)  # Loads the compiled code.
    # Mesa is given a hundredth of the work. Its rate does not depend on how the steps are split into runs.
    many = ((16, 500, 64_000), (128, 500, 6_400), (4096, 500, 256))
    for agents, rounds, runs in (*many, (4096, 100_000, 1), (128, 3_200_000, 1)):
        rates = []
        for simulate, size in ((MODEL.simulate, (rounds, runs)), (in_mesa, (500, rounds * runs // 50_000))):
            seconds, held = cpu_seconds(partial(simulate, agents, *size))
            rates.append(agents * math.prod(size) / seconds / 1e6)
            print(f"  {simulate.__name__}: {rates[-1]:.1f} million a second, accuracy {held.mean() / agents:.3f}")
        print(f"{runs:,} runs of {agents:,} agents: ratio {rates[0] / rates[1]:.0f} (target 100)")

    seconds, outcomes = cpu_seconds(lambda: MODEL.outcomes(4096))
    print(f"exact outcomes of 4,096 agents: {seconds:.2f} s, accuracy {outcomes['accuracy']:.6f}")
    shares = np.linspace(0, 1, 100)
    seconds, _ = cpu_seconds(lambda: phase_diagram(range(2, 513), shares, MODEL.evidence, MODEL.bias))
    print(f"diagram of 100 shares by every size from 2 to 512: {seconds:.1f} s")

    sweeps = (("agents", [4, 8, 16, 32, 64], 2), ("bandwidth", [1, 2, 4, 8, 16], 1), ("alpha", [0.05, 0.1, 0.2], -2))
    for name, values, law in sweeps:
        models = [Gossip(**{"agents": 8, "alpha": 0.2, name: value}) for value in values]
        times = [model.simulate(20 * int(model.consensus_steps()), 2000, until=0.9).steps.mean() for model in models]
        print(f"gossip, exponent in {name} {values}: {np.polyfit(np.log(values), np.log(times), 1)[0]:.2f} (law {law})")


if __name__ == "__main__":
    main()
