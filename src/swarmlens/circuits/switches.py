"""Which switches of belief followed which message."""

from collections.abc import Iterator, Sequence

from swarmlens.circuits.circuit import INVALID, Answers, Circuit
from swarmlens.trials.game import Switch


def switches(circuit: Circuit, answers: Answers, labels: Sequence[str]) -> Iterator[Switch]:
    """Each valid answer that differs from the agent's last. `answers` has a row of labels for each node."""
    latest: dict[int, int] = {}

    def read(node: int) -> list[int]:
        return circuit.remembered(node) + circuit.reported(node)

    def heard(node: int) -> Sequence[int]:
        return circuit.planted[node].labels if node in circuit.planted else answers[node].tolist()

    for node, (agent, label) in enumerate(zip(circuit.agent.tolist(), answers[:, 0].tolist(), strict=False)):
        if label == INVALID:
            continue
        last, latest[agent] = latest.get(agent, node), node
        if label != answers[last, 0]:
            old = set(read(last))
            cause = next((entry for entry in reversed(read(node)) if entry not in old and label in heard(entry)), None)
            speaker = None if cause is None or cause >= len(circuit.agent) else int(circuit.agent[cause])
            yield Switch(node, int(circuit.step[node]), agent, labels[answers[last, 0]], labels[label], cause, speaker)
