"""Temporal closeness of every agent of a 1,024-agent, 10-round game, against a plain Python pass for each source.

python benchmarks/closeness.py
"""

import numpy as np
from timing import cpu_seconds

from swarmlens.circuits import protocols
from swarmlens.circuits.closeness import closeness, contacts_of

AGENTS, ROUNDS = 1_024, 10


def one_pass_each(messages: list[tuple[int, int]]) -> list[float]:
    """It stops a pass as soon as everyone is reached."""
    scores = []
    for source in range(AGENTS):
        reached, total, left = [False] * AGENTS, 0.0, AGENTS - 1
        reached[source] = True
        for number, (speaker, listener) in enumerate(messages, 1):
            if reached[speaker] and not reached[listener]:
                reached[listener] = True
                total, left = total + AGENTS / number, left - 1
                if not left:
                    break
        scores.append(total / (AGENTS - 1))
    return scores


def main() -> None:
    speakers, listeners = protocols.contacts(0, AGENTS, AGENTS * ROUNDS, None)
    circuit = protocols.pairwise(AGENTS, speakers, listeners, 8, AGENTS)
    messages = list(zip(speakers.tolist(), listeners.tolist(), strict=True))
    plain, expected = cpu_seconds(lambda: one_pass_each(messages), best_of=5)
    ours, found = cpu_seconds(lambda: closeness(contacts_of(circuit, AGENTS)).closeness, best_of=5)
    assert np.allclose(found, expected)
    print(f"closeness: {ours * 1e3:.2f} ms; a pass for each source: {plain * 1e3:.0f} ms; ratio {plain / ours:.0f}")


if __name__ == "__main__":
    main()
