"""What the transcripts of circuit games have in common."""

from collections import Counter
from collections.abc import Sequence

from swarmlens.circuits.circuit import Answers, Circuit
from swarmlens.trials.game import Line


def remembers(circuit: Circuit, node: int) -> str:
    """The end of a node's line, which lists the entries in its memory, if it has any."""
    remembered = circuit.remembered(node)
    return f" [remembers {' '.join(f'#{read}' for read in remembered)}]" if remembered else ""


def poll_line(time: float, beliefs: Answers, names: Sequence[str]) -> Line:
    """How many hold each label, commonest first. The last of `names` stands for an invalid answer."""
    held = ", ".join(f"{names[label]} {count}" for label, count in Counter(beliefs.tolist()).most_common())
    return Line(f"== round {time:g}: {held}")
