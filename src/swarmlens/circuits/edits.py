"""The edits that a circuit holds in its own arrays, so that the compiled engine can play them.

They change what is heard, and leave the schedule as it is. Any other edit has the live engine ask each node.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from swarmlens.circuits.circuit import DECISION, PROBE, Circuit, Planted
from swarmlens.circuits.cone import Cone
from swarmlens.core.edits import Edit
from swarmlens.core.generic_edits import GenericEdit
from swarmlens.errors import InputError
from swarmlens.models.parsing import Text


class CircuitEdit(Edit):
    """An edit that `rewire` applies."""


class Drop(CircuitEdit):
    """Nobody hears this entry, numbered as in `swarmlens show`. It keeps its slot in a memory and shows nothing."""

    verb = "drop"
    message: int = Field(ge=0)


class Replace(CircuitEdit):
    """This entry is heard as another answer, with a note if you give one."""

    verb = "replace"
    message: int = Field(ge=0)
    to: str
    note: Text = ""


class Silence(CircuitEdit):
    """Nobody hears this agent, from the start or after a step. It still listens, and is still polled."""

    verb = "silence"
    agent: int = Field(ge=0)
    after: int | None = Field(default=None, ge=0)


class DropAgent(Silence):
    """Nobody hears this agent, as with silence."""

    verb = "drop"


class Commit(CircuitEdit):
    """This agent gives one answer to every question, from the start or after a step. It makes no call."""

    verb = "commit"
    agent: int = Field(ge=0)
    to: str
    note: Text = ""
    after: int | None = Field(default=None, ge=0)


class Memory(CircuitEdit):
    """After a step, this agent remembers only these answers, written oldest first with + between them, or nothing."""

    verb = "memory"
    agent: int = Field(ge=0)
    after: int = Field(default=0, ge=0)
    to: str = ""
    note: Text = ""


EDITS = (Memory, Replace, Drop, DropAgent, Silence, Commit)


def honest_agents(agents: int, adversaries: Iterable[int], edits: Iterable[Edit]) -> NDArray[np.bool_]:
    """Return, for each agent, whether it is neither an adversary nor committed by a patch. If none is, all count."""
    honest = np.ones(agents, np.bool_)
    committed = [edit.agent for edit in edits if isinstance(edit, Commit) and edit.agent < agents]
    honest[[*adversaries, *committed]] = False
    return honest if honest.any() else ~honest


def rewire(circuit: Circuit, edits: Sequence[Edit], memory: int, label_of: Callable[[str], int]) -> Circuit:
    """Return the circuit under a patch. Of two edits to one entry the later holds. `label_of` reads a name."""
    if not edits:
        return circuit
    planted: dict[int, Planted] = {}
    seats = int(circuit.agent.max()) + 1

    def labels(typed: str) -> tuple[int, ...]:
        """A message of several labels is typed with / between them, and one label stands for all."""
        found = tuple(map(label_of, typed.split("/") if circuit.width > 1 else [typed]))
        if len(found) not in (1, circuit.width):
            raise InputError(f"a message holds {circuit.width} labels, not {len(found)}")
        return found * (circuit.width // len(found))

    def overhear(node: int, heard: Planted) -> None:
        # An agent that was committed stays so, whatever others then hear of it.
        planted[node] = heard._replace(fixed=planted[node].fixed if node in planted else ())

    for edit in edits:
        agent = getattr(edit, "agent", None) or 0
        if max(agent, getattr(edit, "reader", None) or 0) >= seats:
            raise InputError(f"{edit}: the agents are numbered from 0 to {seats - 1}")
        if isinstance(edit, GenericEdit) and not circuit.matching(edit.target()).any():
            raise InputError(f"{edit}: no message of the game has that agent, step and kind")
        after = -1 if (given := getattr(edit, "after", None)) is None else given
        if after >= circuit.step[-1]:
            raise InputError(f"{edit}: nothing comes after that; the last step is {circuit.step[-1]}")
        match edit:
            case Drop() | Replace():
                if edit.message >= len(circuit.agent) or circuit.kind[edit.message] == PROBE:
                    raise InputError(f"{edit}: entry #{edit.message} is no message; `swarmlens show` numbers them")
                overhear(edit.message, Planted(labels(edit.to), edit.note) if isinstance(edit, Replace) else Planted())
            case Silence():
                # In a broadcast, a decision is heard only by the agent that made it.
                to_itself = (circuit.kind == DECISION) & (circuit.judges > 1)
                for node in _turns(circuit, agent, after, (circuit.kind != PROBE) & ~to_itself):
                    overhear(node, Planted())
            case Commit():
                answer = labels(edit.to)
                planted |= dict.fromkeys(_turns(circuit, agent, after), Planted(answer, edit.note, answer))
    # A later step overwrites what an earlier one left, whatever the order in which they were typed.
    for edit in sorted((edit for edit in edits if isinstance(edit, Memory)), key=lambda edit: edit.after):
        entries = [Planted(labels(typed), edit.note) for typed in edit.to.split("+") if typed.strip()]
        if len(entries) > memory:
            raise InputError(f"{edit}: that is {len(entries)} entries, and a memory holds {memory}")
        first = max([len(circuit.agent) - 1, *planted]) + 1
        planted |= dict(enumerate(entries, first))
        circuit = _remembering(circuit, edit, range(first, first + len(entries)), memory)
    return replace(circuit, planted=planted)


def cone_of(rewired: Callable[[Sequence[Edit]], Circuit], earlier: Sequence[Edit], edits: Sequence[Edit]) -> Cone:
    """Return the cone of edits to a game that `earlier` ones have already patched."""
    targets = [edit.target() for edit in edits if not isinstance(edit, CircuitEdit)]
    return Cone(rewired(earlier), rewired([*earlier, *edits]), targets)


def _turns(circuit: Circuit, agent: int, after: int, which: "np.ndarray | bool" = True) -> list[int]:
    return list(np.flatnonzero((circuit.agent == agent) & (circuit.step > after) & which).tolist())


def _remembering(circuit: Circuit, edit: Memory, entries: range, memory: int) -> Circuit:
    """The agent's later nodes read a stretch of tape of their own: the planted entries, then what it hears next."""
    turns = _turns(circuit, edit.agent, edit.after)
    stops = circuit.memory[turns, 1]
    start = circuit.memory[turns[0], 0]
    heard = circuit.tape[start : stops[-1]]
    forgotten = sum(node >= len(circuit.step) or circuit.step[node] <= edit.after for node in heard.tolist())
    spans, base = circuit.memory.copy(), len(circuit.tape)
    spans[turns, 1] = base + len(entries) + stops - start - forgotten
    spans[turns, 0] = np.maximum(base, spans[turns, 1] - memory)
    tape = np.concatenate([circuit.tape, np.array(entries, np.int32), heard[forgotten:]])
    return replace(circuit, tape=tape, memory=spans)
