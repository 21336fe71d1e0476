"""A played circuit, as the replay page's class `Circuit` reads it."""

import numpy as np

from swarmlens.circuits.circuit import KINDS, Answers, Circuit


def staged(circuit: Circuit, answers: Answers) -> dict[str, object]:
    """Steps are given as rises and spans as lengths, which compress far better."""
    played = len(answers)
    polls = circuit.poll_ends <= played
    spans = {"memory": circuit.memory[:played], "reports": circuit.reports[:played]}
    return {
        "kinds": KINDS,
        "width": circuit.width,
        "answers": answers,
        "agent": circuit.agent[:played],
        "kind": circuit.kind[:played],
        "listener": circuit.listener[:played],
        "rise": np.diff(circuit.step[:played], prepend=0),
        "tape": circuit.tape,
        **{name: {"start": span[:, 0], "length": span[:, 1] - span[:, 0]} for name, span in spans.items()},
        "pollEnds": circuit.poll_ends[polls],
        "pollRounds": circuit.poll_rounds[polls].tolist(),
        "judges": circuit.judges,
        "planted": {node: planted._asdict() for node, planted in circuit.planted.items()},
    }
