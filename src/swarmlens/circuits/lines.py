"""What the transcripts of circuit games have in common."""

from collections import Counter
from collections.abc import Iterator, Sequence
from functools import lru_cache

from swarmlens.circuits.circuit import KINDS, Answers, Circuit
from swarmlens.trials.game import Line
from swarmlens.trials.trial import Place

_AT_ONCE = 10_000


def nodes(circuit: Circuit, count: int) -> Iterator[tuple[Place, int, str]]:
    """For the first nodes: the place, the listener, and the end of the line, which lists any entries in memory."""
    tape = circuit.tape.tolist()

    @lru_cache(_AT_ONCE)  # An agent often speaks twice from one memory.
    def remembers(start: int, stop: int) -> str:
        return f" [remembers{' #%d' * (stop - start)}]" % tuple(tape[start:stop]) if stop > start else ""

    for first in range(0, count, _AT_ONCE):
        some = slice(first, min(first + _AT_ONCE, count))
        kinds = map(KINDS.__getitem__, circuit.kind[some].tolist())
        places = map(Place, circuit.agent[some].tolist(), kinds, circuit.step[some].tolist())
        memories = map(remembers, *circuit.memory[some].T.tolist())
        yield from zip(places, circuit.listener[some].tolist(), memories, strict=True)


def poll_line(time: float, beliefs: Answers, names: Sequence[str]) -> Line:
    """How many hold each label, commonest first. The last of `names` stands for an invalid answer."""
    held = ", ".join(f"{names[label]} {count}" for label, count in Counter(beliefs.tolist()).most_common())
    return Line(f"== round {time:g}: {held}")
