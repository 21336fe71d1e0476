"""Numbering a program's agents and their calls, so that `agent=1 step=2` means the same in each run of a trial."""

from collections import defaultdict
from collections.abc import Mapping
from itertools import count

from swarmlens.core.questions import Place
from swarmlens.programs.record import CALL, AgentNote


class Places:
    """Agents that work at once arrive in any order, so a number that is already known goes before the order."""

    def __init__(self, usual: dict[str, int], recorded: Mapping[str, AgentNote]) -> None:
        """`usual` has the agents' numbers in the study's other trials, and `recorded` those of the original run."""
        self.agents: dict[str, AgentNote] = {}
        self._usual, self._recorded = usual, recorded
        self._taken: set[int] = set()
        self._steps: defaultdict[int, set[int]] = defaultdict(set)
        self._lowest_step: defaultdict[int, int] = defaultdict(int)

    def take(self, agent: str, quotes_others: bool, recorded: Place | None) -> Place:
        """Return the place of an agent's new call. `recorded` is where the original run had the very same request."""
        if agent not in self.agents:
            number = self._number_for(agent, recorded)
            self.agents[agent] = AgentNote(number=number, quotes_others=quotes_others)
            self._usual.setdefault(agent, number)
            self._taken.add(number)
        number = self.agents[agent].number
        steps = self._steps[number]
        while self._lowest_step[number] in steps:
            self._lowest_step[number] += 1
        is_free = recorded and recorded.agent == number and recorded.step not in steps
        step = recorded.step if recorded and is_free else self._lowest_step[number]
        steps.add(step)
        return Place(number, CALL, step)

    def _number_for(self, agent: str, recorded: Place | None) -> int:
        if recorded:
            wanted = [recorded.agent]
        elif agent in self._recorded:
            wanted = [self._recorded[agent].number]
        elif self._recorded:
            # An edit has changed this agent's system prompt, or has led the program to bring in a new agent.
            wanted = sorted(note.number for note in self._recorded.values() if note.quotes_others)
        else:
            wanted = [self._usual[agent]] if agent in self._usual else []
        for number in wanted:
            if number not in self._taken:
                return number
        first = max((note.number + 1 for note in self._recorded.values()), default=0)
        return next(number for number in count(first) if number not in self._taken)
