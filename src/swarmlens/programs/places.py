"""Numbering a program's agents and their calls, so that `agent=1 step=2` means the same in each run of a trial."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import count

from swarmlens.core.questions import Place
from swarmlens.programs.record import CALL, AgentNote


class Places:
    """Agents that work at once arrive in any order, so a number that is already known goes before the order."""

    def __init__(
        self, usual: dict[str, int], recorded: Mapping[str, AgentNote], places: Mapping[str, Sequence[Place]]
    ) -> None:
        """`usual` has the agents' numbers in the study's other trials, and the other two describe the original run."""
        self.agents: dict[str, AgentNote] = {}
        self._usual, self._recorded = usual, recorded
        # Before a time in its system prompt was ignored, one agent was recorded as several. It keeps their numbers.
        self._split = {agent: own for agent, own in places.items() if len({place.agent for place in own}) > 1}
        self._first_new = max((place.agent + 1 for own in places.values() for place in own), default=0)
        self._taken: set[int] = set()
        self._steps: defaultdict[int, set[int]] = defaultdict(set)
        self._lowest_step: defaultdict[int, int] = defaultdict(int)

    def take(self, agent: str, quotes_others: bool, recorded: Place | None) -> Place:
        """Return the place of an agent's new call. `recorded` is where the original run had the very same request."""
        if own := self._split.get(agent):
            free = [place for place in own if place.step not in self._steps[place.agent]]
            recorded = recorded if recorded and recorded in free else (free or own[-1:])[0]
            number = recorded.agent
        else:
            number = self.agents[agent].number if agent in self.agents else self._number_for(agent, recorded)
        if agent not in self.agents:
            self.agents[agent] = AgentNote(number=number, quotes_others=quotes_others)
            self._usual.setdefault(agent, number)
        self._taken.add(number)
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
        return next(number for number in count(self._first_new) if number not in self._taken)
